if WITH_DEVICE
SUITES += tests/device/backends tests/device/conformance tests/device/rules
TESTS += tests/device/each_backend.test
if HAVE_CHECK
check_LTLIBRARIES += tests/device/libfixtures.la tests/device/libmock.la tests/device/plugin.la
endif
endif
EXTRA_DIST += tests/device/each_backend.test

tests_device_libfixtures_la_SOURCES = \
	tests/device/fixtures.c \
	tests/device/fixtures.h \
	tests/device/orderings.c
tests_device_libfixtures_la_LDFLAGS =

# The mock borrows the cpu's streams, which the library does not export. Its copy of that backend
# has other names, or a static link would take it for the library's.
tests_device_libmock_la_SOURCES = \
	src/device/backends/cpu.c \
	src/device/worker.c \
	tests/device/mock.c \
	tests/device/mock.h
tests_device_libmock_la_CPPFLAGS = $(LIBRARY_CPPFLAGS) \
	-Dmfi_cpu_backend=mock_cpu_backend -Dmfi_cpu_kernels=mock_cpu_kernels
tests_device_libmock_la_LDFLAGS =

# Without -rpath, libtool makes no shared library of what is not installed.
tests_device_plugin_la_SOURCES =
tests_device_plugin_la_LIBADD = tests/device/libmock.la libmfut-device.la libmfut.la
tests_device_plugin_la_LDFLAGS = -module -avoid-version -rpath $(abs_builddir) \
	-export-symbols-regex '^mfut_backend_plugin$$'

DEVICE_FIXTURE_LIBS = tests/device/libfixtures.la $(SUITE_LIBS) libmfut-device.la $(MFUT_LIBS)
tests_device_backends_LDADD = tests/device/libmock.la $(DEVICE_FIXTURE_LIBS)
tests_device_conformance_LDADD = $(DEVICE_FIXTURE_LIBS)
tests_device_rules_SOURCES = \
	tests/device/random_programs.c \
	tests/device/rules.c \
	tests/device/rules.h \
	tests/device/rules_of_streams.c \
	tests/device/rules_of_tensors.c
tests_device_rules_LDADD = $(DEVICE_FIXTURE_LIBS)

.PHONY: clean-pocl-cache
clean-local: clean-pocl-cache
clean-pocl-cache:
	rm -rf tests/device/pocl-cache
