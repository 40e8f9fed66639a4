/* The one rule for kernels, copies, messages and loans. An access to a tensor comes after its last
 * write, and a write comes after its reads too. Whatever reads a tensor fails if that write did. */
#ifndef MFUT_DEVICE_ACCESS_H
#define MFUT_DEVICE_ACCESS_H

#include "device/tensor.h"

enum access { ACCESS_READ = 1, ACCESS_WRITE = 2, ACCESS_UPDATE = ACCESS_READ | ACCESS_WRITE };

/* Makes a work's stream wait for what the access conflicts with, and has the work keep the tensor.
 */
int mfi_work_access(struct work *work, mfut_tensor *t, enum access access);

/* After a commit that succeeded: later accesses must heed this one. */
void mfi_work_record_access(struct work *work, mfut_tensor *t, enum access access);

/* An access by whatever the program enqueues on the stream, until the tensor is next needed. */
int mfi_tensor_declare(const char *call, mfut_tensor *t, mfut_stream *stream, enum access access,
                       struct use **declared);

/* Puts the accesses so far on their streams, with events behind them, for one that comes later. */
int mfi_tensor_close_accesses(const char *call, mfut_tensor *t, enum access later);

/* The last write has failed, with no work to show for it. */
void mfi_tensor_fail(mfut_tensor *t, struct outcome failure);

/* Gives the code of a failure of the last write that is known by now. */
int mfi_tensor_check(const char *call, mfut_tensor *t);

/* For a stream that the program gives up. */
void mfi_stream_close_uses(const char *call, mfut_stream *stream);

#endif
