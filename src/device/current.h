/* Which stream is current on a thread, and the library's own streams. */
#ifndef MFUT_DEVICE_CURRENT_H
#define MFUT_DEVICE_CURRENT_H

#include "device/stream.h"

mfut_stream *mfi_current_stream(mfut_device *device);

/* The least busy of a device's pool, or its default stream if there is no memory. */
mfut_stream *mfi_pooled_stream(mfut_device *device);

/* One on which nothing waits for another stream or a future. */
int mfi_transfer_stream(const char *call, mfut_device *device, mfut_stream **stream);

/* Makes a stream from the pool current until mfi_streams_leave, unless this frame already has, and
 * gives what is current. *frame is NULL at first. */
mfut_stream *mfi_streams_enter(mfut_device *device, void **frame);
void mfi_streams_leave(void *frame);

#endif
