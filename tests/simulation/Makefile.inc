if WITH_RPC
SUITES += \
	tests/simulation/allocation_failure \
	tests/simulation/credits \
	tests/simulation/faults \
	tests/simulation/malformed \
	tests/simulation/orders \
	tests/simulation/posts \
	tests/simulation/random_programs \
	tests/simulation/without_bound \
	tests/simulation/without_hold

if HAVE_CHECK
check_LTLIBRARIES += tests/simulation/libsimulation.la
endif
endif
tests_simulation_libsimulation_la_SOURCES = \
	tests/simulation/chance.c \
	tests/simulation/chance.h \
	tests/simulation/explore.c \
	tests/simulation/flood.c \
	tests/simulation/flood.h \
	tests/simulation/model.c \
	tests/simulation/model.h \
	tests/simulation/network.c \
	tests/simulation/network.h \
	tests/simulation/phases.c \
	tests/simulation/phases.h \
	tests/simulation/pools.c \
	tests/simulation/program.c \
	tests/simulation/ranks.c \
	tests/simulation/scene.c \
	tests/simulation/simulation.h \
	tests/simulation/traffic.c \
	tests/simulation/watch.c
tests_simulation_libsimulation_la_CPPFLAGS = $(SIMULATION_CPPFLAGS)
tests_simulation_libsimulation_la_LDFLAGS =

SIMULATION_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/src
# src/rpc is linked statically, and gets the simulation's coarse clock, pools and waits.
SIMULATION_WRAPS = -Wl,--wrap=clock_gettime,--wrap=mfut_submit,--wrap=mfi_pool_is_free \
	-Wl,--wrap=mfi_pool_retain,--wrap=mfi_pool_release,--wrap=mfut_wait,--wrap=mfi_progress_pass
SIMULATION_LINK_FLAGS = $(AM_LDFLAGS) $(SIMULATION_WRAPS) -Wl,--undefined=__wrap_mfut_submit
SIMULATION_LIBS = tests/simulation/libsimulation.la librpc-internal.la $(SUITE_LIBS)
tests_simulation_credits_CPPFLAGS = $(SIMULATION_CPPFLAGS)
tests_simulation_credits_LDADD = $(SIMULATION_LIBS) $(MFUT_LIBS)
tests_simulation_credits_LDFLAGS = $(SIMULATION_LINK_FLAGS)
tests_simulation_faults_CPPFLAGS = $(SIMULATION_CPPFLAGS)
tests_simulation_faults_LDADD = $(SIMULATION_LIBS) $(MFUT_LIBS)
tests_simulation_faults_LDFLAGS = $(SIMULATION_LINK_FLAGS)
tests_simulation_malformed_SOURCES = \
	tests/simulation/format.c tests/simulation/format.h tests/simulation/malformed.c
tests_simulation_malformed_CPPFLAGS = $(SIMULATION_CPPFLAGS)
tests_simulation_malformed_LDADD = $(SIMULATION_LIBS) $(MFUT_LIBS)
tests_simulation_malformed_LDFLAGS = $(SIMULATION_LINK_FLAGS)
tests_simulation_orders_CPPFLAGS = $(SIMULATION_CPPFLAGS)
tests_simulation_orders_LDADD = $(SIMULATION_LIBS) $(MFUT_LIBS)
tests_simulation_orders_LDFLAGS = $(SIMULATION_LINK_FLAGS)
tests_simulation_posts_CPPFLAGS = $(SIMULATION_CPPFLAGS)
tests_simulation_posts_LDADD = $(SIMULATION_LIBS) $(MFUT_LIBS)
tests_simulation_posts_LDFLAGS = $(SIMULATION_LINK_FLAGS)
tests_simulation_random_programs_CPPFLAGS = $(SIMULATION_CPPFLAGS)
tests_simulation_random_programs_LDADD = $(SIMULATION_LIBS) $(MFUT_LIBS)
tests_simulation_random_programs_LDFLAGS = $(SIMULATION_LINK_FLAGS)

tests_simulation_allocation_failure_SOURCES = \
	tests/simulation/allocation_failure.c $(librpc_internal_la_SOURCES)
