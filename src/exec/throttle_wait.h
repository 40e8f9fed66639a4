/* Waiting for a throttle: for room, for its items to end, and to destroy it. */
#ifndef MFUT_EXEC_THROTTLE_WAIT_H
#define MFUT_EXEC_THROTTLE_WAIT_H

#include "exec/throttle.h"

/* As mfut_throttle_destroy, but a failure that no drain has given stays unseen. */
void mfi_throttle_drop(mfut_throttle *t);

#endif
