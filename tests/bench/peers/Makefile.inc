# `make bench-peers HPX_PREFIX=DIR TORCH_PREFIX=DIR` needs either or both; nothing else does.

EXTRA_DIST += \
	tests/bench/peers/hpx.cpp \
	tests/bench/peers/torch.cpp \
	tests/bench/peers/torch_rpc.py
CLEANFILES += \
	tests/bench/peers/hpx \
	tests/bench/peers/libcompare.la \
	tests/bench/peers/prefixes.txt \
	tests/bench/peers/torch

# The benchmark as a library, which a peer's program calls. Without -rpath it would not be shared,
# and without flags of its own its objects would clash with those of tests/bench/bench.
EXTRA_LTLIBRARIES = tests/bench/peers/libcompare.la
tests_bench_peers_libcompare_la_SOURCES = \
	$(BENCH_METHOD) \
	$(BENCH_MAIN_ROWS) \
	$(BENCH_CXX_CHAIN) \
	tests/bench/peers/compare.c \
	tests/bench/peers/peer.h
tests_bench_peers_libcompare_la_CFLAGS = $(AM_CFLAGS) -fno-semantic-interposition
tests_bench_peers_libcompare_la_CXXFLAGS = $(tests_bench_cxx_CXXFLAGS) -fno-semantic-interposition
tests_bench_peers_libcompare_la_LDFLAGS = \
	-shared -avoid-version -rpath $(abs_builddir)/tests/bench/peers $(KEEP_LIBS_LDFLAGS)
tests_bench_peers_libcompare_la_LIBADD = libmfut-rpc.la $(MFUT_LIBS) -ldl

COMPARE_DIR = $(abs_builddir)/tests/bench/peers/.libs
PEER_INPUTS = tests/bench/peers/peer.h tests/bench/peers/prefixes.txt

# Links a peer from $prefix. Both peers allocate each future, so both get tcmalloc if either has it.
TCMALLOC = $$(for lib in "$$prefix/lib" '$(HPX_PREFIX)/lib' '$(TORCH_PREFIX)/lib'; do \
	    test -f "$$lib/libtcmalloc_minimal.so" || continue; \
	    echo "$$lib/libtcmalloc_minimal.so -Wl,-rpath,$$lib"; break; \
	done)
PEER_FLAGS = $(BENCH_CXXFLAGS) -O3 -isystem "$$prefix/include" \
	-L$(COMPARE_DIR) -Wl,-rpath,$(COMPARE_DIR) -lcompare -Wl,--allow-shlib-undefined \
	-L"$$prefix/lib" -Wl,-rpath,"$$prefix/lib" $(TCMALLOC)

# It changes only when a prefix does.
tests/bench/peers/prefixes.txt: tests/bench/peers/libcompare.la always-check-prefixes
	@echo '$(HPX_PREFIX) $(TORCH_PREFIX)' | cmp -s - $@ || echo '$(HPX_PREFIX) $(TORCH_PREFIX)' >$@

tests/bench/peers/hpx: tests/bench/peers/hpx.cpp $(PEER_INPUTS)
	$(AM_V_GEN)prefix='$(HPX_PREFIX)'; \
	$(CXX) -std=c++17 -o $@ $(srcdir)/$@.cpp $(PEER_FLAGS) -lhpx_core

tests/bench/peers/torch: tests/bench/peers/torch.cpp $(PEER_INPUTS)
	$(AM_V_GEN)prefix='$(TORCH_PREFIX)'; \
	$(CXX) -std=c++20 -o $@ $(srcdir)/$@.cpp $(PEER_FLAGS) -ltorch_cpu -lc10 \
	    -isystem "$$prefix/include/torch/csrc/api/include"

.PHONY: always-check-prefixes bench-peers
bench-peers: bench-needs
	@$(DESCRIBE_MACHINE)
	@if [ -z '$(HPX_PREFIX)' ]; then \
	    echo "HPX is skipped: set HPX_PREFIX to where it is installed."; \
	else \
	    $(MAKE) $(AM_MAKEFLAGS) -s tests/bench/peers/hpx && \
	    tests/support/launch --bind 1 tests/bench/peers/hpx '$(ROWS)'; \
	fi
	@if [ -z '$(TORCH_PREFIX)' ]; then \
	    echo "PyTorch is skipped: set TORCH_PREFIX to where it is installed."; \
	else \
	    $(MAKE) $(AM_MAKEFLAGS) -s tests/bench/peers/torch && \
	    tests/support/launch --bind 1 tests/bench/peers/torch '$(ROWS)' && \
	    folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && \
	    tests/support/launch --bind 2 '$(TORCH_PREFIX)/bin/python' \
	        $(srcdir)/tests/bench/peers/torch_rpc.py $(COMPARE_DIR)/libcompare.so \
	        "$$folder" '$(ROWS)'; \
	fi
