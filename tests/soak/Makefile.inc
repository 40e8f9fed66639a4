check_PROGRAMS += tests/soak/soak
TESTS += tests/soak/soak.test
EXTRA_DIST += tests/soak/soak.test

tests_soak_soak_SOURCES = \
	tests/soak/activities.c \
	tests/soak/census.c \
	tests/soak/choices.c \
	tests/soak/diagnostics.c \
	tests/soak/graphs.c \
	tests/soak/main.c \
	tests/soak/memory.c \
	tests/soak/messages.c \
	tests/soak/options.c \
	tests/soak/options.h \
	tests/soak/round.c \
	tests/soak/soak.h \
	tests/soak/stock.c \
	tests/soak/tasks.c \
	tests/soak/timers.c \
	tests/soak/verdict.c \
	tests/soak/words.c
tests_soak_soak_CPPFLAGS = $(PUBLIC_CPPFLAGS)
tests_soak_soak_LDADD =
if WITH_RPC
tests_soak_soak_SOURCES += tests/soak/remote_calls.c tests/soak/service.c tests/soak/service.h
tests_soak_soak_CPPFLAGS += -DSOAK_RPC
tests_soak_soak_LDADD += libmfut-rpc.la
endif
if WITH_DEVICE
tests_soak_soak_SOURCES += tests/soak/device_work.c
tests_soak_soak_CPPFLAGS += -DSOAK_DEVICE
tests_soak_soak_LDADD += libmfut-device.la
endif
tests_soak_soak_LDADD += $(MFUT_LIBS)

SOAK_SECONDS = 600
SOAK_RANKS = 4
SOAK_FLAGS =

# The blocks that glibc caches for each thread would count as in use.
.PHONY: soak
soak: $(lib_LTLIBRARIES) tests/soak/soak$(EXEEXT)
	GLIBC_TUNABLES=glibc.malloc.tcache_count=0 \
	LAUNCH_TIMEOUT=`$(AWK) 'BEGIN { print $(SOAK_SECONDS) + 120 }'` \
	    tests/support/launch $(SOAK_RANKS) tests/soak/soak $(SOAK_FLAGS) $(SOAK_SECONDS)