tests_simulation_allocation_failure_CPPFLAGS = $(SIMULATION_CPPFLAGS) -DMFUT_FAULT_INJECTION
tests_simulation_allocation_failure_LDADD = $(SIMULATION_LIBS) libmfut-faulty.la
tests_simulation_allocation_failure_LDFLAGS = $(SIMULATION_LINK_FLAGS) \
	-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup,--wrap=asprintf

# The linker takes this protocol, in which a handle is not held for its child, before the library's.
tests_simulation_without_hold_SOURCES = tests/simulation/without_hold.c
nodist_tests_simulation_without_hold_SOURCES = tests/simulation/protocol_without_hold.c
tests_simulation_without_hold_CPPFLAGS = $(SIMULATION_CPPFLAGS)
tests_simulation_without_hold_LDADD = $(SIMULATION_LIBS) $(MFUT_LIBS)
tests_simulation_without_hold_LDFLAGS = $(SIMULATION_LINK_FLAGS)
CLEANFILES += tests/simulation/protocol_without_hold.c

tests/simulation/protocol_without_hold.c: src/rpc/protocol.c
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	sed 's/hold_for_child(rref, fork.id);/(void)hold_for_child;/' $(srcdir)/src/rpc/protocol.c >$@

# Likewise an admission whose bound, or whose escape, can be switched off, and a termination
# whose confirming wave can.
tests_simulation_without_bound_SOURCES = tests/simulation/without_bound.c
nodist_tests_simulation_without_bound_SOURCES = \
	tests/simulation/admission_with_switches.c tests/simulation/termination_with_switch.c
tests_simulation_without_bound_CPPFLAGS = $(SIMULATION_CPPFLAGS)
tests_simulation_without_bound_LDADD = $(SIMULATION_LIBS) $(MFUT_LIBS)
tests_simulation_without_bound_LDFLAGS = $(SIMULATION_LINK_FLAGS)
CLEANFILES += tests/simulation/admission_with_switches.c tests/simulation/termination_with_switch.c

tests/simulation/admission_with_switches.c: src/rpc/channel/admission.c
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	sed -e 's/^static bool fits(/extern bool has_no_bound, has_no_escape; &/' \
		-e 's/if (fits(/if (has_no_bound || fits(/' \
		-e 's/if (may_escape(/if (!has_no_escape \&\& may_escape(/' \
		$(srcdir)/src/rpc/channel/admission.c >$@

tests/simulation/termination_with_switch.c: src/rpc/termination.c
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	sed -e 's/^static bool is_fencing(/extern bool has_no_confirming_wave; &/' \
		-e 's/was_confirming && is_unchanged/((&) || (has_no_confirming_wave \&\& is_fencing(rpc)))/' \
		$(srcdir)/src/rpc/termination.c >$@

# The fuzzer needs clang, whatever CC is, and a libmfut that was built without sanitizers.
FUZZ_CC = clang
FUZZ_SECONDS = 600
FUZZ_FILES = \
	$(srcdir)/tests/simulation/chance.c \
	$(srcdir)/tests/simulation/fuzz.c \
	$(srcdir)/tests/simulation/network.c \
	$(srcdir)/tests/simulation/pools.c \
	$(srcdir)/tests/simulation/ranks.c
EXTRA_DIST += tests/simulation/fuzz.c
CLEANFILES += tests/simulation/fuzzer

tests/simulation/fuzzer: $(FUZZ_FILES) $(librpc_internal_la_SOURCES) libmfut.la
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	$(FUZZ_CC) -std=c11 -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
		$(DEFS) -I. $(LIBRARY_CPPFLAGS) $(FUZZ_FILES) $(SIMULATION_WRAPS) -o $@ \
		`for file in $(librpc_internal_la_SOURCES); do echo $(srcdir)/$$file; done | grep 'c$$'` \
		-L.libs -Wl,-rpath,$(abs_builddir)/.libs -lmfut $(MPI_LIBS)

# MPI starts without a launcher, and is kept from the allocator and the signals as in `launch`.
.PHONY: fuzz
fuzz: tests/simulation/fuzzer
	UCX_TLS=self,sm UCX_MEM_EVENTS=no UCX_ERROR_SIGNALS= HWLOC_PLUGINS_PATH=/dev/null \
	`setarch -R true 2>/dev/null && echo setarch -R` tests/simulation/fuzzer \
		-max_total_time=$(FUZZ_SECONDS) -max_len=16384 -timeout=60 \
		-artifact_prefix=tests/simulation/
