/* Functions that each wait for a future, and still run in the order given. A sequence is a list,
 * whose first entry has the turn. */
#ifndef MFUT_DEVICE_SEQUENCE_H
#define MFUT_DEVICE_SEQUENCE_H

#include "device/device.h"

/* As mfut_then(ready, fn, arg, f), but fn runs only when those before it in the sequence have
 * returned. Its parent is a future that has ended as `ready` did. After that, `done` runs with
 * `arg`, as a callback, unless the call fails. */
int mfi_sequence_add(const char *call, struct list *sequence, mfut_future *ready, mfut_then_fn *fn,
                     mfut_destroy_fn *done, void *arg, mfut_future **f);

#endif
