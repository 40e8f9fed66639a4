ACLOCAL_AMFLAGS = -I m4

# The fragments included below append to these.
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
EXTRA_PROGRAMS =
noinst_HEADERS =
SUITES =
TESTS =
CLEANFILES =
EXTRA_DIST = README.md bootstrap docs

include_HEADERS = include/mfut.h
pkginclude_HEADERS = \
	include/mfut/bridge.h \
	include/mfut/diagnostics.h \
	include/mfut/future.h \
	include/mfut/runtime.h \
	include/mfut/work.h
nodist_pkginclude_HEADERS = include/mfut/mpi_family.h include/mfut/version.h

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = mfut.pc

cmakedir = $(libdir)/cmake/mfut
cmake_DATA = src/mfut-config.cmake src/mfut-config-version.cmake

PUBLIC_CPPFLAGS = -D_GNU_SOURCE -Iinclude -I$(srcdir)/include $(MPI_CPPFLAGS)

# For what is built from src/.
LIBRARY_CPPFLAGS = $(PUBLIC_CPPFLAGS) -I$(srcdir)/src
LIBRARY_CFLAGS = $(AM_CFLAGS) $(CODEGEN_CFLAGS) $(WARNING_CFLAGS)

# The defaults are for programs that run from the build tree. With -no-install, libtool makes them
# real binaries and not wrapper scripts, so debuggers and profilers can start them.
AM_CPPFLAGS = $(PUBLIC_CPPFLAGS) -I$(srcdir)/tests/support $(CHECK_CFLAGS)
AM_CFLAGS = -std=c11 -pthread $(COMMON_CFLAGS)
AM_LDFLAGS = -no-install $(KEEP_LIBS_LDFLAGS)
SUITE_LIBS = tests/support/libharness.la $(CHECK_LIBS) -lm
LDADD = $(SUITE_LIBS) $(MFUT_LIBS)

MFUT_LIBS = libmfut.la

include src/Makefile.inc
include src/device/Makefile.inc
include src/cxx/Makefile.inc
include src/fortran/Makefile.inc
include src/explain/Makefile.inc
include docs/man/Makefile.inc
include examples/Makefile.inc
include tests/core/Makefile.inc
include tests/bridge/Makefile.inc
include tests/work/Makefile.inc
include tests/progress/Makefile.inc
include tests/callers/Makefile.inc
include tests/rpc/Makefile.inc
include tests/simulation/Makefile.inc
include tests/device/Makefile.inc
include tests/opencl/Makefile.inc
include tests/cuda/Makefile.inc
include tests/diagnostics/Makefile.inc
include tests/patterns/Makefile.inc
include tests/cxx/Makefile.inc
include tests/fortran/Makefile.inc
include tests/explain/Makefile.inc
include tests/interface/Makefile.inc
include tests/docs/Makefile.inc
include tests/installed/Makefile.inc
include tests/soak/Makefile.inc
include tests/coverage/Makefile.inc
include tests/bench/Makefile.inc

# A test is a suite, or a script named *.test. Either reports one TAP result for each launch.
TEST_EXTENSIONS = .test
TEST_LOG_COMPILER = $(srcdir)/tests/support/unless-skipped
LOG_COMPILER = $(TEST_LOG_COMPILER) $(srcdir)/tests/support/run-suite
LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(srcdir)/build-aux/tap-driver.sh --ignore-exit
TEST_LOG_DRIVER = $(LOG_DRIVER)
AM_TESTS_ENVIRONMENT = export AWK='$(AWK)' CC='$(CC)' CXX='$(CXX)' CXX_NEWEST='$(CXX_NEWEST)' \
	COMMON_CFLAGS='$(COMMON_CFLAGS)' MODULES='$(MODULES)' \
	MPI_CPPFLAGS='$(MPI_CPPFLAGS)' VERSION='$(VERSION)';
EXTRA_DIST += tests/support/checks.sh tests/support/leaks.supp tests/support/run-suite \
	tests/support/tap.sh tests/support/tap.test tests/support/unless-skipped
TESTS += tests/support/tap.test
noinst_SCRIPTS = tests/support/launch

tests_support_libharness_la_SOURCES = tests/support/harness.c tests/support/harness.h
tests_support_libharness_la_LDFLAGS =

.PHONY: libraries check-programs lint-flags
libraries: $(lib_LTLIBRARIES)
check-programs: $(check_LTLIBRARIES) $(check_PROGRAMS)

# Flags with which a tool can parse any of the project's C files, from the top of the build tree.
lint-flags: $(BUILT_SOURCES)
	@echo $(DEFS) -I. -Isrc $(LIBRARY_CPPFLAGS) $(DEVICE_CPPFLAGS) $(AM_CPPFLAGS) -std=c11 -Wall -Wextra

if HAVE_CHECK
check_LTLIBRARIES += tests/support/libharness.la
check_PROGRAMS += $(SUITES)
TESTS += $(SUITES)
else
check-local:
	@echo "The suites need Check: install it (on Debian, check) and run configure again." >&2
	@exit 1
endif
