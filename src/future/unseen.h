/* Failures that nobody looked at, and work that was lost. */
#ifndef MFUT_FUTURE_UNSEEN_H
#define MFUT_FUTURE_UNSEEN_H

#include "future/outcome.h"

/* From a failure's making until its box is freed. With no memory for it, `box` is NULL. */
COLD void mfi_track_failure(struct box *box, int code);
COLD void mfi_untrack_failure(struct box *box);

/* Reports the failure in a box that is about to be freed. It runs as a callback does. */
COLD void mfi_report_unseen(const struct box *box);

/* For finalizing: reports those that are still held, and counts them as seen. Needs a scope. */
void mfi_report_held_failures(void);

/* Reports something that has no future to fail, as an unseen failure. */
COLD void mfi_report_loss(int code, const char *name, const char *format, ...) MFUT_PRINTF(3, 4);

#endif
