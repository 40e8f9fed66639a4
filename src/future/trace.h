/* Futures, and the functions that run for them, on the timeline.
 *
 * A future's life is a span, and its ending a short slice on the thread that ended it. Arrows lead
 * from that slice to the callbacks that it set off, and to the endings that followed from it. */
#ifndef MFUT_FUTURE_TRACE_H
#define MFUT_FUTURE_TRACE_H

#include "future/dossier.h"

/* Under the dossiers' mutex. The span is written last of all, since a future can be named after it
 * has ended. */
void mfi_trace_life(struct dossier *dossier);

/* Writes the spans of the futures that the program still holds, and closes the file. */
void mfi_trace_stop(void);

/* A function has run on this thread since `start`, for f, which has not been freed. `cause` is the
 * ended future that set it off, or NULL. */
void mfi_trace_run(const char *category, const mfut_future *f, const mfut_future *cause,
                   int64_t start);

/* `start` is from trace_time. */
HOT_INLINE void trace_run(const char *category, const mfut_future *f, const mfut_future *cause,
                          int64_t start)
{
    if (unlikely(start))
        mfi_trace_run(category, f, cause, start);
}

/* A future has been queued from its creation until now. */
void mfi_trace_queueing(const char *category, const mfut_future *f);

#endif
