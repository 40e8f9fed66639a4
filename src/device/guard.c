#include "device/guard.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local char reason[REASON_SIZE];
static _Thread_local int reason_code;

int mfut_backend_fail(int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    reason_code = format && vsnprintf(reason, sizeof reason, format, arguments) > 0 ? code : 0;
    va_end(arguments);
    return code;
}

const char *mfi_take_reason(int code)
{
    bool given = reason_code == code;
    reason_code = 0;
    return given ? reason : mfut_strerror(code);
}

int mfi_backend_failed(const char *call, const mfut_device *device, const char *what, int code)
{
    const char *why = mfi_take_reason(code);
    code = code == MFUT_ERR_PENDING ? MFUT_ERR_DEVICE : code;
    return fail(code, "%s: %s failed on %s: %s", call, what, device->name, why);
}

struct outcome mfi_backend_failure(const mfut_device *device, const char *what, int code)
{
    const char *why = mfi_take_reason(code);
    return mfi_outcome_format(code == MFUT_ERR_PENDING ? MFUT_ERR_DEVICE : code,
                              "%s failed on %s: %s", what, device->name, why);
}

void mfut_backend_wake(void)
{
    eventcount_notify(&mfi_progress_events);
}

enum { ENTERED, OUTER, NATIVE_OUTER };

static _Thread_local mfut_device *current;

int mfi_device_enter(mfut_device *device, mfut_device_guard *guard)
{
    const mfut_backend *backend = device->backend;
    *guard = (mfut_device_guard){0};
    if (device->is_closed)
        return mfut_backend_fail(MFUT_ERR_STATE,
                                 "mfut_finalize has let go of that context; adopt a stream again");
    int code =
        backend->activate ? backend->activate(device->native, &guard->reserved[NATIVE_OUTER]) : 0;
    if (code)
        return code;
    guard->reserved[ENTERED] = device;
    guard->reserved[OUTER] = current;
    current = device;
    return 0;
}

int mfut_device_enter(mfut_device *device, mfut_device_guard *guard)
{
    if (guard)
        *guard = (mfut_device_guard){0};
    if (!device || !guard)
        return fail_null(__func__, device ? "the guard" : "the device");
    int code = mfi_device_enter(device, guard);
    return code ? mfi_backend_failed(__func__, device, "making it current", code) : 0;
}

void mfut_device_leave(mfut_device_guard *guard)
{
    mfut_device *device = guard ? guard->reserved[ENTERED] : NULL;
    if (!device)
        return;
    if (device->backend->restore)
        device->backend->restore(device->native, guard->reserved[NATIVE_OUTER]);
    current = guard->reserved[OUTER];
    guard->reserved[ENTERED] = NULL;
}

mfut_device *mfut_device_current(void)
{
    return current;
}
