/* Futures: setting, reading, waiting, composing and cancelling. Include <mfut.h>. */
#ifndef MFUT_FUTURE_H
#define MFUT_FUTURE_H

#include <mfut/runtime.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A future ends once: with bytes (possibly none), with a local object, or with a code and a
 * message. An ended future keeps no ancestor alive, except that a collection keeps its inputs. */
typedef struct mfut_future mfut_future;

/* Frees what a future was given. It runs as a callback does, except that a call which finds no
 * memory at all runs it on its own thread. Wherever one is taken, it may be NULL. */
typedef void mfut_destroy_fn(void *pointer);

/* Runs when f has ended; f is borrowed. */
typedef void mfut_callback_fn(mfut_future *f, void *arg);

/* Runs when parent has ended; both futures are borrowed. It may set or link result, which takes
 * effect when it returns, whatever it returns. Otherwise its return code is the outcome: 0 gives an
 * empty value, the parent's own code passes the parent's message on, and the code of an mfut call
 * that has just failed passes that call's message on. MFUT_ERR_PENDING is never an outcome, and
 * becomes MFUT_ERR_STATE. */
typedef int mfut_then_fn(mfut_future *parent, mfut_future *result, void *arg);

/** Create a promise: a future that is pending until someone sets it.
 *
 * When the application's last reference to an unset promise goes, it fails with
 * MFUT_ERR_ABANDONED. Children, collections and requests do not count as such references. f may
 * not be NULL. */
MFUT_API int mfut_create(mfut_future **f);

/** Take one more reference to a future.
 *
 * Returns f, which may be NULL. */
MFUT_API mfut_future *mfut_retain(mfut_future *f);

/** Give up one reference to a future.
 *
 * Its work goes on and its callbacks still run. NULL does nothing. */
MFUT_API void mfut_release(mfut_future *f);

/** End a future with a copy of some bytes.
 *
 * The copy is aligned for any type. Only a promise, or the result handed to a running function,
 * can be set; that holds for all the mfut_set functions.
 *
 * Errors: MFUT_ERR_ALREADY_SET if f has been set or linked or has ended; MFUT_ERR_STATE if f is
 * pending and ends by itself. */
MFUT_API int mfut_set_result(mfut_future *f, const void *data, size_t size);

/** End a future with bytes that it takes over.
 *
 * destroy(data) runs when the last future that shares the value is freed. The data is consumed
 * even if the call fails. Errors are as for mfut_set_result. */
MFUT_API int mfut_set_result_owned(mfut_future *f, void *data, size_t size,
                                   mfut_destroy_fn *destroy);

/** End a future with a local object that it takes over.
 *
 * Read it with mfut_object. destroy(object) runs when the last future that shares it is freed. The
 * object is consumed even if the call fails. Errors are as for mfut_set_result. */
MFUT_API int mfut_set_object(mfut_future *f, void *object, mfut_destroy_fn *destroy);

/** Fail a future with a code and a printf-style message.
 *
 * With a NULL format, or no memory for the text, the message is mfut_strerror(code).
 *
 * Errors: MFUT_ERR_ARG if code is 0 or MFUT_ERR_PENDING; others as for mfut_set_result. */
MFUT_API int mfut_set_error(mfut_future *f, int code, const char *format, ...) MFUT_PRINTF(3, 4);

/** Fail a future with a code, a message and a local object that it takes over.
 *
 * The object, such as an exception, goes wherever the failure is passed on within this process.
 * kind names its type for mfut_error_object, as "std::exception_ptr" does, and is copied. A NULL
 * message is mfut_strerror(code). destroy(object) runs when the last future that has the failure is
 * freed. The object is consumed even if the call fails; with no memory, f fails without it. Errors
 * are as for mfut_set_error. */
MFUT_API int mfut_set_error_object(mfut_future *f, int code, const char *message, const char *kind,
                                   void *object, mfut_destroy_fn *destroy);

/** Link a future to another, so that it ends as the source does and shares its value.
 *
 * Linking counts as setting, and needs no progress. Cancelling f cancels the source.
 *
 * Errors: MFUT_ERR_ARG if the source is f, or waits for f, or is a collection of f; others as for
 * mfut_set_result. That search goes through 64 links and then functions, and the first 64 inputs of
 * one collection. A longer cycle stays pending until mfut_finalize, and may never be freed. */
