# MFUT_FORTRAN_COMPILER
# ---------------------
# Find MPIFC, beside MPICC, and ask it for MPI_FCFLAGS, for the libraries that it has beyond
# MPI_LIBS, and for its compiler. As with C, the build uses the plain compiler with those flags.
# This comes before LT_INIT, which sets up the languages that have a compiler by then.
AC_DEFUN([MFUT_FORTRAN_COMPILER], [
AC_ARG_VAR([MPIFC], [MPI's Fortran compiler wrapper; by default the one beside MPICC])
MPI_FCFLAGS= MPI_FCLIBS= mfut_wrapped_fc=
AS_IF([test "$enable_fortran" != no], [
  AC_MSG_CHECKING([for MPI's Fortran compiler wrapper])
  test -n "$MPIFC" || MPIFC=`AS_ECHO(["$MPICC"]) | sed -n 's|mpicc\([[^/]]*\)$|mpifort\1|p'`
  AS_IF([mfut_command=`"$MPIFC" -show 2>&AS_MESSAGE_LOG_FD`], [
    for mfut_word in `AS_ECHO(["$mfut_command"]) | tr -d '"'`; do
      : "${mfut_wrapped_fc:=$mfut_word}"
      AS_CASE([" $MPI_FCFLAGS $MPI_FCLIBS $MPI_LIBS "], [*" $mfut_word "*], [continue])
      AS_CASE([$mfut_word],
        [-I?*], [MPI_FCFLAGS="$MPI_FCFLAGS $mfut_word"],
        [-L?*|-l?*], [MPI_FCLIBS="$MPI_FCLIBS $mfut_word"])
    done
    AC_MSG_RESULT([$MPIFC])
  ], [AC_MSG_RESULT([none])])])
AC_SUBST([MPI_FCFLAGS])
AC_SUBST([MPI_FCLIBS])

# Automake and Libtool need this to be unconditional. They take "no" for no compiler.
test "$enable_fortran" != no || FC=no
AC_PROG_FC([$mfut_wrapped_fc gfortran])
])

# MFUT_FORTRAN_TRY(SUBJECT, WHAT-IS-MISSING, PROGRAM)
# ---------------------------------------------------
# Unless something is missing already, link the program, and set mfut_missing if that fails.
AC_DEFUN([MFUT_FORTRAN_TRY], [
AS_IF([test -z "$mfut_missing"], [
  AC_MSG_CHECKING([$1])
  AC_LINK_IFELSE([$3], [AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no]); mfut_missing="$2"])])
])

# MFUT_FORTRAN_CHECKS
# -------------------
# Set have_fortran to yes, or mfut_missing to the reason. The programs suit both source forms.
AC_DEFUN([MFUT_FORTRAN_CHECKS], [
mfut_missing=
test -n "$mfut_wrapped_fc" || mfut_missing="MPI's Fortran wrapper, as MPIFC"
test -n "$FC" || mfut_missing="a Fortran compiler, such as gfortran"
test "$MPI_FAMILY" != abi || mfut_missing="a build for one MPI, and not for the standard ABI"

AC_LANG_PUSH([Fortran])
mfut_user_fcflags=$FCFLAGS mfut_user_libs=$LIBS
FCFLAGS="$MPI_FCFLAGS $FCFLAGS" LIBS="$MPI_FCLIBS $LIBS"
MFUT_FORTRAN_TRY([whether $FC has Fortran 2018's interoperability with C],
  [a 64-bit Fortran 2018 compiler, such as gfortran 12, in place of $FC], [[
      subroutine take(buffer, text) bind(c)
      use iso_c_binding
      type(*), asynchronous :: buffer(..)
      character(kind=c_char, len=*) :: text
      integer, parameter :: n = 1/merge(1, 0, c_size_t == c_int64_t)
      end
      end]])
MFUT_FORTRAN_TRY([whether $FC links a program with mpif.h],
  [an MPI whose Fortran libraries $FC can link with], [[
      include 'mpif.h'
      call MPI_Init(ierror)
      end]])

# A compiler cannot read the modules of another, or of a later release. mpif.h serves them all.
AS_IF([test -z "$mfut_missing"], [
  AC_MSG_CHECKING([whether $FC can use the modules mpi and mpi_f08])
  AC_LINK_IFELSE([[
      use mpi, only: n => MPI_STATUS_SIZE
      use mpi_f08
      type(MPI_Status) :: s
      integer, parameter :: bits = storage_size(s)
      integer, parameter :: same = 1 / merge(1, 0, bits == 32 * n)
      call MPI_Init()
      end]], [have_mpi_f08=yes])
  AC_MSG_RESULT([$have_mpi_f08])])
FCFLAGS=$mfut_user_fcflags LIBS=$mfut_user_libs
AC_LANG_POP([Fortran])

# Each Fortran compiler lays its descriptors out in its own way, so C must read that one's header.
AS_IF([test -z "$mfut_missing"], [
  AC_MSG_CHECKING([for the ISO_Fortran_binding.h of $FC])
  mfut_binding=`$FC -print-file-name=include/ISO_Fortran_binding.h 2>&AS_MESSAGE_LOG_FD`
  AS_IF([test -f "$mfut_binding"],
    [AC_MSG_RESULT([$mfut_binding])
     AC_CONFIG_LINKS([include/ISO_Fortran_binding.h:$mfut_binding], [],
       [mfut_binding='$mfut_binding'])
     have_fortran=yes],
    [AC_MSG_RESULT([none])
     mfut_missing="the ISO_Fortran_binding.h of $FC"])])
])

# MFUT_FORTRAN
# ------------
# The optional part `fortran`. It comes after `rpc`, whose posts it offers.
AC_DEFUN([MFUT_FORTRAN], [
have_mpi_f08=no
MFUT_OPTIONAL([fortran], [the Fortran module], [MFUT_FORTRAN_CHECKS], [$mfut_missing])

FORTRAN_REQUIRES=mfut COMMON_FCFLAGS=
AS_IF([test "$have_rpc" = yes], [FORTRAN_REQUIRES=mfut-rpc COMMON_FCFLAGS=-DMFUT_WITH_POSTS])
AS_IF([test "$have_mpi_f08" = yes], [COMMON_FCFLAGS="$COMMON_FCFLAGS -DMFUT_WITH_MPI_F08"],
  [test "$have_fortran" = yes],
  [summary_fortran="yes, with integer handles only ($FC cannot use this MPI's mpi_f08)"])
AM_CONDITIONAL([WITH_MPI_F08], [test "$have_fortran$have_mpi_f08" = yesyes])
test -z "$SANITIZER" || COMMON_FCFLAGS="$COMMON_FCFLAGS -fsanitize=$SANITIZER"
AC_SUBST([FORTRAN_REQUIRES])
AC_SUBST([COMMON_FCFLAGS])
AC_SUBST([have_fortran])
AC_SUBST([have_mpi_f08])
AC_CONFIG_FILES([mfut-fortran.pc:src/fortran/mfut-fortran.pc.in])
])
