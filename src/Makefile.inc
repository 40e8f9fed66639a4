lib_LTLIBRARIES += libmfut.la

libmfut_la_SOURCES = \
	src/base/alloc.h \
	src/base/clock.h \
	src/base/compiler.h \
	src/base/errhandler.c \
	src/base/errhandler.h \
	src/base/error.c \
	src/base/error.h \
	src/base/eventcount.c \
	src/base/eventcount.h \
	src/base/list.h \
	src/base/lock.c \
	src/base/lock.h \
	src/base/mpi_kind.c \
	src/base/mpi_kind.h \
	src/base/notice.c \
	src/base/notice.h \
	src/base/options.c \
	src/base/options.h \
	src/base/slab.c \
	src/base/slab.h \
	src/base/tally.c \
	src/base/tally.h \
	src/base/thread.c \
	src/base/thread.h \
	src/base/thread_exit.c \
	src/base/thread_exit.h \
	src/base/unwind.c \
	src/base/unwind.h \
	src/compose/callback.c \
	src/compose/callback.h \
	src/compose/collect.c \
	src/compose/collect.h \
	src/compose/pending_work.c \
	src/compose/pending_work.h \
	src/compose/shield.c \
	src/compose/then.c \
	src/compose/then.h \
	src/diagnostics/arrivals.c \
	src/diagnostics/arrivals.h \
	src/diagnostics/calls.c \
	src/diagnostics/calls.h \
	src/diagnostics/debug_info.c \
	src/diagnostics/debug_info.h \
	src/diagnostics/describe.c \
	src/diagnostics/describe.h \
	src/diagnostics/diagnostics.c \
	src/diagnostics/diagnostics.h \
	src/diagnostics/dump.c \
	src/diagnostics/dump.h \
	src/diagnostics/json.c \
	src/diagnostics/json.h \
	src/diagnostics/snapshot.c \
	src/diagnostics/snapshot.h \
	src/diagnostics/state.c \
	src/diagnostics/state.h \
	src/diagnostics/state_file.c \
	src/diagnostics/state_file.h \
	src/diagnostics/timeline.c \
	src/diagnostics/timeline.h \
	src/diagnostics/trace.c \
	src/diagnostics/trace.h \
	src/diagnostics/unseen.c \
	src/diagnostics/unseen.h \
	src/diagnostics/watchdog.c \
	src/diagnostics/watchdog.h \
	src/exec/pool.c \
	src/exec/pool.h \
	src/exec/task.c \
	src/exec/throttle.c \
	src/exec/throttle.h \
	src/exec/throttle_wait.c \
	src/exec/throttle_wait.h \
	src/future/cancel.c \
	src/future/cancel.h \
	src/future/cell.c \
	src/future/closing.c \
	src/future/closing.h \
	src/future/dispatch.c \
	src/future/dispatch.h \
	src/future/error_object.c \
	src/future/future.c \
	src/future/future.h \
	src/future/link.c \
	src/future/link.h \
	src/future/observer.c \
	src/future/observer.h \
	src/future/outcome.c \
	src/future/outcome.h \
	src/future/read.c \
	src/future/read.h \
	src/future/result.c \
	src/future/result.h \
	src/future/runtime.c \
	src/future/runtime.h \
	src/future/set.c \
	src/future/set.h \
	src/future/walk.c \
	src/future/walk.h \
	src/grequest/drive.c \
	src/grequest/drive.h \
	src/grequest/raise.c \
	src/grequest/raise.h \
	src/grequest/request.c \
	src/grequest/request.h \
	src/grequest/start.c \
	src/grequest/start.h \
	src/grequest/status.h \
	src/intercept/bind.c \
	src/intercept/bind.h \
	src/intercept/blocking.c \
	src/intercept/calls.h \
	src/intercept/collective.c \
	src/intercept/collective_barrier.c \
	src/intercept/collective_barrier.h \
	src/intercept/collective_calls.h \
	src/intercept/collective_enable.c \
	src/intercept/collective_mark.c \
	src/intercept/collective_mark.h \
	src/intercept/completion.c \
	src/intercept/elf.c \
	src/intercept/elf.h \
	src/intercept/errhandler.c \
	src/intercept/file.c \
	src/intercept/file_calls.h \
	src/intercept/file_eager.c \
	src/intercept/file_eager.h \
	src/intercept/file_queue.c \
	src/intercept/file_queue.h \
	src/intercept/finalize.c \
	src/intercept/start.c \
	src/intercept/start_calls.h \
	src/intercept/watched.c \
	src/intercept/wrap.h \
	src/mpi/bytes.c \
	src/mpi/bytes.h \
	src/mpi/comm_info.c \
	src/mpi/comm_info.h \
	src/mpi/comm_ref.c \
	src/mpi/comm_ref.h \
	src/mpi/completion.c \
	src/mpi/completion.h \
	src/mpi/duplicating.c \
	src/mpi/duplicating.h \
	src/mpi/envelope.c \
	src/mpi/envelope.h \
	src/mpi/handlers.c \
	src/mpi/handlers.h \
	src/mpi/operation.c \
	src/mpi/operation.h \
	src/mpi/probe.c \
	src/mpi/probe.h \
	src/mpi/quirks.c \
	src/mpi/quirks.h \
	src/mpi/request_info.c \
	src/mpi/request_info.h \
	src/mpi/status_layout.c \
	src/mpi/status_layout.h \
	src/patterns/exchange.c \
	src/patterns/outcome_message.c \
	src/patterns/partition.c \
	src/patterns/pattern.c \
	src/patterns/pattern.h \
	src/patterns/private_comm.c \
	src/patterns/private_comm.h \
	src/patterns/reader.c \
	src/patterns/reader.h \
	src/patterns/recv_each.c \
	src/patterns/request_set.c \
	src/progress/blocked.c \
	src/progress/blocked.h \
	src/progress/deadline.c \
	src/progress/idle.c \
	src/progress/idle.h \
	src/progress/nap.h \
	src/progress/poll.c \
	src/progress/poll.h \
	src/progress/pollable.c \
	src/progress/pollable.h \
	src/progress/progress.c \
	src/progress/progress.h \
	src/progress/source.c \
	src/progress/source.h \
	src/progress/thread.c \
	src/progress/thread.h \
	src/progress/timer.c \
	src/progress/timer.h \
	src/progress/wait.c \
	src/progress/wait.h \
	src/runtime/drain.c \
	src/runtime/drain.h \
	src/runtime/init.c \
	src/runtime/settings.c \
	src/runtime/settings.h \
	src/runtime/version.c
