# MFUT_OPTIONAL(NAME, HELP, CHECKS, WHAT-IS-MISSING)
# --------------------------------------------------
# A part that is built if CHECKS set have_NAME to yes. --enable-NAME insists on it, and
# --disable-NAME leaves it out. WHAT-IS-MISSING may name shell variables that CHECKS set.
AC_DEFUN([MFUT_OPTIONAL], [
AC_ARG_ENABLE([$1], [AS_HELP_STRING([--disable-$1], [leave out $2])], [], [enable_$1=auto])
have_$1=no
AS_IF([test "$enable_$1" != no], [$3])
AS_IF([test "$have_$1" = yes], [summary_$1=yes],
  [test "$enable_$1" = yes], [AC_MSG_ERROR([--enable-$1 needs $4])],
  [test "$enable_$1" = no], [summary_$1='no (disabled)'],
  [summary_$1="no (needs $4)"])
AM_CONDITIONAL([WITH_]m4_toupper([$1]), [test "$have_$1" = yes])
])
