AC_PREREQ([2.69])
AC_INIT([mfut], [0.2.0])
AC_CONFIG_SRCDIR([include/mfut.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects -Wall -Werror])
AM_SILENT_RULES([yes])

dnl This may choose the C compiler, so it comes first.
MFUT_MPI_WRAPPER

AC_PROG_CC
MFUT_CXX_COMPILER
MFUT_FORTRAN_COMPILER
AC_PROG_AWK
AM_PROG_AR
LT_INIT

MFUT_VERSIONS
MFUT_COMPILER_FLAGS
MFUT_MPI_LIBRARY
MFUT_MPI_LAUNCHER
MFUT_MPI_CALL_WRAPPERS

AC_CHECK_HEADERS([linux/membarrier.h])
AC_SEARCH_LIBS([dlsym], [dl])
MFUT_OPTIONAL([rpc], [the library mfut-rpc], [have_rpc=yes])
MFUT_DEVICES
MFUT_CXX
MFUT_FORTRAN
MFUT_EXPLAIN

dnl The names that pkg-config will know.
MODULES=mfut
test "$have_pmpi" = no || MODULES="$MODULES mfut-pmpi"
test "$have_rpc" = no || MODULES="$MODULES mfut-rpc"
test "$have_device" = no || MODULES="$MODULES mfut-device"
AC_SUBST([MODULES])
AC_SUBST([enable_shared])

dnl Only the tests need Check.
PKG_PROG_PKG_CONFIG
PKG_CHECK_MODULES([CHECK], [check >= 0.13], [have_check=yes], [have_check=no])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])

AC_CONFIG_FILES([Makefile src/mfut-config.cmake src/mfut-config-version.cmake])
AC_CONFIG_FILES([mfut.pc:src/mfut.pc.in mfut-pmpi.pc:src/mfut-pmpi.pc.in
  mfut-rpc.pc:src/mfut-rpc.pc.in mfut-device.pc:src/mfut-device.pc.in])
AC_CONFIG_FILES([include/mfut/mpi_family.h include/mfut/version.h src/mfut.map])
AC_CONFIG_FILES([tests/support/launch], [chmod +x tests/support/launch])
AC_OUTPUT

AC_MSG_NOTICE([$PACKAGE_STRING is configured:
  prefix        $prefix
  compiler      $CC $CFLAGS
  MPI wrapper   $MPICC ($MPI_FAMILY)
  MPI launcher  ${MPIEXEC:-not found: set MPIEXEC to run tests and examples}
  shared        $enable_shared
  static        $enable_static
  mfut-pmpi     $summary_pmpi
  mfut-rpc      $summary_rpc
  mfut-device   $summary_device
    opencl      $summary_opencl
    cuda        $summary_cuda
  mfut-fortran  $summary_fortran
  mfut-explain  $summary_explain
  C++ tests     $summary_cxx
  Check         $have_check])
