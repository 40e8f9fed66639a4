# MFUT_CXX_COMPILER
# -----------------
# Find CXX, or set it to "no". This comes before LT_INIT, which sets up the languages that have a
# compiler by then.
AC_DEFUN([MFUT_CXX_COMPILER], [
# Libtool stops at a C++ compiler that does not run, unless it is called "no".
AC_CHECK_TOOLS([CXX], [g++ c++ clang++], [no])
$CXX --version >&AS_MESSAGE_LOG_FD 2>&1 || CXX=no
# Each program chooses its own optimization, since the tests take long to compile with any.
: "${CXXFLAGS=}"
AC_PROG_CXX
])

# MFUT_CXX
# --------
# mfut.hpp is installed in any case. A C++17 compiler is only for its tests, example and benchmark,
# and CXX_NEWEST is the standard to test it with.
AC_DEFUN([MFUT_CXX], [
CXX_NEWEST=-std=c++17
MFUT_OPTIONAL([cxx], [the C++ tests and example], [
  AC_LANG_PUSH([C++])
  MFUT_TRY_CXX([-std=c++17], [variant], [have_cxx=yes])
  MFUT_TRY_CXX([-std=c++20], [coroutine], [CXX_NEWEST=-std=c++20])
  AC_LANG_POP([C++])], [a C++17 compiler that takes the flags of $MPICC])
AC_SUBST([CXX_NEWEST])

# Up to version 4, Open MPI's mpi.h gives C++ programs bindings that need a library of their own.
AS_IF([test "$MPI_FAMILY" = openmpi], [MPI_CFLAGS="$MPI_CFLAGS -DOMPI_SKIP_MPICXX"])
])

# MFUT_TRY_CXX(FLAG, HEADER, IF-IT-WORKS)
# ---------------------------------------
AC_DEFUN([MFUT_TRY_CXX], [
mfut_user_cxxflags=$CXXFLAGS
CXXFLAGS="$1 $COMMON_CFLAGS $MPI_CPPFLAGS -DMPICH_SKIP_MPICXX -DOMPI_SKIP_MPICXX $CXXFLAGS"
AC_MSG_CHECKING([whether $CXX $1 has <$2> and MPI])
AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <$2>
  #include <mpi.h>]], [[return MPI_Finalize();]])],
  [AC_MSG_RESULT([yes]); $3],
  [AC_MSG_RESULT([no])])
CXXFLAGS=$mfut_user_cxxflags
])
