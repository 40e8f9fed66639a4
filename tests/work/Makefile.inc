SUITES += \
	tests/work/back_pressure \
	tests/work/drains \
	tests/work/finalizing \
	tests/work/misuse \
	tests/work/pool_threads \
	tests/work/pools \
	tests/work/random_finalizing \
	tests/work/refused_threads \
	tests/work/spare_threads \
	tests/work/throttled_sends \
	tests/work/throttles \
	tests/work/time_limits \
	tests/work/timers \
	tests/work/waiting_tasks

if HAVE_CHECK
check_LTLIBRARIES += tests/work/libfixtures.la
endif
tests_work_libfixtures_la_SOURCES = tests/work/fixtures.c tests/work/fixtures.h
tests_work_libfixtures_la_LDFLAGS =

WORK_SUITE_LIBS = tests/work/libfixtures.la $(CORE_SUITE_LIBS) $(MFUT_LIBS)
tests_work_back_pressure_LDADD = $(WORK_SUITE_LIBS)
tests_work_drains_LDADD = $(WORK_SUITE_LIBS)
tests_work_finalizing_LDADD = $(WORK_SUITE_LIBS)
tests_work_misuse_LDADD = $(WORK_SUITE_LIBS)
tests_work_pool_threads_LDADD = $(WORK_SUITE_LIBS)
tests_work_pools_LDADD = $(WORK_SUITE_LIBS)
tests_work_random_finalizing_LDADD = $(WORK_SUITE_LIBS)
tests_work_refused_threads_LDADD = $(WORK_SUITE_LIBS)
tests_work_spare_threads_LDADD = tests/bridge/libcalls.la $(WORK_SUITE_LIBS)
tests_work_throttled_sends_LDADD = $(WORK_SUITE_LIBS)
tests_work_throttles_LDADD = $(WORK_SUITE_LIBS)
tests_work_time_limits_LDADD = tests/work/libfixtures.la $(BRIDGE_LIBS)
tests_work_timers_LDADD = $(WORK_SUITE_LIBS)
tests_work_waiting_tasks_LDADD = $(WORK_SUITE_LIBS)
