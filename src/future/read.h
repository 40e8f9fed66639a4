/* Reading how a future ended. */
#ifndef MFUT_FUTURE_READ_H
#define MFUT_FUTURE_READ_H

#include "future/future.h"

/* `call` must be a literal. */
#define check_ended(call, f)                                                                       \
    (unlikely(!(f)) ? fail_null(call, "the future")                                                \
     : likely(future_has_ended(f))                                                                 \
         ? 0                                                                                       \
         : fail_quickly(MFUT_ERR_PENDING, call ": the future is still pending; wait first"))

/* The bytes of an ended future, or its code, or MFUT_ERR_TYPE. */
int mfi_read_bytes(const char *call, const mfut_future *f, const void **data, size_t *size);

/* The `owned` of f's value, if f has ended with one of this kind, or else NULL. */
void *mfi_owned_of(const mfut_future *f, const struct value_kind *kind);

#endif
