# The programs that accelerators run are compiled in, as lists of bytes.
LIST_BYTES = od -An -v -tu1 | sed 's/[0-9][0-9]*/&,/g'
DEVICE_CPPFLAGS = $(CUDA_CPPFLAGS) -Isrc/device/backends
EXTRA_DIST += src/device/backends/kernels.cl
CLEANFILES += src/device/backends/kernels_cl.inc src/device/backends/kernels_ptx.inc \
	src/device/backends/kernels.ptx

src/device/backends/kernels_cl.inc: src/device/backends/kernels.cl
	$(AM_V_GEN)$(MKDIR_P) $(@D) && <$(srcdir)/src/device/backends/kernels.cl $(LIST_BYTES) >$@

# Makefile holds NVCC.
src/device/backends/kernels_ptx.inc: src/device/backends/kernels.cl Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	    $(NVCC) -x cu -ptx $(srcdir)/src/device/backends/kernels.cl -o $(@D)/kernels.ptx && \
	    <$(@D)/kernels.ptx $(LIST_BYTES) >$@

if WITH_DEVICE
lib_LTLIBRARIES += libmfut-device.la
pkginclude_HEADERS += include/mfut/backend.h include/mfut/device.h
pkgconfig_DATA += mfut-device.pc
endif

libmfut_device_la_SOURCES = \
	src/device/admission.c \
	src/device/admission.h \
	src/device/backends/cpu.c \
	src/device/backends/cpu_kernels.c \
	src/device/device.h \
	src/device/dispatch.c \
	src/device/dlpack.c \
	src/device/finish.c \
	src/device/finish.h \
	src/device/lane.c \
	src/device/lane.h \
	src/device/lock.c \
	src/device/memory.c \
	src/device/memory.h \
	src/device/messages.c \
	src/device/operators.c \
	src/device/operators.h \
	src/device/registry.c \
	src/device/stream.c \
	src/device/stream.h \
	src/device/tensor.c \
	src/device/tensor.h \
	src/device/transfer.c \
	src/device/value.c \
	src/device/work.c \
	src/device/work.h
libmfut_device_la_CPPFLAGS = $(LIBRARY_CPPFLAGS) $(DEVICE_CPPFLAGS)
libmfut_device_la_CFLAGS = $(LIBRARY_CFLAGS)
libmfut_device_la_LIBADD = libmfut.la $(MPI_LIBS) $(BLAS_LIBS) $(OPENCL_LIBS) -ldl -lm
libmfut_device_la_LDFLAGS = -version-info 1:0:0 -no-undefined -Wl,-z,nodelete \
	-Wl,--version-script=$(srcdir)/src/mfut-device.map
EXTRA_libmfut_device_la_DEPENDENCIES = src/mfut-device.map
EXTRA_DIST += src/mfut-device.map

BUILT_SOURCES =
if WITH_OPENCL
libmfut_device_la_SOURCES += src/device/backends/opencl.c
BUILT_SOURCES += src/device/backends/kernels_cl.inc
endif
if WITH_CUDA
libmfut_device_la_SOURCES += src/device/backends/cuda.c
BUILT_SOURCES += src/device/backends/kernels_ptx.inc
endif

# BUILT_SOURCES serves only `make all`, `make check` and `make install`.
$(libmfut_device_la_OBJECTS): $(BUILT_SOURCES)
