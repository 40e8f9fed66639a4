if WITH_FORTRAN
lib_LTLIBRARIES += libmfut-fortran.la
pkgconfig_DATA += mfut-fortran.pc
nodist_fmod_DATA = mfut.mod
endif

# A .mod file belongs to one compiler and architecture, so it goes with the libraries.
fmoddir = $(pkglibdir)/fortran

AM_FCFLAGS = $(MPI_FCFLAGS) $(COMMON_FCFLAGS)
FORTRAN_LIBS = libmfut-fortran.la $(MFUT_LIBS) $(MPI_FCLIBS)

FORTRAN_DECLARATIONS = \
	$(srcdir)/src/fortran/types.inc \
	$(srcdir)/src/fortran/bridge.inc \
	$(srcdir)/src/fortran/future.inc \
	$(srcdir)/src/fortran/patterns.inc \
	$(srcdir)/src/fortran/posts.inc \
	$(srcdir)/src/fortran/runtime.inc \
	$(srcdir)/src/fortran/work.inc
EXTRA_DIST += $(FORTRAN_DECLARATIONS) src/fortran/to_c.awk
CLEANFILES += src/fortran/prototypes.h *.mod

libmfut_fortran_la_SOURCES = \
	src/fortran/arguments.c \
	src/fortran/arguments.h \
	src/fortran/bridge.c \
	src/fortran/future.c \
	src/fortran/ierror.c \
	src/fortran/ierror.h \
	src/fortran/mfut.F90 \
	src/fortran/mpi.F90 \
	src/fortran/patterns.c \
	src/fortran/runtime.c \
	src/fortran/work.c
libmfut_fortran_la_CPPFLAGS = $(LIBRARY_CPPFLAGS) -Isrc
libmfut_fortran_la_CFLAGS = $(LIBRARY_CFLAGS) -fvisibility=hidden
libmfut_fortran_la_LIBADD = libmfut.la $(MPI_FCLIBS) $(MPI_LIBS) -lpthread
# No version script: MPI_BOTTOM may be in a common block, which must stay one with the program's.
# A program may need no other of the libraries itself, and its own run path is then no help to this.
libmfut_fortran_la_LDFLAGS = -version-info 1:0:0 -no-undefined -Wl,-rpath,'$$ORIGIN'
if WITH_RPC
libmfut_fortran_la_SOURCES += src/fortran/posts.c
libmfut_fortran_la_LIBADD += libmfut-rpc.la
endif

src/fortran/prototypes.h: $(srcdir)/src/fortran/to_c.awk $(FORTRAN_DECLARATIONS)
	$(AM_V_GEN)$(MKDIR_P) src/fortran && \
	$(AWK) -f $(srcdir)/src/fortran/to_c.awk $(FORTRAN_DECLARATIONS) >$@.tmp && mv $@.tmp $@

# Automake tracks no dependencies of Fortran. The module's included files reach it through
# prototypes.h, and whatever uses the module depends on mfut.mod. A rule that named an object
# without a variable would replace Automake's own.
FORTRAN_MODULE = src/fortran/libmfut_fortran_la-mfut.lo
$(libmfut_fortran_la_OBJECTS) lint-flags: src/fortran/prototypes.h
$(FORTRAN_MODULE): src/fortran/libmfut_fortran_la-mpi.lo
mfut.mod: libmfut-fortran.la
	@test -f $@