libmfut_la_CPPFLAGS = $(LIBRARY_CPPFLAGS)
libmfut_la_CFLAGS = $(LIBRARY_CFLAGS)
libmfut_la_LIBADD = $(MPI_LIBS)
# MPI and exiting threads call into the library, so it must outlast a dlclose. -Bsymbolic spares
# its own calls the indirection that exporting them would cost.
libmfut_la_LDFLAGS = -version-info 1:0:0 -no-undefined -Wl,-z,nodelete -Wl,-Bsymbolic \
	-Wl,--version-script=src/mfut.map
EXTRA_libmfut_la_DEPENDENCIES = src/mfut.map

# A build in which a test decides whether each allocation fails.
check_LTLIBRARIES += libmfut-faulty.la
libmfut_faulty_la_SOURCES = $(libmfut_la_SOURCES)
libmfut_faulty_la_CPPFLAGS = $(LIBRARY_CPPFLAGS) -DMFUT_FAULT_INJECTION
libmfut_faulty_la_CFLAGS = $(AM_CFLAGS)
libmfut_faulty_la_LIBADD = $(MPI_LIBS)
libmfut_faulty_la_LDFLAGS = -static

if WITH_PMPI
lib_LTLIBRARIES += libmfut-pmpi.la
pkgconfig_DATA += mfut-pmpi.pc
endif
libmfut_pmpi_la_SOURCES = src/pmpi/forward.c
libmfut_pmpi_la_CPPFLAGS = $(LIBRARY_CPPFLAGS)
libmfut_pmpi_la_CFLAGS = $(LIBRARY_CFLAGS)
libmfut_pmpi_la_LIBADD = libmfut.la $(MPI_LIBS)
libmfut_pmpi_la_LDFLAGS = -version-info 1:0:0 -no-undefined \
	-Wl,--version-script=$(srcdir)/src/mfut-pmpi.map
