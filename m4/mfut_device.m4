# MFUT_DEVICES
# ------------
# Find what mfut-device and its backends need.
AC_DEFUN([MFUT_DEVICES], [
AC_ARG_VAR([BLAS_LIBS], [the flags that link a BLAS with its C interface])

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
  mfut_cuda_needs=mfut-device
  AS_IF([test "$have_device" = yes], [MFUT_CUDA_TOOLKIT([have_cuda=yes
    AC_DEFINE([HAVE_CUDA], [1], [Define to build the CUDA backend.])])])
], [$mfut_cuda_needs])
])

# MFUT_CUDA_TOOLKIT(IF-USABLE)
# ----------------------------
# Set NVCC and CUDA_CPPFLAGS, or else mfut_cuda_needs to what is missing. The place of nvcc says
# nothing of the headers' place, since it is often a script that starts the real one. So nvcc is
# asked which cuda.h it reads.
AC_DEFUN([MFUT_CUDA_TOOLKIT], [
AC_ARG_VAR([NVCC], [CUDA's compiler, with any options])
AS_IF([test -z "$NVCC"],
  [AC_PATH_PROG([NVCC], [nvcc], [], [$PATH$PATH_SEPARATOR/usr/local/cuda/bin])])
mfut_cuda_needs="the CUDA toolkit's nvcc, on PATH or as NVCC"
mfut_makes_ptx=no
AS_IF([test -n "$NVCC"], [
  mfut_cuda_needs="an nvcc that works; config.log has the errors of $NVCC"
  AC_MSG_CHECKING([whether $NVCC makes PTX])
  echo '__global__ void kernel() {}' >conftest.cu
  $NVCC -ptx conftest.cu -o conftest.ptx >&AS_MESSAGE_LOG_FD 2>&1 && mfut_makes_ptx=yes
  AC_MSG_RESULT([$mfut_makes_ptx])])

AS_IF([test "$mfut_makes_ptx" = yes], [
  mfut_cuda_needs="a cuda.h that both $NVCC and $CC can read; see config.log"
  AC_MSG_CHECKING([for the folder of cuda.h])
  echo '@%:@include <cuda.h>' >conftest.cu
  mfut_include=`$NVCC -E conftest.cu 2>&AS_MESSAGE_LOG_FD |
    sed -n 's|^@%:@.* 1 "\(.*\)/cuda\.h".*|\1|p' | sed 1q`
  # Naming /usr/include would put it ahead of the compiler's own headers.
  AS_CASE([$mfut_include], [""|/usr/include], [], [CUDA_CPPFLAGS="-isystem $mfut_include"])
  mfut_user_cppflags=$CPPFLAGS
  CPPFLAGS="$CUDA_CPPFLAGS $CPPFLAGS"
  AS_IF([test -z "$mfut_include"], [AC_MSG_RESULT([none])], [
    AC_COMPILE_IFELSE([AC_LANG_SOURCE([[@%:@include <cuda.h>
                                        CUcontext context;]])],
      [AC_MSG_RESULT([$mfut_include])
       $1],
      [AC_MSG_RESULT([$mfut_include, which $CC cannot use])
       CUDA_CPPFLAGS=])])
  CPPFLAGS=$mfut_user_cppflags])
rm -f conftest.cu conftest.ptx
AC_SUBST([CUDA_CPPFLAGS])
])
