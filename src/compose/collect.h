/* Futures of all, or of any, of a list. */
#ifndef MFUT_COMPOSE_COLLECT_H
#define MFUT_COMPOSE_COLLECT_H

#include "future/future.h"

/* If a referenced, ended future has the failure of an `all` that was looked at, notes the failures
 * of its inputs as seen, and of theirs. Otherwise that happens only when the collection is freed.
 */
void mfi_note_inputs_seen(mfut_future *f);

#endif
