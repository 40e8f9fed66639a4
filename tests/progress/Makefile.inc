SUITES += \
	tests/progress/collectives \
	tests/progress/collectives_memory \
	tests/progress/idling \
	tests/progress/semantics \
	tests/progress/starting \
	tests/progress/thread \
	tests/progress/unwrapped \
	tests/progress/wrappers

PROGRESS_LIBS = tests/bridge/libpeers.la tests/bridge/libcalls.la $(CORE_SUITE_LIBS)
tests_progress_collectives_LDADD = $(PROGRESS_LIBS) libmfut.la
tests_progress_collectives_memory_LDADD = $(CORE_SUITE_LIBS) libmfut-faulty.la
tests_progress_idling_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/src
tests_progress_idling_LDADD = $(PROGRESS_LIBS) $(MFUT_LIBS)
tests_progress_semantics_LDADD = $(PROGRESS_LIBS) $(MFUT_LIBS)
tests_progress_starting_LDADD = $(PROGRESS_LIBS) $(MFUT_LIBS)
tests_progress_thread_LDADD = $(PROGRESS_LIBS) $(MFUT_LIBS)
tests_progress_unwrapped_LDADD = $(PROGRESS_LIBS) libmfut.la
tests_progress_wrappers_LDADD = $(PROGRESS_LIBS) $(MFUT_LIBS)

# What concerns a whole process cannot be a Check test, so a script runs this program.
check_PROGRAMS += tests/progress/process
tests_progress_process_LDADD = libmfut.la

# A profiler can come after mfut in the order of lookup, or ahead of it. Without -rpath, libtool
# makes no shared library of what is not installed.
check_LTLIBRARIES += tests/progress/libprofiler.la
tests_progress_libprofiler_la_SOURCES = tests/progress/profiler.c tests/progress/profiler.h
tests_progress_libprofiler_la_LDFLAGS = -avoid-version -rpath $(abs_builddir)/tests/progress
check_PROGRAMS += tests/progress/profiler_after tests/progress/profiler_ahead
tests_progress_profiler_after_SOURCES = tests/progress/profiled.c
tests_progress_profiler_after_LDADD = libmfut.la tests/progress/libprofiler.la
tests_progress_profiler_ahead_SOURCES = tests/progress/profiled.c
tests_progress_profiler_ahead_LDADD = tests/progress/libprofiler.la libmfut.la

TESTS += tests/progress/process.test
EXTRA_DIST += tests/progress/process.test
