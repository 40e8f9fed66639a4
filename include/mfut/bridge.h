/* Futures as MPI requests, and MPI operations as futures. Include <mfut.h>.
 *
 * The functions here that start work count as MPI calls. Under MPI_THREAD_SINGLE and
 * MPI_THREAD_FUNNELED they give MFUT_ERR_THREAD on any thread but MPI's main one.
 *
 * An operation that MPI fails or refuses meets the error handler that the blocking call would; for
 * a request of the program's, that call is MPI_Wait. Where the handler returns, the result is
 * MFUT_ERR_MPI: from the call, if it fails at once, and otherwise from the operation's own future.
 * docs/mpi.md has the exceptions on MPICH. A communicator may be freed while operations on it are
 * pending.
 *
 * Once an operation's future has ended, it no longer touches the application's buffers. */
#ifndef MFUT_BRIDGE_H
#define MFUT_BRIDGE_H

#include <mfut/future.h>
#include <mfut/mpi_family.h>
#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

/* MPICH aborts just past 262,000 live requests, so the library stops short of that. It holds at
 * most MFUT_MAX_REQUESTS of mfut_request's, and MFUT_MAX_MPI_REQUESTS of those and of pending MPI
 * operations together. One more is MFUT_ERR_LIMIT, except for mfut_from_request: its request
 * exists already, so it counts but is never refused. An operation that mfut makes persistent, for
 * the sake of its error handler, counts twice. */
#define MFUT_MAX_REQUESTS 120000
#define MFUT_MAX_MPI_REQUESTS 240000

enum { MFUT_REQUEST_QUIET = 1 };

/** Make an MPI request that completes when a future has ended.
 *
 * Each call gives a new generalized request, fit for any array beside ordinary requests. While it
 * is pending, MPI_Wait, MPI_Test and their all, any and some forms drive every future when given
 * it. It completes after the callbacks attached before it have run; at once, if they have, or
 * inside one of them.
 *
 * Its status is that of mfut_mpi_status. MPI_Cancel on it is mfut_cancel, by the next progress; a
 * cancelled future is no MPI error, and sets MPI_Test_cancelled. MPI_Request_free only drops the
 * request. Any other failure fails the request, so MPI's error handler applies; if that is fatal,
 * the future's message first goes to stderr. With MFUT_REQUEST_QUIET the request always succeeds,
 * and the program reads the outcome from the future.
 *
 * Errors: MFUT_ERR_LIMIT past MFUT_MAX_REQUESTS; MFUT_ERR_STATE if nothing could drive the request.
 * On failure *request is MPI_REQUEST_NULL, which a wait would take for success. So unless the
 * request was to be quiet, the failure also meets MPI's error handler, as a failed request does. On
 * a thread that may not call MPI, that happens at the next progress. */
MFUT_API int mfut_request(mfut_future *f, unsigned flags, MPI_Request *request);

/** Turn the handle of a future into an MPI request.
 *
 * This is mfut_request with no flags, mfut_release and *f = NULL. If the call fails, *f is
 * unchanged. */
MFUT_API int mfut_into_request(mfut_future **f, MPI_Request *request);

/** Give the MPI status of an ended future.
 *
 * The future of an MPI operation, or one linked to it, has that operation's source, tag and count.
 * Any other has MPI_UNDEFINED for source and tag, and its value's size in MPI_BYTEs. For a failed
 * future the call succeeds too, and MPI_ERROR holds MPI's code if MPI failed, or MPI_ERR_OTHER. A
 * cancelled one has MPI_SUCCESS there, and sets MPI_Test_cancelled.
 *
 * Errors: MFUT_ERR_PENDING if f has not ended. */
MFUT_API int mfut_mpi_status(const mfut_future *f, MPI_Status *status);

/* The operation is a receive, so MPI_Cancel is allowed on it. A request does not tell its kind,
 * and cancelling a collective aborts the job. */
enum { MFUT_CANCELLABLE = 1 };

/** Take over an MPI request, and get its future.
 *
 * Any nonblocking operation will do: point-to-point, collective, file or one-sided. *request
 * becomes MPI_REQUEST_NULL; if the call fails, it is still the caller's. A null request gives a
 * future that succeeds with an empty status. A persistent request is freed when its round ends. */
MFUT_API int mfut_from_request(MPI_Request *request, unsigned flags, mfut_future **f);

/** Start one round of a persistent request, and get the future of that round.
 *
 * As with MPI_Start, *request may get a new handle, which it has when this call returns. The
 * request stays the caller's, who may start it again or free it once the future has ended.
 *
 * Errors: MFUT_ERR_ARG for MPI_REQUEST_NULL; MFUT_ERR_LIMIT; MFUT_ERR_MPI. */
MFUT_API int mfut_start(MPI_Request *request, unsigned flags, mfut_future **f);

/** Start a send, as MPI_Isend does, and get its future.
 *
 * A send cannot be cancelled.
 *
 * Errors: MFUT_ERR_LIMIT; MFUT_ERR_MPI. */
MFUT_API int mfut_isend(const void *buf, int count, MPI_Datatype type, int dest, int tag,
                        MPI_Comm comm, mfut_future **f);

/** Post a receive, as MPI_Irecv does, and get its future.
 *
 * It can be cancelled until it has matched a message. mfut_mpi_status tells what arrived.
 *
 * Errors: MFUT_ERR_LIMIT; MFUT_ERR_MPI. */
MFUT_API int mfut_irecv(void *buf, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
                        mfut_future **f);

/** Receive a message of any size, as the value of a future.
 *
 * It matches during progress: after posted receives, and in call order among other calls of this
 * function. It can be cancelled until it has matched. With no memory for the message, the future
 * fails with MFUT_ERR_NOMEM and the message stays in MPI.
 *
 * Errors: MFUT_ERR_MPI. */
MFUT_API int mfut_probe_recv(int source, int tag, MPI_Comm comm, mfut_future **f);

enum {
    MFUT_DRIVEN_BY_OWN_REQUESTS = 1,   /* MPI's wait and test calls, when given a request of ours */
    MFUT_DRIVEN_BY_POINT_TO_POINT = 2, /* all of those calls, and blocking point-to-point ones */
    MFUT_DRIVEN_BY_THREAD = 4,         /* a progress thread */
    MFUT_DRIVEN_BY_COLLECTIVES = 8     /* blocking collectives, on some communicator */
};

/** Tell what drives futures in this process, besides mfut's own waits.
 *
 * Returns a set of MFUT_DRIVEN_BY flags, or 0 if the library is not running. */
MFUT_API unsigned mfut_driven_by(void);

/** Make the blocking collectives on a communicator drive futures.
 *
 * This is collective, over both groups of an intercommunicator, and drives futures while it waits.
 * From then on each blocking collective on comm begins with a barrier that drives futures, as does
 * each call that makes a communicator, a window or a file from it. Results are MPI's own.
 * Communicators that are made from comm afterwards inherit this. It lasts until comm is freed, even
 * past mfut_finalize. A callback that starts collectives needs a communicator of its own.
 *
 * If it cannot hold on one rank, it fails on all with the same code, and changes nothing.
 *
 * Errors: MFUT_ERR_STATE if on some rank mfut is not running, or MPI calls do not reach it;
 * MFUT_ERR_NOMEM; MFUT_ERR_MPI. */
MFUT_API int mfut_drive_collectives(MPI_Comm comm);

#ifdef __cplusplus
}
#endif

#endif
