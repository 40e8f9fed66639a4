RPC_SUITES = \
	tests/rpc/calls \
	tests/rpc/fences \
	tests/rpc/groups \
	tests/rpc/internals \
	tests/rpc/load \
	tests/rpc/posts \
	tests/rpc/references \
	tests/rpc/scale \
	tests/rpc/sharing \
	tests/rpc/threads \
	tests/rpc/transports

if WITH_RPC
SUITES += $(RPC_SUITES)
if HAVE_CHECK
check_LTLIBRARIES += tests/rpc/libfixtures.la
endif
endif
tests_rpc_libfixtures_la_SOURCES = \
	tests/rpc/fixtures.c tests/rpc/fixtures.h tests/rpc/mailboxes.c tests/rpc/mailboxes.h
tests_rpc_libfixtures_la_LDFLAGS =

RPC_SUITE_LIBS = tests/rpc/libfixtures.la $(CORE_SUITE_LIBS) libmfut-rpc.la $(MFUT_LIBS)
tests_rpc_calls_LDADD = $(RPC_SUITE_LIBS)
tests_rpc_fences_LDADD = $(RPC_SUITE_LIBS)
tests_rpc_groups_LDADD = $(RPC_SUITE_LIBS)
tests_rpc_load_LDADD = $(RPC_SUITE_LIBS)
tests_rpc_posts_LDADD = $(RPC_SUITE_LIBS)
tests_rpc_references_LDADD = $(RPC_SUITE_LIBS)
tests_rpc_scale_LDADD = $(RPC_SUITE_LIBS)
tests_rpc_sharing_LDADD = $(RPC_SUITE_LIBS)
tests_rpc_threads_LDADD = $(RPC_SUITE_LIBS)
tests_rpc_transports_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/src
tests_rpc_transports_LDADD = $(RPC_SUITE_LIBS)

tests_rpc_internals_SOURCES = tests/rpc/internals.c tests/rpc/wire_version.c
tests_rpc_internals_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/src
tests_rpc_internals_LDADD = \
	tests/rpc/libfixtures.la $(CORE_SUITE_LIBS) librpc-internal.la $(MFUT_LIBS)
