/* What a future is, in words, for dumps and traces. */
#ifndef MFUT_DIAGNOSTICS_DESCRIBE_H
#define MFUT_DIAGNOSTICS_DESCRIBE_H

#include "future/future.h"

/* For a future that has a reference, or not yet published. */
void mfi_describe(mfut_future *f, struct description *description);

enum { FAILURE_WORDS = 320 };

/* For a referenced future: if it is a pending collection, finds its first failed input at or after
 * *index, moves *index past it, and says what it is and how it failed; `text` may be NULL. That
 * does not count as looking at the failure. */
bool mfi_next_failed_input(mfut_future *f, size_t *index, char text[FAILURE_WORDS]);

#endif
