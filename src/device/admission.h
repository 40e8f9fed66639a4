/* Back-pressure: waiting for a slot of a device's throttle, and for memory. Both may let go of the
 * lock. */
#ifndef MFUT_DEVICE_ADMISSION_H
#define MFUT_DEVICE_ADMISSION_H

#include "device/work.h"

/* A function of mfut_device_submit. What it enqueues shares its slot. */
struct launch {
    mfut_device *device;
    mfut_task_fn *fn;
    void *arg;
    struct embedded_callback cleanup;
    struct launch *outer; /* while it runs: on this thread's stack */
};

INTERNAL _Thread_local struct launch *mfi_launches;

/* If this thread is inside a launch, its slot will be held for the stream's work too. */
static inline void note_use_by_launch(mfut_stream *stream)
{
    if (mfi_launches && mfi_launches->device == stream->device)
        stream->used_by = mfi_launches;
}

/* Begins the work of an operator or a copy, once the throttle has a slot for it. The work has no
 * commands yet. */
int mfi_work_admit(const char *call, mfut_stream *stream, size_t room,
                   struct dispatch_frame *deferral, struct work **work);

/* Takes a block. While there is no memory, it waits for work in flight. */
int mfi_block_get(const char *call, mfut_device *device, size_t size, bool on_host,
                  struct dispatch_frame *deferral, struct block **block);

#endif
