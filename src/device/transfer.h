/* Copies to, from and between devices. Whatever passes through the host does so in a block of its
 * own, so that the program's memory is free again when a call returns. */
#ifndef MFUT_DEVICE_TRANSFER_H
#define MFUT_DEVICE_TRANSFER_H

#include "device/tensor.h"

/* As mfut_tensor_read, on a given stream. It may let go of the lock. */
int mfi_tensor_read(const char *call, mfut_tensor *t, mfut_stream *stream,
                    struct dispatch_frame *deferral, mfut_future **bytes);

#endif
