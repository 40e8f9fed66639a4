EXTRA_PROGRAMS += tests/bench/bench tests/bench/halo tests/bench/device tests/bench/own_queue
CLEANFILES += $(BENCH_BINARIES) tests/bench/std_future.so
EXTRA_DIST += tests/bench/binding.py tests/bench/machine.sh tests/bench/std_future.cpp

BENCH_BINARIES = tests/bench/bench$(EXEEXT) tests/bench/halo$(EXEEXT)
if WITH_OPENCL
BENCH_BINARIES += tests/bench/device$(EXEEXT) tests/bench/own_queue$(EXEEXT)
endif

BENCH_METHOD = tests/bench/bench.h tests/bench/method.c tests/bench/print.c
BENCH_MAIN_ROWS = \
	tests/bench/local.c \
	tests/bench/pingpong.c \
	tests/bench/resident.c \
	tests/bench/resident.h \
	tests/bench/rpc.c

tests_bench_bench_SOURCES = \
	$(BENCH_METHOD) \
	$(BENCH_MAIN_ROWS) \
	tests/bench/bench.c \
	tests/bench/bfs_twin.c \
	tests/bench/collectives.c \
	tests/bench/handoff.c \
	tests/bench/handoff.h \
	tests/bench/histogram_twin.c \
	tests/bench/lateness.c \
	tests/bench/packing.c \
	tests/bench/partner.c \
	tests/bench/partner.h \
	tests/bench/patterns.c \
	tests/bench/posts.c \
	tests/bench/progress.c \
	tests/bench/scaling.c \
	tests/bench/threads.c \
	tests/bench/twins.h \
	tests/bench/work.c \
	tests/bench/wrappers.c
tests_bench_bench_LDADD = libmfut-rpc.la $(MFUT_LIBS) -ldl

tests_bench_halo_SOURCES = \
	$(BENCH_METHOD) \
	tests/bench/halo.c \
	tests/bench/halo_solver.c \
	tests/bench/halo_solver.h
tests_bench_halo_LDADD = $(MFUT_LIBS) -lm

tests_bench_device_SOURCES = $(BENCH_METHOD) tests/bench/device.c
tests_bench_device_LDADD = libmfut-device.la $(MFUT_LIBS) $(OPENCL_LIBS)

tests_bench_own_queue_SOURCES = $(BENCH_METHOD) tests/bench/own_queue.c
tests_bench_own_queue_LDADD = libmfut-device.la $(MFUT_LIBS) $(OPENCL_LIBS)

EXTRA_PROGRAMS += tests/bench/instructions
EXTRA_DIST += tests/bench/instructions.sh
BENCH_BINARIES += tests/bench/instructions$(EXEEXT)
tests_bench_instructions_LDADD = $(MFUT_LIBS)

EXTRA_PROGRAMS += tests/bench/cxx
if WITH_CXX
BENCH_BINARIES += tests/bench/cxx$(EXEEXT)
endif
BENCH_CXX_CHAIN = tests/bench/cxx_chain.cpp tests/bench/cxx_chain.h
tests_bench_cxx_SOURCES = \
	$(BENCH_METHOD) \
	$(BENCH_CXX_CHAIN) \
	tests/bench/cxx.c \
	tests/bench/local.c \
	tests/bench/resident.c
tests_bench_cxx_CXXFLAGS = -std=c++17 $(BENCH_CXXFLAGS) $(AM_CXXFLAGS)
tests_bench_cxx_LDADD = $(MFUT_LIBS)

BENCH_CXXFLAGS = -O2 -DNDEBUG -pthread -Wall -Wextra

# Without a compiler there is no module, and its row says so.
tests/bench/std_future.so: tests/bench/std_future.cpp tests/bench/handoff.h
	@$(MKDIR_P) tests/bench
	$(AM_V_GEN)if $(CXX) --version >/dev/null 2>&1; then \
	    $(CXX) $(BENCH_CXXFLAGS) -shared -fPIC -o $@ $(srcdir)/tests/bench/std_future.cpp; \
	fi

# `make bench ROWS=chain` runs only the rows that have that text in their name.
ROWS =

DESCRIBE_MACHINE = $(srcdir)/tests/bench/machine.sh '$(CC)' '$(CFLAGS)'

.PHONY: bench bench-needs
bench-needs:
	@$(LIBTOOL) --features | grep -q 'enable shared' || \
	    { echo "The figures are for the shared library, which this build lacks." >&2; exit 1; }
if !WITH_RPC
	@echo "The benchmark makes remote calls: run configure again with --enable-rpc." >&2; exit 1
endif

# The launches that are not bound have threads that need a second core.
bench: bench-needs $(lib_LTLIBRARIES) $(BENCH_BINARIES) tests/bench/std_future.so
	@$(DESCRIBE_MACHINE)
	@tests/support/launch --bind 1 tests/bench/bench futures '$(ROWS)'
	@tests/support/launch --bind 2 tests/bench/bench messages '$(ROWS)'
	@tests/support/launch --bind 1 tests/bench/bench futures-multiple '$(ROWS)'
	@tests/support/launch --bind 2 tests/bench/bench messages-multiple '$(ROWS)'
	@tests/support/launch --bind 2 tests/bench/bench patterns '$(ROWS)'
	@tests/support/launch --bind 2 tests/bench/bench posts '$(ROWS)'
	@tests/support/launch --bind 2 tests/bench/halo twin '$(ROWS)'
	@tests/support/launch --bind 2 tests/bench/halo watchdog '$(ROWS)'
	@tests/support/launch --bind 1 tests/bench/bench local-scaling '$(ROWS)'
	@tests/support/launch --bind 2 tests/bench/bench remote-scaling '$(ROWS)'
	@tests/support/launch 1 tests/bench/bench threads '$(ROWS)'
	@tests/support/launch 1 tests/bench/bench funneled '$(ROWS)'
	@tests/support/launch --bind 2 tests/bench/bench throttle '$(ROWS)'
	@tests/support/launch --bind 2 tests/bench/bench lateness '$(ROWS)'
	@tests/support/launch --bind 2 tests/bench/bench collectives '$(ROWS)'
	@tests/support/launch --bind 2 tests/bench/bench wrappers '$(ROWS)'
	@tests/support/launch --bind 2 tests/bench/bench wrappers-multiple '$(ROWS)'
	@tests/support/launch --bind 2 tests/bench/bench progress '$(ROWS)'
if WITH_CXX
	@tests/support/launch --bind 1 tests/bench/cxx '$(ROWS)'
endif
if WITH_OPENCL
	@tests/support/launch 2 tests/bench/device '$(ROWS)'
	@tests/support/launch 2 tests/bench/own_queue '$(ROWS)'
endif
	@case 'instructions of a message' in *'$(ROWS)'*) $(srcdir)/tests/bench/instructions.sh ;; esac

# Needs a Python whose mpi4py is for this build's MPI.
.PHONY: bench-binding
bench-binding: bench-needs libmfut.la
	@tests/support/launch 1 $${PYTHON:-python3} $(srcdir)/tests/bench/binding.py .libs/libmfut.so

include tests/bench/peers/Makefile.inc
include tests/bench/report/Makefile.inc
