/* Names, dumps, and failures that nobody looked at. Include <mfut.h>.
 *
 * The mfut_init that starts the library also reads these from the environment. Each forgives spaces
 * around its value. The first three are off when empty, 0 or "off".
 *
 * - MFUT_WATCHDOG=time: when no pending future has ended, or no blocking call has returned, for
 *   that long, a thread prints the calls and what mfut_dump would to stderr, once for each stall.
 *   The time is in seconds, or has a unit, as in 500ms, 10s, 2m or 1h.
 * - MFUT_WATCHDOG_FILE=prefix: a stalled rank also keeps its state in prefix.RANK, for the program
 *   mfut-explain.
 * - MFUT_TRACE=prefix: the rank writes a timeline to prefix.RANK.json, in Chrome's trace format.
 * - MFUT_TRACE_LIMIT=mebibytes: tracing ends when that file is this large. The default is 256. */
#ifndef MFUT_DIAGNOSTICS_H
#define MFUT_DIAGNOSTICS_H

#include <mfut/future.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A future's name is cut after this many bytes. */
#define MFUT_MAX_NAME 4095

/** Name a future, for dumps, traces and reports of unseen failures.
 *
 * The name is copied, and replaces an earlier one; "" takes it away. It may hold any bytes. Any
 * thread may call this, also for a future that has ended. */
MFUT_API int mfut_set_name(mfut_future *f, const char *name);

/** Print the pending futures, as trees of what each waits for.
 *
 * Long lists and chains are summarized, so the text has a few hundred lines at most. Each line
 * starts with the rank in MPI_COMM_WORLD. The text is written in one piece, and flushed. Any thread
 * may call this, at any time, but not a signal handler. It makes no progress and no MPI call of
 * its own. If another thread releases a future meanwhile, this call may be the one that frees it.
 *
 * Errors: MFUT_ERR_STATE if the text could not be written. */
MFUT_API int mfut_dump(FILE *out);

/* Made by the library, and valid while the handler runs. */
typedef struct {
    size_t struct_size;
    const char *message;
    const char *name; /* of a future that had this failure, or "" */
    int code;
    int reserved; /* zero */
} mfut_unseen_failure;

typedef void mfut_unseen_fn(const mfut_unseen_failure *failure, void *arg);

/** Choose what is done about failures that nobody looked at.
 *
 * A failure is looked at when a call gives its code, message or status, or when MPI reports it for
 * a request. Looking at a collection's failure counts for all its inputs. A failure that passes
 * along a chain or a link counts once, and a then function that returns its parent's code fails
 * anew. If none of that has happened when the last future that has the failure is freed, or by the
 * end of the last mfut_finalize, fn runs, as a callback does. A cancellation is reported only for a
 * task, a launch or a remote call that finalizing cut short, and an abandoned promise only if
 * something was waiting for it before mfut_finalize. Failures for whose messages there was no
 * memory get one report together, when finalizing.
 *
 * With NULL, the default, they are printed to stderr: the first 100, and then one in 1,000. There
 * is one handler in a process. Any thread may call this, at any time; a report that another thread
 * has begun may still use the old handler. */
MFUT_API void mfut_set_unseen_handler(mfut_unseen_fn *fn, void *arg);

#ifdef __cplusplus
}
#endif

#endif
