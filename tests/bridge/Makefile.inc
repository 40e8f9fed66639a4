check_LTLIBRARIES += tests/bridge/libcalls.la
tests_bridge_libcalls_la_SOURCES = tests/bridge/calls.c tests/bridge/calls.h
tests_bridge_libcalls_la_LDFLAGS =

if HAVE_CHECK
check_LTLIBRARIES += tests/bridge/libpeers.la
endif
tests_bridge_libpeers_la_SOURCES = \
	tests/bridge/peers.c tests/bridge/peers.h \
	tests/bridge/starters.c tests/bridge/starters.h
tests_bridge_libpeers_la_LDFLAGS =
BRIDGE_LIBS = tests/bridge/libpeers.la tests/bridge/libcalls.la $(CORE_SUITE_LIBS) $(MFUT_LIBS)

SUITES += \
	tests/bridge/cancelling \
	tests/bridge/driving \
	tests/bridge/errors \
	tests/bridge/files \
	tests/bridge/finalizing \
	tests/bridge/messages \
	tests/bridge/misuse \
	tests/bridge/operations \
	tests/bridge/own_handler \
	tests/bridge/probing \
	tests/bridge/progress \
	tests/bridge/requests
if WITH_PMPI
SUITES += tests/bridge/handlers tests/bridge/scale tests/bridge/threads
endif

tests_bridge_cancelling_LDADD = $(BRIDGE_LIBS)
tests_bridge_driving_LDADD = $(BRIDGE_LIBS)
tests_bridge_errors_LDADD = $(BRIDGE_LIBS)
tests_bridge_files_LDADD = $(BRIDGE_LIBS)
tests_bridge_finalizing_LDADD = $(BRIDGE_LIBS)
tests_bridge_handlers_LDADD = libmfut-pmpi.la $(BRIDGE_LIBS)
tests_bridge_messages_LDADD = $(BRIDGE_LIBS)
tests_bridge_misuse_LDADD = $(BRIDGE_LIBS)
tests_bridge_operations_LDADD = $(BRIDGE_LIBS)
tests_bridge_own_handler_LDADD = $(BRIDGE_LIBS)
tests_bridge_probing_LDADD = $(BRIDGE_LIBS)
tests_bridge_progress_LDADD = $(BRIDGE_LIBS)
tests_bridge_requests_LDADD = $(BRIDGE_LIBS)
tests_bridge_scale_LDADD = libmfut-pmpi.la $(BRIDGE_LIBS)
tests_bridge_threads_LDADD = libmfut-pmpi.la $(BRIDGE_LIBS)

# What ends a process cannot be a Check test, so a script runs this program.
check_PROGRAMS += tests/bridge/failing
tests_bridge_failing_LDADD = tests/bridge/libcalls.la $(MFUT_LIBS)
TESTS += tests/bridge/stderr.test
EXTRA_DIST += tests/bridge/stderr.test
