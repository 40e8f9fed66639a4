# MFUT_TRY_FLAGS(VARIABLE, FLAGS)
# -------------------------------
# Append to VARIABLE each of FLAGS that the compiler takes without complaint.
AC_DEFUN([MFUT_TRY_FLAGS], [
mfut_user_cflags=$CFLAGS
for mfut_flag in m4_normalize([$2]); do
  AC_MSG_CHECKING([whether $CC takes $mfut_flag])
  CFLAGS="$mfut_user_cflags -Werror $mfut_flag"
  AC_COMPILE_IFELSE([AC_LANG_SOURCE([[int main(void) { return 0; }]])],
    [AC_MSG_RESULT([yes]); $1="$$1 $mfut_flag"],
    [AC_MSG_RESULT([no])])
done
CFLAGS=$mfut_user_cflags
])

# MFUT_COMPILER_FLAGS
# -------------------
# The switches for warnings and sanitizers, and the flags that Makefile.am combines.
AC_DEFUN([MFUT_COMPILER_FLAGS], [
AC_ARG_ENABLE([strict],
  [AS_HELP_STRING([--enable-strict], [make warnings errors, with many more of them for src/])])
AC_ARG_ENABLE([debug],
  [AS_HELP_STRING([--enable-debug], [check the library's invariants on locks and states])])
AS_IF([test "$enable_debug" = yes], [AC_DEFINE([MFUT_DEBUG], [1], [Define to check invariants.])])
AC_ARG_ENABLE([analyzer],
  [AS_HELP_STRING([--enable-analyzer], [run GCC's static analyzer on src/])])
AC_ARG_ENABLE([sanitizer],
  [AS_HELP_STRING([--enable-sanitizer=LIST],
    [build everything with -fsanitize=LIST, such as address,undefined or thread])])

# MPICH's MPI_STATUSES_IGNORE is the address 1, which GCC 12 takes for an array of no elements.
MFUT_TRY_FLAGS([COMMON_CFLAGS], [-Wall -Wextra --param=min-pagesize=0])
# Left to itself, GCC clears a small struct with x86's string instructions, which are slow to start.
MFUT_TRY_FLAGS([CODEGEN_CFLAGS],
  [-fno-plt -fno-semantic-interposition -mstringop-strategy=libcall])
# For src/base/unwind.h.
MFUT_TRY_FLAGS([CODEGEN_CFLAGS], [-fexceptions])

AS_IF([test "$enable_strict" = yes], [
  COMMON_CFLAGS="$COMMON_CFLAGS -Werror"
  MFUT_TRY_FLAGS([WARNING_CFLAGS],
    [-Wpedantic -Wshadow -Wconversion -Wcast-qual -Wcast-align -Wstrict-prototypes
     -Wmissing-prototypes -Wold-style-definition -Wredundant-decls -Wformat=2 -Wundef -Wvla
     -Wwrite-strings -Wpointer-arith -Wdouble-promotion -Wnull-dereference -Wimplicit-fallthrough
     -Wduplicated-cond -Wduplicated-branches -Wlogical-op])])

AS_IF([test "$enable_analyzer" = yes], [
  MFUT_TRY_FLAGS([WARNING_CFLAGS], [-fanalyzer])
  AS_CASE([$WARNING_CFLAGS], [*-fanalyzer*], [],
    [AC_MSG_ERROR([--enable-analyzer needs GCC 10 or later])])])

AS_CASE([$enable_sanitizer],
  [""|no], [SANITIZER=],
  [yes], [SANITIZER=address,undefined],
  [SANITIZER=$enable_sanitizer])
AS_IF([test -n "$SANITIZER"], [
  COMMON_CFLAGS="$COMMON_CFLAGS -fsanitize=$SANITIZER -fno-sanitize-recover=all"
  COMMON_CFLAGS="$COMMON_CFLAGS -fno-omit-frame-pointer"])

AC_SUBST([COMMON_CFLAGS])
AC_SUBST([CODEGEN_CFLAGS])
AC_SUBST([WARNING_CFLAGS])
AC_SUBST([SANITIZER])
])
