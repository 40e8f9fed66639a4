/* Error codes, start-up, shut-down, progress and statistics. Include <mfut.h>. */
#ifndef MFUT_RUNTIME_H
#define MFUT_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define MFUT_API __attribute__((__visibility__("default")))
#define MFUT_PRINTF(string, first) __attribute__((__format__(__printf__, string, first)))
#else
#define MFUT_API
#define MFUT_PRINTF(string, first)
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The library's codes, as X(name, value, text). Later releases may add more, down to -30999. Any
 * other nonzero code is the application's, and passes through futures untouched. */
#define MFUT_ERROR_LIST(X)                                                                         \
    X(MFUT_ERR_ARG, -30001, "invalid argument")                                                    \
    X(MFUT_ERR_NOMEM, -30002, "out of memory")                                                     \
    X(MFUT_ERR_STATE, -30003, "not allowed in this state")                                         \
    X(MFUT_ERR_THREAD, -30004, "not allowed on this thread or at this MPI thread level")           \
    X(MFUT_ERR_PENDING, -30005, "the future has not ended yet")                                    \
    X(MFUT_ERR_ALREADY_SET, -30006, "the future was already set")                                  \
    X(MFUT_ERR_CANCELLED, -30007, "cancelled")                                                     \
    X(MFUT_ERR_TIMEOUT, -30008, "timed out")                                                       \
    X(MFUT_ERR_ABANDONED, -30009, "the promise was abandoned")                                     \
    X(MFUT_ERR_MPI, -30010, "an MPI operation failed")                                             \
    X(MFUT_ERR_LIMIT, -30011, "a limit was reached")                                               \
    X(MFUT_ERR_NOT_FOUND, -30012, "not found")                                                     \
    X(MFUT_ERR_TYPE, -30013, "the value has another kind or size")                                 \
    X(MFUT_ERR_DEVICE, -30014, "a device operation failed")                                        \
    X(MFUT_ERR_EXCEPTION, -30015, "an exception was thrown")

#define MFUT_ERROR_ENUMERATOR(name, value, text) name = (value),
enum { MFUT_ERROR_LIST(MFUT_ERROR_ENUMERATOR) MFUT_SUCCESS = 0 };
#undef MFUT_ERROR_ENUMERATOR

/* Lifts a limit in an options struct. */
#define MFUT_UNLIMITED SIZE_MAX

/* Callbacks that end futures nest this deep on the stack; deeper ones are queued. */
#define MFUT_MAX_CALLBACK_DEPTH 16

/* Waits and progress calls nest this deep, through callbacks; one more is MFUT_ERR_LIMIT. */
#define MFUT_MAX_WAIT_DEPTH 64

/** Describe a code.
 *
 * The text is static and never NULL. Any thread may call this, at any time. */
MFUT_API const char *mfut_strerror(int code);

/** Say why this thread's last failed call failed.
 *
 * A call that reports a future's failure sets the text to that future's message. The text is ""
 * before the first failure, and stays valid until this thread's next mfut call. */
MFUT_API const char *mfut_last_error(void);

/** Make a code and a printf-style message this thread's last error.
 *
 * Returns the code, so a callback can end with return mfut_fail(code, ...) to give its failure a
 * message. With a NULL format, or no memory for the text, the message is mfut_strerror(code).
 *
 * Errors: MFUT_ERR_ARG if code is 0. */
MFUT_API int mfut_fail(int code, const char *format, ...) MFUT_PRINTF(2, 3);

/* Asks for a thread that makes progress while the program computes or sits in any MPI call, as
 * MFUT_PROGRESS=thread in the environment does. It needs MPI_THREAD_MULTIPLE. It stands back while
 * the program drives, sleeps when idle, and runs until the last mfut_finalize. */
enum { MFUT_PROGRESS_THREAD = 1 };

typedef struct {
    size_t struct_size;
    uint64_t flags;
} mfut_options;

/** Start the library.
 *
 * Call it after MPI_Init; below MPI_THREAD_MULTIPLE, on MPI's main thread. It is local: no other
 * rank takes part. Calls nest, so each library in a process can have its own pair of mfut_init and
 * mfut_finalize, and the library can be started again after the last mfut_finalize.
 *
 * From here on, the MPI waits, tests, probes and blocking sends and receives of the whole process
 * drive futures, and so may run callbacks. MFUT_INTERCEPT=off in the environment prevents that.
 *
 * Errors: MFUT_ERR_STATE if MPI is not running or is not the kind that mfut was built for, or while
 * the last mfut_finalize runs; MFUT_ERR_THREAD on the wrong thread, or for a progress thread below
 * MPI_THREAD_MULTIPLE; MFUT_ERR_ARG for bad options, or a bad value of one of mfut's environment
 * variables; MFUT_ERR_LIMIT if the system refuses a thread. A failure that one of those variables
 * caused is also printed to stderr. */
MFUT_API int mfut_init(const mfut_options *options);

/** Undo one mfut_init.
 *
 * The last call runs queued tasks, throttled launches and remote calls, which may start what they
 * need, and waits for sends and collectives. It cancels receives and timers, asks running tasks and
 * polls to cancel, fails unset promises with MFUT_ERR_ABANDONED, and runs every callback. A loop
 * that keeps starting work is ended with MFUT_ERR_STATE. Work that was cut short, and failures that
 * nobody has looked at, go to the handler of mfut_set_unseen_handler. Handles and requests still
 * held can be read, waited on and released afterwards. MPI_Finalize does all this if the program
 * has not.
 *
 * Errors: MFUT_ERR_STATE without a matching mfut_init, or from a callback; MFUT_ERR_THREAD for the
 * last call on a thread that may not call MPI. */
MFUT_API int mfut_finalize(void);

/** Make one pass of progress, without blocking.
 *
 * The pass runs the callbacks that other threads left behind, lets MPI progress, and tests pending
 * operations. Its cost is bounded: it tests them all while there are at most 64 of a kind, and
 * otherwise the likeliest ones and 64 more in rotation.
 *
 * Errors: MFUT_ERR_STATE if the library is not running; MFUT_ERR_THREAD on a thread that may not
 * call MPI; MFUT_ERR_LIMIT past MFUT_MAX_WAIT_DEPTH. */
MFUT_API int mfut_progress(void);

typedef struct {
    size_t struct_size;
    size_t live_futures;  /* not yet freed; 0 once all is released and ended and progress has run */
    size_t live_requests; /* made by mfut_request, and not yet both complete and freed */
} mfut_stats;

/** Read the library's counters.
 *
 * Set stats->struct_size first. Any thread may call this, also before mfut_init and after
 * mfut_finalize. Fields that this version does not know are set to zero. */
MFUT_API int mfut_get_stats(mfut_stats *stats);

/* The bytes in a cell, and what its address is a multiple of. */
#define MFUT_CELL_SIZE 112
#define MFUT_CELL_ALIGNMENT 16

/** Take a cell: a small block for a callback's argument.
 *
 * Cells come from the thread's own cache, as futures do, at a fraction of the cost of malloc.
 *
 * Errors: MFUT_ERR_STATE if the library is not running. */
MFUT_API int mfut_cell_alloc(void **cell);

/** Give a cell back.
 *
 * Any thread may call this, also after mfut_finalize. NULL does nothing. */
MFUT_API void mfut_cell_free(void *cell);

#ifdef __cplusplus
}
#endif

#endif