MFUT_API int mfut_set_from(mfut_future *f, mfut_future *source);

/** Tell whether a future has ended.
 *
 * It only looks, and makes no progress. The future's callbacks may still be running. NULL gives
 * false. */
MFUT_API bool mfut_done(const mfut_future *f);

/** Wait until a future has ended and the callbacks attached so far have run.
 *
 * Returns the future's code. On a thread that may call MPI, the wait drives all futures. When idle
 * it spins, then yields, then sleeps, and notices a message late by at most 20 microseconds or 2%
 * of the time waited, up to a millisecond. On other threads it only sleeps. With MFUT_WAIT=spin in
 * the environment it never sleeps. Inside one of f's own callbacks it returns at once.
 *
 * A wait inside a callback runs other callbacks on its stack, so it must not depend on a running
 * callback returning: compose with mfut_set_from instead.
 *
 * Errors: MFUT_ERR_LIMIT past MFUT_MAX_WAIT_DEPTH; MFUT_ERR_STATE if f is the result of a function
 * that this thread is running. */
MFUT_API int mfut_wait(mfut_future *f);

/** Wait as mfut_wait does, for a limited time.
 *
 * Returns MFUT_ERR_PENDING if the time ran out; the future is not affected. Callbacks that are
 * ready by then are left for the next progress. 0 seconds tests, with one whole pass of progress,
 * and INFINITY waits without a limit. A limited wait for the result of a function that this thread
 * is running just runs out. */
MFUT_API int mfut_wait_for(mfut_future *f, double seconds);

/** Wait until all futures have succeeded, or one has not.
 *
 * Returns the code of the first failure in time, without waiting for the rest; among those that
 * had failed before the call, the first in the list. No futures is success. A NULL entry is
 * MFUT_ERR_ARG. Otherwise as mfut_wait. */
MFUT_API int mfut_wait_all(mfut_future *const futures[], size_t count);

/** Wait until one of some futures has ended.
 *
 * NULL entries are skipped. Returns the winner's code and puts its position in *index, unless index
 * is NULL. If the call itself fails, *index is SIZE_MAX; a list with nothing to wait for is
 * MFUT_ERR_ARG. Otherwise as mfut_wait. */
MFUT_API int mfut_wait_any(mfut_future *const futures[], size_t count, size_t *index);

/** Look at the bytes that a future ended with.
 *
 * They are borrowed from f, and are not to be changed. Either output may be NULL. Returns the
 * future's code; unless that is 0, the outputs are NULL and 0. An MPI operation that uses the
 * caller's buffer ends with no bytes.
 *
 * Errors: MFUT_ERR_PENDING if f has not ended; MFUT_ERR_TYPE if it holds an object. */
MFUT_API int mfut_value(const mfut_future *f, const void **data, size_t *size);

/** Look at the object that a future ended with.
 *
 * It is borrowed from f. Returns the future's code.
 *
 * Errors: MFUT_ERR_PENDING if f has not ended; MFUT_ERR_TYPE if it holds no object. */
MFUT_API int mfut_object(const mfut_future *f, void **object);

/** Wait for a future, then copy its bytes out.
 *
 * Returns the future's code.
 *
 * Errors: MFUT_ERR_TYPE if the value is an object or has another size; others as for mfut_wait. */
MFUT_API int mfut_get(mfut_future *f, void *out, size_t size);

/** Give the message that a future failed with.
 *
 * It is borrowed from f, and is "" unless f has failed. */
MFUT_API const char *mfut_error_message(const mfut_future *f);

/** Look at the object that a future failed with.
 *
 * It is borrowed from f. The call returns 0 if there is one of this kind.
 *
 * Errors: MFUT_ERR_PENDING if f has not ended; MFUT_ERR_TYPE if it has no such object. */
MFUT_API int mfut_error_object(const mfut_future *f, const char *kind, void **object);

/** Run a function when a future ends, and get a future of that function's result.
 *
 * fn runs exactly once, on success, failure or cancellation, in the order in which callbacks were
 * attached to parent. It sees the outcome through mfut_value(parent, ...). */
MFUT_API int mfut_then(mfut_future *parent, mfut_then_fn *fn, void *arg, mfut_future **child);

