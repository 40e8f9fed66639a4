SUITES += tests/diagnostics/allocation_failure tests/diagnostics/bias tests/diagnostics/reports

tests_diagnostics_bias_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/src
tests_diagnostics_bias_LDADD = $(CORE_SUITE_LIBS) $(MFUT_LIBS)
tests_diagnostics_allocation_failure_LDADD = $(CORE_SUITE_LIBS) libmfut-faulty.la

DIAGNOSED_PARTS =
DIAGNOSED_LIBS =
tests_diagnostics_reports_SOURCES = \
	tests/diagnostics/dump.c \
	tests/diagnostics/reports.c \
	tests/diagnostics/reports.h \
	tests/diagnostics/settings.c \
	tests/diagnostics/stalls.c \
	tests/diagnostics/unseen.c \
	tests/diagnostics/watchdog.c
if WITH_RPC
tests_diagnostics_reports_SOURCES += tests/diagnostics/rpc.c
DIAGNOSED_LIBS += libmfut-rpc.la
else
DIAGNOSED_PARTS += -DWITHOUT_RPC
endif
if WITH_DEVICE
tests_diagnostics_reports_SOURCES += tests/diagnostics/device.c
DIAGNOSED_LIBS += libmfut-device.la
else
DIAGNOSED_PARTS += -DWITHOUT_DEVICE
endif
tests_diagnostics_reports_CPPFLAGS = $(AM_CPPFLAGS) $(DIAGNOSED_PARTS)
tests_diagnostics_reports_LDADD = $(CORE_SUITE_LIBS) $(DIAGNOSED_LIBS) $(MFUT_LIBS)

# A parser that shares no code with the library reads what this program traces.
check_PROGRAMS += tests/diagnostics/traced
tests_diagnostics_traced_CPPFLAGS = $(AM_CPPFLAGS) $(DIAGNOSED_PARTS)
tests_diagnostics_traced_LDADD = $(DIAGNOSED_LIBS) $(MFUT_LIBS)

TESTS += tests/diagnostics/trace.test
EXTRA_DIST += \
	tests/diagnostics/check_traces.py \
	tests/diagnostics/draw_timeline.py \
	tests/diagnostics/trace.test \
	tests/diagnostics/trace_file.py
