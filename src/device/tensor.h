/* Tensors, and the order of the works that use them. Functions here are called under the lock. */
#ifndef MFUT_DEVICE_TENSOR_H
#define MFUT_DEVICE_TENSOR_H

#include "device/work.h"

enum access { ACCESS_READ, ACCESS_OVERWRITE };

/* What one stream has done with a tensor. The program's own kernels come after the call that
 * declares them, so their event can be recorded only when the tensor is next needed. */
struct use {
    struct use *next;
    mfut_stream *stream;
    struct work *last;      /* with a reference; or NULL */
    bool open, open_writes; /* kernels were declared, and no event is behind them yet */
    uint64_t opened_at;     /* the number of the stream's next work then */
    bool declared; /* ever: the memory must outlast all that the stream has at its release */
};

struct mfut_tensor {
    size_t references;
    mfut_device *device;
    DLTensor view;
    int64_t shape[MFUT_MAX_DIMS];
    size_t size;
    struct block *block;      /* its memory; or else */
    DLManagedTensor *foreign; /* another library's */
    struct use *uses;
    struct work *writer; /* the last, with a reference; or NULL */
    struct embedded_callback deletion;
};

/* A tensor with no memory yet. */
int mfi_tensor_new(const char *call, mfut_device *device, DLDataType type, int ndim,
                   const int64_t shape[], mfut_tensor **t);

/* A tensor of that type and shape, with memory, for which it may let go of the lock. */
int mfi_tensor_like(const char *call, mfut_device *device, const DLTensor *model,
                    struct dispatch_frame *deferral, mfut_tensor **t);

/* The tensor may be NULL. */
void mfi_tensor_release(mfut_tensor *t);

/* Makes a work's stream wait for what the access conflicts with, and has the work keep the tensor.
 */
int mfi_work_access(struct work *work, mfut_tensor *t, enum access access);

/* After a commit that succeeded: later accesses must heed this one. */
void mfi_work_record_access(struct work *work, mfut_tensor *t, enum access access);

/* As mfut_tensor_use. */
int mfi_tensor_declare(const char *call, mfut_tensor *t, mfut_stream *stream, bool writes);

/* transfer.c */

/* As mfut_tensor_read, on a given stream. It may let go of the lock. */
int mfi_tensor_read(const char *call, mfut_tensor *t, mfut_stream *stream,
                    struct dispatch_frame *deferral, mfut_future **bytes);

/* Commits a work, which has failed if `code` says so, as one that overwrites t. If there is a block
 * on the host, the work keeps it and copies from it. `f` may be NULL for no future. */
int mfi_work_fill(struct work *work, int code, mfut_tensor *t, struct block *block,
                  mfut_future **f);

#endif