/** Run a callback when a future ends.
 *
 * fn runs exactly once, on success, failure or cancellation, in the order attached.
 *
 * Errors: MFUT_ERR_STATE after the last mfut_finalize has returned. */
MFUT_API int mfut_add_done_callback(mfut_future *f, mfut_callback_fn *fn, void *arg);

/** Make a future that ends when all of some futures have.
 *
 * It fails as the first failed input in list order does, real failures before cancellations, and
 * otherwise has an empty value; mfut_inputs gives the inputs. With no inputs it is done at once.
 * The list is copied and may hold duplicates. A NULL entry is MFUT_ERR_ARG. */
MFUT_API int mfut_collect_all(mfut_future *const futures[], size_t count, mfut_future **all);

/** Make a future that ends when the first of some futures does.
 *
 * It succeeds however that input ended, and its value is the input's index, as a size_t. The other
 * inputs go on, and keep no memory of it. An empty list or a NULL entry is MFUT_ERR_ARG. */
MFUT_API int mfut_collect_any(mfut_future *const futures[], size_t count, mfut_future **any);

/** Look at the inputs of an ended collection, or of a future linked to one.
 *
 * The list is borrowed from collected. Either output may be NULL. The call succeeds for a failed
 * collection too.
 *
 * Errors: MFUT_ERR_PENDING if it has not ended; MFUT_ERR_TYPE if it is no collection. */
MFUT_API int mfut_inputs(const mfut_future *collected, mfut_future *const **futures, size_t *count);

/** Ask for a future to be cancelled.
 *
 * As in MPI, wait afterwards to learn the outcome. The request travels up to everything that f is
 * waiting for, shared or not, and to whatever f links later; a child or a collection still ends by
 * its own rule. A receive that has matched no message, a timer and queued work end with
 * MFUT_ERR_CANCELLED. A send, a collective, a running task, a poll and a promise run to their own
 * end. For an ended future this does nothing. */
MFUT_API int mfut_cancel(mfut_future *f);

/** Tell whether a request to cancel reached a future while it was pending.
 *
 * NULL gives false. */
MFUT_API bool mfut_cancel_requested(const mfut_future *f);

/** Give a promise a handler for a request to cancel.
 *
 * fn runs as a callback does, at most once, and starts only while the promise is pending; at once,
 * if the request has already come. It may set the promise, or decline by doing nothing. It counts
 * as the promise's first callback: if the promise ends meanwhile, the others run after it returns,
 * so mfut_defer can free arg. For an ended future the call does nothing.
 *
 * Errors: MFUT_ERR_STATE if this is no promise; MFUT_ERR_ALREADY_SET if it has a handler. */
MFUT_API int mfut_on_cancel(mfut_future *promise, mfut_callback_fn *fn, void *arg);

/** Make a future that ends as a source does, but keeps cancellation from reaching it.
 *
 * Cancelling the shield ends the shield alone, at once, with MFUT_ERR_CANCELLED. The source's work
 * then still uses its buffers. */
MFUT_API int mfut_shield(mfut_future *source, mfut_future **f);

/** Replace a handle by that of a child that runs a function on success.
 *
 * This is mfut_then and a release of the parent, except that a failed or cancelled parent skips fn
 * and fails the child with its code and message. Use mfut_defer to free arg in either case.
 *
 * If the call fails, *f is unchanged, but has lost a step: whatever is then chained to it or linked
 * to it fails, and so does any request that depends on it. Chaining the same fn and arg again, on
 * the same thread, mends that. */
MFUT_API int mfut_chain(mfut_future **f, mfut_then_fn *fn, void *arg);

/** Link a future to a source, and give up the handle of the source.
 *
 * This is mfut_set_from, mfut_release and *source = NULL. If the call fails, *source is
 * unchanged. */
MFUT_API int mfut_forward(mfut_future *f, mfut_future **source);

/** Run destroy(pointer) once a future has ended.
 *
 * It takes its turn among f's callbacks. If the call fails, the pointer is still the caller's,
 * because f's work may be using it. Errors are as for mfut_add_done_callback. */
MFUT_API int mfut_defer(mfut_future *f, mfut_destroy_fn *destroy, void *pointer);

#ifdef __cplusplus
}
#endif

#endif
