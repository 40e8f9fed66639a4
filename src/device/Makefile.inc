if WITH_DEVICE
lib_LTLIBRARIES += libmfut-device.la
pkginclude_HEADERS += include/mfut/backend.h include/mfut/device.h
pkgconfig_DATA += mfut-device.pc
endif

libmfut_device_la_SOURCES = \
	src/device/access.c \
	src/device/access.h \
	src/device/admission.c \
	src/device/admission.h \
	src/device/adopt.c \
	src/device/current.c \
	src/device/current.h \
	src/device/device.c \
	src/device/device.h \
	src/device/dispatch.c \
	src/device/dlpack.c \
	src/device/finish.c \
	src/device/finish.h \
	src/device/guard.c \
	src/device/guard.h \
	src/device/host_call.c \
	src/device/host_call.h \
	src/device/launch.c \
	src/device/lifecycle.c \
	src/device/lifecycle.h \
	src/device/memory.c \
	src/device/memory.h \
	src/device/message.c \
	src/device/message.h \
	src/device/open.c \
	src/device/open.h \
	src/device/operators.c \
	src/device/operators.h \
	src/device/receive.c \
	src/device/receive.h \
	src/device/registry.c \
	src/device/registry.h \
	src/device/send.c \
	src/device/sequence.c \
	src/device/sequence.h \
	src/device/stream.c \
	src/device/stream.h \
	src/device/stream_calls.c \
	src/device/tensor.c \
	src/device/tensor.h \
	src/device/transfer.c \
	src/device/transfer.h \
	src/device/value.c \
	src/device/work.c \
	src/device/work.h \
	src/device/worker.c \
	src/device/worker.h
libmfut_device_la_CPPFLAGS = $(LIBRARY_CPPFLAGS) $(DEVICE_CPPFLAGS)
libmfut_device_la_CFLAGS = $(LIBRARY_CFLAGS)
libmfut_device_la_LIBADD = libmfut.la $(MPI_LIBS) $(BLAS_LIBS) $(OPENCL_LIBS) -ldl -lm
libmfut_device_la_LDFLAGS = -version-info 1:0:0 -no-undefined -Wl,-z,nodelete \
	-Wl,--version-script=$(srcdir)/src/mfut-device.map
EXTRA_libmfut_device_la_DEPENDENCIES = src/mfut-device.map
EXTRA_DIST += src/mfut-device.map

include src/device/backends/Makefile.inc
