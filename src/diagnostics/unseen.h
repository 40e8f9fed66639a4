/* Failures that nobody looked at, and work that was lost. */
#ifndef MFUT_DIAGNOSTICS_UNSEEN_H
#define MFUT_DIAGNOSTICS_UNSEEN_H

#include "future/dispatch.h"

/* From a failure's making until its shared value is freed. With no memory for it, `shared value` is
 * NULL. */
COLD void mfi_track_failure(struct shared_value *shared, int code);
COLD void mfi_untrack_failure(struct shared_value *shared);

/* Reports the failure in a shared value that is about to be freed. It runs as a callback does. */
COLD void mfi_report_unseen(const struct shared_value *shared);

/* For finalizing: reports those that are still held, and counts them as seen. Needs a frame. */
void mfi_report_held_failures(void);

/* Reports an ended future with FLAG_CLOSING_MET, if it is accepted work that was cut short. */
COLD void mfi_report_if_cut_short(mfut_future *f);

/* Reports something that has no future to fail, as an unseen failure. */
COLD void mfi_report_loss(int code, const char *name, const char *format, ...) MFUT_PRINTF(3, 4);

#endif
