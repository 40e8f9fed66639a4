SUITES += \
	tests/core/allocation_failure \
	tests/core/callbacks \
	tests/core/cancellation \
	tests/core/collections \
	tests/core/lifetime \
	tests/core/links \
	tests/core/misuse \
	tests/core/mpi_lifetime \
	tests/core/nested_waits \
	tests/core/polls \
	tests/core/random_graphs \
	tests/core/scale \
	tests/core/threads \
	tests/core/values \
	tests/core/waiting

if HAVE_CHECK
check_LTLIBRARIES += tests/core/libcommon.la
endif
tests_core_libcommon_la_SOURCES = tests/core/common.c tests/core/common.h
tests_core_libcommon_la_LDFLAGS =

CORE_SUITE_LIBS = tests/core/libcommon.la $(SUITE_LIBS)
tests_core_allocation_failure_LDADD = $(CORE_SUITE_LIBS) libmfut-faulty.la
tests_core_callbacks_LDADD = $(CORE_SUITE_LIBS) $(MFUT_LIBS)
tests_core_cancellation_LDADD = $(CORE_SUITE_LIBS) $(MFUT_LIBS)
tests_core_collections_LDADD = $(CORE_SUITE_LIBS) $(MFUT_LIBS)
tests_core_lifetime_LDADD = $(CORE_SUITE_LIBS) $(MFUT_LIBS)
tests_core_links_LDADD = $(CORE_SUITE_LIBS) $(MFUT_LIBS)
tests_core_misuse_LDADD = $(CORE_SUITE_LIBS) $(MFUT_LIBS)
tests_core_mpi_lifetime_LDADD = $(CORE_SUITE_LIBS) $(MFUT_LIBS)
tests_core_nested_waits_LDADD = $(CORE_SUITE_LIBS) $(MFUT_LIBS)
tests_core_polls_LDADD = $(CORE_SUITE_LIBS) $(MFUT_LIBS)
tests_core_random_graphs_LDADD = $(CORE_SUITE_LIBS) $(MFUT_LIBS)
tests_core_scale_LDADD = $(CORE_SUITE_LIBS) $(MFUT_LIBS)
tests_core_threads_LDADD = $(CORE_SUITE_LIBS) $(MFUT_LIBS)
tests_core_values_LDADD = $(CORE_SUITE_LIBS) $(MFUT_LIBS)
tests_core_waiting_LDADD = $(CORE_SUITE_LIBS) $(MFUT_LIBS)

TESTS += tests/core/headers.test
EXTRA_DIST += tests/core/headers.test