EXTRA_libmfut_pmpi_la_DEPENDENCIES = src/mfut-pmpi.map
EXTRA_DIST += src/mfut-pmpi.map

# Tests link the first of these, to reach the transport interface.
if WITH_RPC
noinst_LTLIBRARIES += librpc-internal.la
lib_LTLIBRARIES += libmfut-rpc.la
pkginclude_HEADERS += include/mfut/rpc.h
pkgconfig_DATA += mfut-rpc.pc
endif
librpc_internal_la_SOURCES = \
	src/rpc/answer.c \
	src/rpc/answer.h \
	src/rpc/call.c \
	src/rpc/call.h \
	src/rpc/caller.c \
	src/rpc/collective.c \
	src/rpc/collective.h \
	src/rpc/endpoint.c \
	src/rpc/endpoint.h \
	src/rpc/fence.c \
	src/rpc/fence.h \
	src/rpc/function.c \
	src/rpc/function.h \
	src/rpc/group.c \
	src/rpc/incoming.c \
	src/rpc/incoming.h \
	src/rpc/lifecycle.c \
	src/rpc/lifecycle.h \
	src/rpc/mailbox.c \
	src/rpc/mailbox.h \
	src/rpc/mailbox_check.c \
	src/rpc/mailbox_check.h \
	src/rpc/payload.c \
	src/rpc/payload.h \
	src/rpc/post.c \
	src/rpc/post_slot.h \
	src/rpc/posting.c \
	src/rpc/posting.h \
	src/rpc/protocol.c \
	src/rpc/protocol.h \
	src/rpc/receive.c \
	src/rpc/receive.h \
	src/rpc/roster.c \
	src/rpc/roster.h \
	src/rpc/rref.c \
	src/rpc/rref.h \
	src/rpc/serve.c \
	src/rpc/serve.h \
	src/rpc/table.c \
	src/rpc/table.h \
	src/rpc/termination.c \
	src/rpc/termination.h \
	src/rpc/wire.c \
	src/rpc/wire.h \
	src/rpc/channel/admission.c \
	src/rpc/channel/admission.h \
	src/rpc/channel/channel.c \
	src/rpc/channel/channel.h \
	src/rpc/channel/inbox.c \
	src/rpc/channel/inbox.h \
	src/rpc/channel/outbox.c \
	src/rpc/channel/outbox.h \
	src/rpc/channel/target.c \
	src/rpc/channel/target.h \
	src/rpc/transport/mpi_bulk.c \
	src/rpc/transport/mpi_bulk.h \
	src/rpc/transport/mpi_handles.c \
	src/rpc/transport/mpi_handles.h \
	src/rpc/transport/mpi_network.c \
	src/rpc/transport/mpi_network.h \
	src/rpc/transport/mpi_transport.c \
	src/rpc/transport/mpi_transport.h \
	src/rpc/transport/node_rings.c \
	src/rpc/transport/node_rings.h \
	src/rpc/transport/ring.h \
	src/rpc/transport/ring_transport.c \
	src/rpc/transport/ring_transport.h \
	src/rpc/transport/transport.h
librpc_internal_la_CPPFLAGS = $(LIBRARY_CPPFLAGS)
librpc_internal_la_CFLAGS = $(LIBRARY_CFLAGS)
librpc_internal_la_LDFLAGS =
libmfut_rpc_la_SOURCES =
libmfut_rpc_la_LIBADD = librpc-internal.la libmfut.la $(MPI_LIBS)
libmfut_rpc_la_LDFLAGS = -version-info 1:0:0 -no-undefined -Wl,-z,nodelete \
	-Wl,--version-script=$(srcdir)/src/mfut-rpc.map
EXTRA_libmfut_rpc_la_DEPENDENCIES = src/mfut-rpc.map
EXTRA_DIST += src/mfut-rpc.map
