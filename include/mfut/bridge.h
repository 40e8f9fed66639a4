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
 * the sake of its error handler, counts twice. mfut_send_future counts from its call, and an
 * exchange counts for each message that it sends, up to 256, and for two more. */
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

/** Start a synchronous send, as MPI_Issend does, and get its future.
 *
 * It ends only once a receive has matched the message, and cannot be cancelled.
 *
 * Errors: MFUT_ERR_LIMIT; MFUT_ERR_MPI. */
MFUT_API int mfut_issend(const void *buf, int count, MPI_Datatype type, int dest, int tag,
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

/* Runs as a callback for a request of a set that has succeeded, with its place in the array. */
typedef int mfut_each_fn(int index, const MPI_Status *status, void *arg);

/** Take over an array of MPI requests, and get one future for them all.
 *
 * each, which may be NULL, runs for every request as it succeeds, and for one at a time. Null
 * requests are skipped. The future ends when all requests have, with the first failure of a request
 * or of each; the others still get their call of each. A failure meets the handler that
 * MPI_Waitsome would.
 *
 * The requests become MPI_REQUEST_NULL; if the call fails, they are still the caller's. With
 * MFUT_CANCELLABLE, which is for a set of receives only, a cancel goes to every pending request,
 * and the future is cancelled if one of them was. Otherwise a cancel, a deadline and finalizing
 * wait for all. */
MFUT_API int mfut_from_requests(int count, MPI_Request requests[], unsigned flags,
                                mfut_each_fn *each, void *arg, mfut_future **all);

/** Start a round of persistent requests, in order, and get one future for them all.
 *
 * It is as mfut_from_requests, except that the requests stay the caller's, as for mfut_start. A
 * steady round allocates nothing. If MPI refuses one after others have started, no later one is
 * started, and the future fails once those have ended.
 *
 * Errors: MFUT_ERR_LIMIT; MFUT_ERR_MPI. */
MFUT_API int mfut_startall(int count, MPI_Request requests[], unsigned flags, mfut_each_fn *each,
                           void *arg, mfut_future **all);

/** Get the future of one partition of a partitioned receive.
 *
 * round is the future that mfut_start gave for the request. The partition's future ends once that
 * has arrived, or as the round does. A cancel, a deadline and finalizing end it alone, at once: the
 * round then still uses its buffer. The request must have that partition; Open MPI does not check.
 *
 * Errors: MFUT_ERR_ARG for another future; MFUT_ERR_STATE if this MPI has no MPI_Parrived. */
MFUT_API int mfut_parrived(mfut_future *round, int partition, mfut_future **f);

/* Runs as a callback for a message. The data is aligned for any type, and is valid until it
 * returns. */
typedef int mfut_message_fn(const void *data, size_t size, int source, void *arg);

/** Hand a function every message that matches, of any size.
 *
 * It gets them one at a time, in the order of matching, after posted receives have had theirs. A
 * code other than 0 from fn ends the future with that code; a cancel, a deadline and finalizing end
 * it as cancelled. A message that has been matched by then is still given to fn, and later ones
 * stay in MPI. With MPI_PROC_NULL the future succeeds.
 *
 * Errors: MFUT_ERR_MPI. */
MFUT_API int mfut_recv_each(int source, int tag, MPI_Comm comm, mfut_message_fn *fn, void *arg,
                            mfut_future **f);

typedef struct {
    int rank;
    const void *data;
    size_t size;
} mfut_outgoing;

/* The most exchanges that may be pending on one communicator. */
#define MFUT_MAX_EXCHANGES 4096

/** Exchange messages among ranks that do not know who will send to them. Collective, but it does
 * not block.
 *
 * The list is copied, and its data is lent until the future ends. That is when fn has been given
 * all of this rank's messages, one at a time and each sender's in order, and all of its own have
 * been taken. Messages may be empty, for the caller, several for one rank, or over 2 GiB. They
 * never meet those of the program or of another exchange.
 *
 * The first call on a communicator duplicates it with MPI_Comm_idup. On Open MPI, the program's
 * next collective or constructor there waits until every rank has started that exchange.
 *
 * If fn fails, it still gets the other messages, and this rank's future then has the first failure.
 * fn must not wait for a later exchange on the communicator, which ends only after fn has returned.
 * A cancel, a deadline and finalizing wait for the exchange, as for any collective. A call that is
 * refused has not taken part, and can be made again.
 *
 * Errors: MFUT_ERR_ARG for a rank out of range or an inter-communicator; MFUT_ERR_LIMIT;
 * MFUT_ERR_MPI. */
MFUT_API int mfut_exchange(const mfut_outgoing messages[], size_t count, MPI_Comm comm,
                           mfut_message_fn *fn, void *arg, mfut_future **f);

/** Send a future's outcome, once it has one, to mfut_recv_future.
 *
 * That is a copy of its bytes, or its code and message. Sends with one destination, tag and
 * communicator leave in the order of these calls, so each waits for the values of the earlier ones.
 *
 * sent succeeds when the outcome has been sent, also if that is a failure, which then is the
 * receiver's to look at. A value that is an object fails both ends with MFUT_ERR_TYPE. A cancel of
 * sent, or a deadline on it, goes to value, and whatever comes of that is sent; so is what
 * finalizing makes of it.
 *
 * Errors: MFUT_ERR_LIMIT; MFUT_ERR_MPI. */
MFUT_API int mfut_send_future(mfut_future *value, int dest, int tag, MPI_Comm comm,
                              mfut_future **sent);

/** Receive the outcome that mfut_send_future has sent.
 *
 * The future ends as the sender's did. It matches, and can be cancelled, as mfut_probe_recv does.
 * Any other message that it matches fails it with MFUT_ERR_TYPE.
 *
 * Errors: MFUT_ERR_MPI. */
MFUT_API int mfut_recv_future(int source, int tag, MPI_Comm comm, mfut_future **f);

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
