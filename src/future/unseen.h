/* Failures that nobody looked at. */
#ifndef MFUT_FUTURE_UNSEEN_H
#define MFUT_FUTURE_UNSEEN_H

#include "future/outcome.h"

/* Reports the failure in a box that is about to be freed. It runs as a callback does. */
COLD void mfi_report_unseen(const struct box *box);

#endif
