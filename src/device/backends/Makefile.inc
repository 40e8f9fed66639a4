# The programs that accelerators run are compiled in, as lists of bytes.
LIST_BYTES = od -An -v -tu1 | sed 's/[0-9][0-9]*/&,/g'
DEVICE_CPPFLAGS = $(CUDA_CPPFLAGS) -Isrc/device/backends
EXTRA_DIST += src/device/backends/kernels.cl
CLEANFILES += src/device/backends/kernels_cl.inc src/device/backends/kernels_fatbin.inc \
	src/device/backends/kernels.fatbin

src/device/backends/kernels_cl.inc: src/device/backends/kernels.cl
	$(AM_V_GEN)$(MKDIR_P) $(@D) && <$(srcdir)/src/device/backends/kernels.cl $(LIST_BYTES) >$@

# Makefile holds NVCC and NVCCFLAGS.
src/device/backends/kernels_fatbin.inc: src/device/backends/kernels.cl Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	    $(NVCC) -x cu -fatbin $(NVCCFLAGS) $(srcdir)/src/device/backends/kernels.cl \
	        -o $(@D)/kernels.fatbin && \
	    <$(@D)/kernels.fatbin $(LIST_BYTES) >$@

libmfut_device_la_SOURCES += src/device/backends/cpu.c src/device/backends/cpu_kernels.c

BUILT_SOURCES =
if WITH_OPENCL
libmfut_device_la_SOURCES += \
	src/device/backends/opencl.c \
	src/device/backends/opencl_watch.c \
	src/device/backends/opencl_watch.h
BUILT_SOURCES += src/device/backends/kernels_cl.inc
endif
if WITH_CUDA
libmfut_device_la_SOURCES += \
	src/device/backends/cuda.c \
	src/device/backends/cuda_context.c \
	src/device/backends/cuda_context.h \
	src/device/backends/cuda_driver.c \
	src/device/backends/cuda_driver.h \
	src/device/backends/cuda_gates.c \
	src/device/backends/cuda_gates.h \
	src/device/backends/cuda_kernels.c \
	src/device/backends/cuda_kernels.h \
	src/device/backends/cuda_memory.c \
	src/device/backends/cuda_memory.h
BUILT_SOURCES += src/device/backends/kernels_fatbin.inc
endif

# BUILT_SOURCES serves only `make all`, `make check` and `make install`.
$(libmfut_device_la_OBJECTS): $(BUILT_SOURCES)
