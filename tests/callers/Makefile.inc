# The scripts build their own programs, since how those are linked is what they test.
TESTS += tests/callers/languages.test tests/callers/linking.test
EXTRA_DIST += \
	tests/callers/caller.F90 \
	tests/callers/caller.c \
	tests/callers/caller.py \
	tests/callers/common.sh \
	tests/callers/host.c \
	tests/callers/languages.test \
	tests/callers/linking.test \
	tests/callers/passes.c \
	tests/callers/profiler.c \
	tests/callers/service.c \
	tests/callers/service.h

# mfut as an archive that a plugin can contain too, as with configure's --with-pic.
check_LTLIBRARIES += tests/callers/libembedded.la
tests_callers_libembedded_la_SOURCES =
tests_callers_libembedded_la_LIBADD = $(libmfut_la_OBJECTS)
tests_callers_libembedded_la_DEPENDENCIES = $(libmfut_la_OBJECTS)
tests_callers_libembedded_la_LDFLAGS =
tests/callers/linking.log: tests/callers/libembedded.la
