/* What surrounds each call of a backend: its device is made current, and the reason for a failure
 * is picked up. None of this needs the lock. */
#ifndef MFUT_DEVICE_GUARD_H
#define MFUT_DEVICE_GUARD_H

#include "device/device.h"

/* What the last mfut_backend_fail on this thread said, or the text of `code`. It is then forgotten,
 * and the text is valid until the next. */
const char *mfi_take_reason(int code);

/* Records that a backend failed at `what`, and gives the code. */
int mfi_backend_failed(const char *call, const mfut_device *device, const char *what, int code);

/* The same as the outcome of work, for a failure that no call can return. */
struct outcome mfi_backend_failure(const mfut_device *device, const char *what, int code);

/* As mfut_device_enter, but a failure's reason is left for mfi_take_reason. */
int mfi_device_enter(mfut_device *device, mfut_device_guard *guard);

/* Runs a statement with a device current. If it cannot be made so, sets `code` instead. */
#define ON_DEVICE(device, code, statement)                                                         \
    do {                                                                                           \
        mfut_device_guard guard;                                                                   \
        (code) = mfi_device_enter(device, &guard);                                                 \
        if (!(code)) {                                                                             \
            statement;                                                                             \
        }                                                                                          \
        mfut_device_leave(&guard);                                                                 \
    } while (0)

/* The same for a statement that has to be run even then, since it frees something, tells whether
 * that is safe, or keeps a stream's order. */
#define ON_DEVICE_REGARDLESS(device, statement)                                                    \
    do {                                                                                           \
        mfut_device_guard guard;                                                                   \
        (void)mfi_take_reason(mfi_device_enter(device, &guard));                                   \
        statement;                                                                                 \
        mfut_device_leave(&guard);                                                                 \
    } while (0)

#endif
