/* The forms of linking that are built on mfut_set_from's. */
#include "future/link.h"

int mfut_shield(mfut_future *source, mfut_future **f)
{
    clear_output(f);
    if (!source)
        return fail_null(__func__, "the source");
    int code = check_running(__func__);
    if (code)
        return code;
    mfut_future *shield = future_alloc(FLAG_SHIELD);
    if (!shield)
        return fail_nomem(__func__);
    shield->upstream = source;
    shield->own.watcher.node.previous = NULL;
    future_publish_as(STATE_LINKED, shield, f);

    struct dispatch_frame frame;
    frame_enter(&frame);
    mfi_link_attach(shield, source);
    frame_leave(&frame);
    return 0;
}

int mfut_forward(mfut_future *f, mfut_future **source)
{
    if (!f || !source || !*source)
        return fail_null(__func__, f ? "the source" : "the future");
    /* Linking can run callbacks, which may free the place that the handle was in. */
    mfut_future *handle = *source;
    *source = NULL;
    int code = mfut_set_from(f, handle);
    if (code)
        *source = handle;
    else
        mfut_release(handle);
    return code;
}
