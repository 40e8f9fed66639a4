EXTRA_PROGRAMS += tests/bench/bench
CLEANFILES += tests/bench/bench$(EXEEXT)

tests_bench_bench_SOURCES = \
	tests/bench/bench.c \
	tests/bench/bench.h \
	tests/bench/local.c \
	tests/bench/method.c \
	tests/bench/pingpong.c \
	tests/bench/progress.c \
	tests/bench/rpc.c \
	tests/bench/work.c
tests_bench_bench_LDADD = libmfut-rpc.la $(MFUT_LIBS)

if WITH_OPENCL
DEVICE_BENCH = tests/bench/device$(EXEEXT)
endif
EXTRA_PROGRAMS += tests/bench/device
CLEANFILES += $(DEVICE_BENCH)
tests_bench_device_SOURCES = tests/bench/bench.h tests/bench/device.c tests/bench/method.c
tests_bench_device_LDADD = libmfut-device.la $(MFUT_LIBS) $(OPENCL_LIBS)

# `make bench ROWS=chain` runs only the rows that have that text in their name.
ROWS =

.PHONY: bench
bench: tests/bench/bench$(EXEEXT) libmfut-pmpi.la $(DEVICE_BENCH)
	@$(LIBTOOL) --features | grep -q 'enable shared' || \
	    { echo "The figures are for the shared library, which this build lacks." >&2; exit 1; }
	@tests/support/launch --bind 1 tests/bench/bench 1 '$(ROWS)'
	@tests/support/launch --bind 2 tests/bench/bench 2 '$(ROWS)'
	@tests/support/launch 1 tests/bench/bench threads '$(ROWS)'
	@TEST_MODE=preload tests/support/launch --bind 2 tests/bench/bench wrappers '$(ROWS)'
	@tests/support/launch --bind 2 tests/bench/bench progress '$(ROWS)'
if WITH_OPENCL
	@tests/support/launch 2 tests/bench/device '$(ROWS)'
endif
