/* Futures in the trace. The first four are for the observer, and say what it does. */
#ifndef MFUT_DIAGNOSTICS_TRACE_H
#define MFUT_DIAGNOSTICS_TRACE_H

#include "diagnostics/debug_info.h"

void mfi_trace_creation(mfut_future *f);
void mfi_trace_ending(const mfut_future *f, const mfut_future *upstream, struct producer *producer);
void mfi_trace_run(const char *category, const mfut_future *f, const mfut_future *cause,
                   int64_t start);
void mfi_trace_queueing(const char *category, const mfut_future *f);

/* Writes the bar of a future's whole life, once. Under the mutex of the debug info. */
void mfi_trace_life(struct debug_info *info);

/* What has gone on from `start`, a trace_time, until now. The category is a literal; `detail` may
 * be NULL. */
void mfi_trace_span(const char *category, const char *name, const char *detail, int code,
                    int64_t start);

/* Writes the bars of the futures that are left, and closes the file. */
void mfi_trace_stop(void);

#endif
