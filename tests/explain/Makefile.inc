if WITH_EXPLAIN
check_PROGRAMS += tests/explain/hangs
TESTS += tests/explain/files.test tests/explain/hangs.test
endif

tests_explain_hangs_CPPFLAGS = $(AM_CPPFLAGS) $(DIAGNOSED_PARTS)
tests_explain_hangs_LDADD = $(HANGS_LIBS) $(MFUT_LIBS)
if WITH_RPC
HANGS_LIBS = libmfut-rpc.la
endif

EXTRA_DIST += \
	tests/explain/files.test \
	tests/explain/generate.awk \
	tests/explain/hangs.test \
	tests/explain/measure.sh
