# MFUT_MPI_WRAPPER
# ----------------
# Find MPICC and ask it for MPI_CFLAGS and MPI_LIBS. The build then uses the plain C compiler with
# those flags, just as a user of mfut.pc does. A wrapper that will not tell becomes the compiler.
AC_DEFUN([MFUT_MPI_WRAPPER], [
AC_BEFORE([$0], [AC_PROG_CC])
AC_ARG_VAR([MPICC], [MPI's C compiler wrapper])

AC_MSG_CHECKING([for MPI's compiler wrapper])
AS_IF([test -z "$MPICC"], [
  # Debian's plain mpicc is Open MPI's whenever that is installed. An mpicc from anywhere else is
  # on PATH because the user put it there.
  MPICC=mpicc
  AS_CASE([`command -v mpicc`], [""|/usr/bin/mpicc|/bin/mpicc],
    [command -v mpicc.mpich >/dev/null && MPICC=mpicc.mpich])])
mfut_wrapper=`command -v "$MPICC"` ||
  AC_MSG_ERROR([cannot find $MPICC: install an MPI (on Debian, libmpich-dev and mpich), or give
the path of its compiler wrapper as MPICC])
AS_CASE([$mfut_wrapper], [/*], [MPICC=$mfut_wrapper], [MPICC=`pwd`/$mfut_wrapper])
AC_MSG_RESULT([$MPICC])

MPI_CFLAGS= MPI_LIBS= mfut_rpath=
AS_IF([mfut_command=`"$MPICC" -show 2>&AS_MESSAGE_LOG_FD`], [
  mfut_previous=
  for mfut_word in `AS_ECHO(["$mfut_command"]) | tr -d '"'`; do
    AS_CASE([$mfut_previous],
      [-Xlinker], [mfut_word=-Wl,$mfut_word],
      [-isystem|-I], [mfut_word=-I$mfut_word])
    # An option and its path become one word, because pkg-config drops repeated words.
    AS_CASE([$mfut_word],
      [-I], [],
      [-Wl,/*], [AS_CASE([$MPI_LIBS],
        [*-Wl,-rpath|*-Wl,-rpath-link], [MPI_LIBS=$MPI_LIBS${mfut_word@%:@-Wl}],
        [MPI_LIBS="$MPI_LIBS $mfut_word"])],
      [-I*|-D*], [MPI_CFLAGS="$MPI_CFLAGS $mfut_word"],
      [-L*|-l*|-Wl,*], [MPI_LIBS="$MPI_LIBS $mfut_word"])
    # Not every wrapper tells the loader where a privately installed MPI is.
    AS_CASE([$mfut_word],
      [-L/lib|-L/lib64|-L/usr/lib|-L/usr/lib64|-L/usr/lib/*-linux-gnu], [],
      [-L/*], [mfut_rpath="$mfut_rpath -Wl,-rpath,${mfut_word@%:@-L}"])
    mfut_previous=$mfut_word
  done
  AS_CASE([$MPI_LIBS], [*-rpath*], [], [MPI_LIBS=$mfut_rpath$MPI_LIBS])
], [: "${CC=$MPICC}"])
AC_SUBST([MPI_CFLAGS])
AC_SUBST([MPI_LIBS])
])

# MFUT_MPI_LIBRARY
# ----------------
# Add MPI to LIBS, set MPI_CPPFLAGS and MPI_FAMILY, and test for what differs between libraries.
AC_DEFUN([MFUT_MPI_LIBRARY], [
AC_REQUIRE([MFUT_MPI_WRAPPER])
# As a system header, mpi.h is exempt from the project's warnings.
for mfut_word in $MPI_CFLAGS; do
  AS_CASE([$mfut_word],
    [-I/usr/include], [],
    [-I*], [MPI_CPPFLAGS="$MPI_CPPFLAGS -isystem ${mfut_word@%:@-I}"],
    [MPI_CPPFLAGS="$MPI_CPPFLAGS $mfut_word"])
done
AC_SUBST([MPI_CPPFLAGS])
mfut_user_cppflags=$CPPFLAGS
CPPFLAGS="$MPI_CPPFLAGS $CPPFLAGS"
LIBS="$MPI_LIBS $LIBS"

AC_MSG_CHECKING([whether an MPI 3 program links])
AC_LINK_IFELSE(
  [AC_LANG_PROGRAM([[#include <mpi.h>]],
    [[MPI_Request request; return MPI_Ibarrier(MPI_COMM_WORLD, &request);]])],
  [AC_MSG_RESULT([yes])],
  [AC_MSG_RESULT([no])
   AC_MSG_FAILURE([$CC cannot build an MPI 3 program with the flags of $MPICC])])

MPI_FAMILY=other
AC_CHECK_DECL([MPICH_VERSION], [MPI_FAMILY=mpich], [], [[#include <mpi.h>]])
AC_CHECK_DECL([OPEN_MPI], [MPI_FAMILY=openmpi], [], [[#include <mpi.h>]])
AC_COMPILE_IFELSE(
  [AC_LANG_SOURCE([[#include <mpi.h>
    char has_standard_abi[MPI_ABI_VERSION > 0 ? 1 : -1];]])],
  [MPI_FAMILY=abi])
AC_SUBST([MPI_FAMILY])
AC_SUBST([MPI_FAMILY_MACRO], [MFUT_BUILT_FOR_`echo $MPI_FAMILY | tr a-z A-Z`])

# A build for the standard ABI may use no extension of the library that it happens to link.
AS_IF([test "$MPI_FAMILY" != abi],
  [AC_CHECK_DECL([MPIX_Grequest_start], [AC_CHECK_FUNCS([MPIX_Grequest_start])], [],
    [[#include <mpi.h>]])])
AC_CHECK_FUNCS([MPI_Isend_c MPI_Parrived MPI_Request_get_status_all])
AC_MSG_CHECKING([whether MPI_Request_get_status_all takes const requests])
AC_COMPILE_IFELSE(
  [AC_LANG_SOURCE([[#include <mpi.h>
    int MPI_Request_get_status_all(int, const MPI_Request *, int *, MPI_Status *);]])],
  [AC_MSG_RESULT([yes])
   AC_DEFINE([HAVE_CONST_STATUS_QUERIES], [1], [Define if status queries take const requests.])],
  [AC_MSG_RESULT([no])])
AC_CHECK_MEMBERS([MPI_Status.count_hi_and_cancelled, MPI_Status._ucount], [], [],
  [[#include <mpi.h>]])
CPPFLAGS=$mfut_user_cppflags
])

# MFUT_MPI_CALL_WRAPPERS
# ----------------------
# Set PMPI_LIBS to what links libmfut-pmpi.
AC_DEFUN([MFUT_MPI_CALL_WRAPPERS], [
AC_REQUIRE([MFUT_MPI_LIBRARY])
# The wrappers must stay even if only another library of the program waits. --no-as-needed keeps the
# shared library, and -u takes the member of the archive. It is all one word, because
# pkg-config and build systems reorder words and drop repeated ones.
mfut_keep=-Wl,--push-state,--no-as-needed,-u,MPI_Wait
AC_MSG_CHECKING([whether the linker can be told to keep a library])
mfut_user_libs=$LIBS
LIBS="$mfut_keep,-lm,--pop-state $LIBS"
AC_LINK_IFELSE([AC_LANG_PROGRAM()],
  [AC_MSG_RESULT([yes])
   PMPI_LIBS="$mfut_keep,-lmfut-pmpi,--pop-state -lmfut-pmpi"
   KEEP_LIBS_LDFLAGS=-Wl,--no-as-needed],
  [AC_MSG_RESULT([no])
   PMPI_LIBS=-lmfut-pmpi])
LIBS=$mfut_user_libs

MFUT_OPTIONAL([pmpi], [the library mfut-pmpi], [have_pmpi=yes])
AC_SUBST([PMPI_LIBS])
AC_SUBST([KEEP_LIBS_LDFLAGS])
])

# MFUT_MPI_LAUNCHER
# -----------------
# Find the launcher that belongs to MPICC, since another MPI's starts N jobs of one rank.
AC_DEFUN([MFUT_MPI_LAUNCHER], [
AC_REQUIRE([MFUT_MPI_WRAPPER])
AC_ARG_VAR([MPIEXEC], [MPI's launcher, with any options; by default the one beside MPICC])
AC_MSG_CHECKING([for MPI's launcher])
AS_IF([test -z "$MPIEXEC"], [
  # Debian switches mpicc and mpiexec separately, so follow the wrapper's links. The last name with
  # a launcher beside it is the most specific: mpicc.mpich gives mpiexec.mpich.
  mfut_link=$MPICC
  while :; do
    mfut_directory=`AS_DIRNAME(["$mfut_link"])`
    mfut_name=`AS_BASENAME(["$mfut_link"])`
    AS_CASE([$mfut_name],
      [mpicc*], [mfut_launcher=$mfut_directory/mpiexec${mfut_name@%:@mpicc}
                 test -x "$mfut_launcher" && MPIEXEC=$mfut_launcher])
    mfut_target=`readlink "$mfut_link"` || break
    AS_CASE([$mfut_target],
      [/*], [mfut_link=$mfut_target],
      [mfut_link=$mfut_directory/$mfut_target])
  done
  mfut_launcher=`AS_DIRNAME(["$MPICC"])`/mpiexec
  test -z "$MPIEXEC" && test -x "$mfut_launcher" && MPIEXEC=$mfut_launcher])
AC_MSG_RESULT([${MPIEXEC:-none}])
])
