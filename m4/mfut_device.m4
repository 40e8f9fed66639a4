# MFUT_DEVICES
# ------------
# Find what mfut-device and its backends need.
AC_DEFUN([MFUT_DEVICES], [
AC_ARG_VAR([BLAS_LIBS], [the flags that link a BLAS with its C interface])
AC_ARG_VAR([NVCC], [CUDA's compiler, in a toolkit that has include/cuda.h])

MFUT_OPTIONAL([device], [the library mfut-device], [
  AC_CHECK_HEADER([dlpack/dlpack.h], [AC_CHECK_HEADER([cblas.h], [
    mfut_libs=$LIBS
    LIBS="$BLAS_LIBS $LIBS"
    AC_SEARCH_LIBS([cblas_sgemm], [blas cblas openblas], [have_device=yes
      AS_CASE([$ac_cv_search_cblas_sgemm], [-l*], [BLAS_LIBS=$ac_cv_search_cblas_sgemm])])
    LIBS=$mfut_libs])])
], [DLPack and a CBLAS; on Debian, libdlpack-dev and libopenblas-dev])

MFUT_OPTIONAL([opencl], [the OpenCL backend], [
  AS_IF([test "$have_device" = yes], [AC_CHECK_HEADER([CL/cl.h],
    [AC_CHECK_LIB([OpenCL], [clEnqueueMarkerWithWaitList], [have_opencl=yes OPENCL_LIBS=-lOpenCL
      AC_DEFINE([HAVE_OPENCL], [1], [Define to build the OpenCL backend.])])], [],
    [[#define CL_TARGET_OPENCL_VERSION 120]])])
], [mfut-device and OpenCL; on Debian, ocl-icd-opencl-dev])
AC_SUBST([OPENCL_LIBS])

MFUT_OPTIONAL([cuda], [the CUDA backend], [
  AC_PATH_PROG([NVCC], [nvcc], [], [$PATH$PATH_SEPARATOR/usr/local/cuda/bin])
  AS_IF([test "$have_device" = yes && test -n "$NVCC"], [
    mfut_include=`AS_DIRNAME(["$NVCC"])`/../include
    AS_CASE([$NVCC], [/usr/bin/*], [], [CUDA_CPPFLAGS="-isystem $mfut_include"])
    AC_MSG_CHECKING([whether $NVCC makes PTX])
    echo '__global__ void kernel() {}' >conftest.cu
    AS_IF([test -f "$mfut_include/cuda.h" &&
           "$NVCC" -ptx conftest.cu -o conftest.ptx 2>&AS_MESSAGE_LOG_FD], [have_cuda=yes
      AC_DEFINE([HAVE_CUDA], [1], [Define to build the CUDA backend.])])
    rm -f conftest.cu conftest.ptx
    AC_MSG_RESULT([$have_cuda])])
], [mfut-device and the CUDA toolkit])
AC_SUBST([CUDA_CPPFLAGS])
])
