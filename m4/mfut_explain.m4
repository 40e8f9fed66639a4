# MFUT_EXPLAIN
# ------------
# The program mfut-explain, which reads its JSON with jansson.
AC_DEFUN([MFUT_EXPLAIN], [
AC_REQUIRE([PKG_PROG_PKG_CONFIG])
MFUT_OPTIONAL([explain], [the program mfut-explain],
  [PKG_CHECK_MODULES([JANSSON], [jansson >= 2.7], [have_explain=yes], [have_explain=no])],
  [jansson 2.7 or later; on Debian, libjansson-dev])
])
