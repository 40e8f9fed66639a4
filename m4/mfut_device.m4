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
# Set NVCC, NVCCFLAGS and CUDA_CPPFLAGS, or else mfut_cuda_needs to what is missing. The place of
# nvcc says nothing of the headers' place, since it is often a script that starts the real one. So
# nvcc is asked which cuda.h it reads.
AC_DEFUN([MFUT_CUDA_TOOLKIT], [
AC_ARG_VAR([NVCC], [CUDA's compiler, with any options])
AC_ARG_VAR([NVCCFLAGS], [the options of nvcc that choose GPU architectures])
AS_IF([test -z "$NVCC"],
  [AC_PATH_PROG([NVCC], [nvcc], [], [$PATH$PATH_SEPARATOR/usr/local/cuda/bin])])
mfut_cuda_needs="the CUDA toolkit's nvcc, on PATH or as NVCC"
mfut_makes_fatbin=no
AS_IF([test -n "$NVCC"], [
  mfut_cuda_needs="an nvcc that works; config.log has the errors of $NVCC"
  AS_IF([test -z "${NVCCFLAGS+set}"], [MFUT_CUDA_ARCHITECTURES])
  AC_MSG_CHECKING([whether $NVCC makes a fatbin])
  echo '__global__ void kernel() {}' >conftest.cu
  $NVCC -fatbin $NVCCFLAGS conftest.cu -o conftest.fatbin >&AS_MESSAGE_LOG_FD 2>&1 &&
    mfut_makes_fatbin=yes
  AC_MSG_RESULT([$mfut_makes_fatbin])])

AS_IF([test "$mfut_makes_fatbin" = yes], [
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
rm -f conftest.cu conftest.fatbin
AC_SUBST([CUDA_CPPFLAGS])
])

# MFUT_CUDA_ARCHITECTURES
# -----------------------
# Set NVCCFLAGS for machine code of the first architecture of each generation that nvcc supports,
# which the later ones of that generation run too, and PTX of the oldest. Unlike -arch=all-major,
# this compiles the source once, and its PTX serves every GPU. Nothing is compressed, since older
# drivers cannot read what newer toolkits compress. If NVCC chooses architectures itself, or cannot
# list them, the choice is left to it.
AC_DEFUN([MFUT_CUDA_ARCHITECTURES], [
AC_MSG_CHECKING([for the GPU architectures of $NVCC])
mfut_oldest= mfut_generation= mfut_codes=
AS_CASE([" $NVCC"],
  [*" -arch"* | *" -gencode"* | *" --gpu-architecture"* | *" --generate-code"*], [],
  [for mfut_number in `$NVCC --list-gpu-code 2>&AS_MESSAGE_LOG_FD |
       sed -n 's/^sm_\([[0-9]]*\)$/\1/p' | sort -n`; do
     test "${mfut_number%?}" != "$mfut_generation" || continue
     mfut_oldest=${mfut_oldest:-$mfut_number}
     mfut_generation=${mfut_number%?}
     mfut_codes=${mfut_codes}sm_$mfut_number,
   done])
AS_IF([test -n "$mfut_codes"], [
  mfut_codes=${mfut_codes}compute_$mfut_oldest
  NVCCFLAGS="-arch=compute_$mfut_oldest -code=$mfut_codes -Xfatbin -compress=false"])
AC_MSG_RESULT([${mfut_codes:-its own choice}])
])
