if WITH_CUDA
TESTS += tests/cuda/stand_in.test
if HAVE_CHECK
check_LTLIBRARIES += tests/cuda/libcuda.la
check_PROGRAMS += tests/cuda/host_logic
endif
endif
EXTRA_DIST += tests/cuda/stand_in.test

# The stand-in driver, libcuda.so.1. Only stand_in.test puts it on the search path. Without -rpath,
# libtool makes no shared library of what is not installed.
tests_cuda_libcuda_la_SOURCES = \
	tests/cuda/contexts.c \
	tests/cuda/driver.h \
	tests/cuda/memory.c \
	tests/cuda/modules.c \
	tests/cuda/stand_in.h \
	tests/cuda/state.c \
	tests/cuda/streams.c
tests_cuda_libcuda_la_CPPFLAGS = $(LIBRARY_CPPFLAGS) $(CUDA_CPPFLAGS)
tests_cuda_libcuda_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden -ffp-contract=off
tests_cuda_libcuda_la_LIBADD = -lm
tests_cuda_libcuda_la_LDFLAGS = -version-info 1:0:0 -rpath $(abs_builddir) -Wl,-z,nodelete

tests_cuda_host_logic_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
tests_cuda_host_logic_LDADD = $(DEVICE_FIXTURE_LIBS) tests/cuda/libcuda.la
