if WITH_FORTRAN
check_PROGRAMS += tests/fortran/suite
TESTS += tests/fortran/programs.test tests/fortran/drift.test
endif
if WITH_MPI_F08
noinst_PROGRAMS += examples/halo_fortran
endif
EXTRA_DIST += \
	tests/fortran/drift.test \
	tests/fortran/installed.sh \
	tests/fortran/left_out.txt \
	tests/fortran/operations.inc \
	tests/fortran/programs.test \
	tests/fortran/project/CMakeLists.txt \
	tests/fortran/project/unpack.F90

examples_halo_fortran_SOURCES = examples/halo_fortran.f90
examples_halo_fortran_LDADD = $(FORTRAN_LIBS)

# Each uses only the modules of those before it.
tests_fortran_suite_SOURCES = \
	tests/fortran/checks.F90 \
	tests/fortran/buffers.f90 \
	tests/fortran/futures.f90 \
	tests/fortran/operations.F90 \
	tests/fortran/suite.F90
tests_fortran_suite_LDADD = $(FORTRAN_LIBS)

FORTRAN_SUITE = tests/fortran/suite.$(OBJEXT)
FORTRAN_CASES = tests/fortran/buffers.$(OBJEXT) tests/fortran/futures.$(OBJEXT) \
	tests/fortran/operations.$(OBJEXT)
$(examples_halo_fortran_OBJECTS) $(tests_fortran_suite_OBJECTS): mfut.mod
$(FORTRAN_CASES): tests/fortran/checks.$(OBJEXT) $(srcdir)/tests/fortran/operations.inc
$(FORTRAN_SUITE): $(FORTRAN_CASES)

# A callback need not use its arguments, and the installed program's is named unpack.
FORTRAN_LINT_FLAGS = -std=f2018 -pedantic -Wall -Wextra -Wconversion -fimplicit-none \
	-ffree-line-length-100 -Werror -Wno-unused-dummy-argument -Wno-intrinsic-shadow

.PHONY: installcheck-fortran lint-fortran
installcheck-local: installcheck-fortran

installcheck-fortran:
	@$(srcdir)/tests/fortran/installed.sh . '$(DESTDIR)$(libdir)'

lint-fortran:
	@test '$(have_fortran)$(have_mpi_f08)' = yesyes || \
		{ echo "$@: this needs a build with Fortran and mpi_f08" >&2; exit 1; }
	@folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && cd "$$folder" && \
	for file in src/fortran/mpi.F90 src/fortran/mfut.F90 $(tests_fortran_suite_SOURCES) \
		$(examples_halo_fortran_SOURCES) tests/fortran/project/unpack.F90; do \
		$(FC) -c -O1 $(FORTRAN_LINT_FLAGS) $(AM_FCFLAGS) '$(abs_srcdir)'/$$file || exit; \
	done
