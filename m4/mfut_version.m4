# MFUT_VERSIONS
# -------------
# Split the version of AC_INIT for the header, and find whether symbols can have versions.
AC_DEFUN([MFUT_VERSIONS], [
m4_bmatch(AC_PACKAGE_VERSION, [^[0-9]+\.[0-9][0-9]?[0-9]?\.[0-9][0-9]?[0-9]?$], [],
  [m4_fatal([the version must be MAJOR.MINOR.PATCH, with the last two below 1000])])
AC_SUBST([VERSION_MAJOR], m4_argn([1], m4_unquote(m4_split(AC_PACKAGE_VERSION, [\.]))))
AC_SUBST([VERSION_MINOR], m4_argn([2], m4_unquote(m4_split(AC_PACKAGE_VERSION, [\.]))))
AC_SUBST([VERSION_PATCH], m4_argn([3], m4_unquote(m4_split(AC_PACKAGE_VERSION, [\.]))))

AC_MSG_CHECKING([whether the linker takes a version script])
echo 'NODE { global: main; };' >conftest.map
mfut_user_ldflags=$LDFLAGS
LDFLAGS="$LDFLAGS -Wl,--version-script=conftest.map"
AC_LINK_IFELSE([AC_LANG_PROGRAM()], [have_version_script=yes], [have_version_script=no])
LDFLAGS=$mfut_user_ldflags
rm -f conftest.map
AC_MSG_RESULT([$have_version_script])
AS_IF([test "$have_version_script:$enable_shared" = no:yes],
  [AC_MSG_FAILURE([shared libraries need a linker that takes --version-script, such as GNU ld;
use one, or --disable-shared])])
])
