/* Tensors, and their memory. */
#ifndef MFUT_DEVICE_TENSOR_H
#define MFUT_DEVICE_TENSOR_H

#include "device/work.h"

/* What one stream has done with a tensor. The program's own kernels come after the call that
 * declares them, so their event can be recorded only when the tensor is next needed. */
struct use {
    struct use *next;
    mfut_tensor *tensor;
    mfut_stream *stream;
    struct work *last;            /* with a reference; or NULL */
    bool open, open_writes;       /* kernels were declared, and no event is behind them yet */
    uint64_t opened_at;           /* the number of the stream's next work then */
    struct kernel_inputs *inputs; /* of those that write, with a reference; or NULL */
    size_t loans, writing_loans;  /* each keeps it open */
    /* In the stream's declared_uses, if kernels ever were declared. The memory must then outlast
     * all that the stream has at the tensor's release. */
    struct node declared;
};

/* A write that goes onto a stream only when it can run, or when another access has to follow it. */
struct pending_write {
    int (*start)(struct pending_write *write);
};

struct mfut_tensor {
    struct counted counted;
    mfut_device *device;
    DLTensor view;
    int64_t shape[MFUT_MAX_DIMS];
    size_t size;
    bool is_readonly;
    struct block *block;                   /* its memory; or else another library's, */
    void (*delete_foreign)(void *foreign); /* which this frees, as a callback */
    void *foreign;
    struct use *uses;
    struct work *writer;           /* the last, with a reference; or NULL */
    struct outcome failure;        /* of a later write that never became a work */
    struct pending_write *pending; /* later than those; or NULL */
    struct node spent;             /* in the list of its one stream */
    struct embedded_callback deletion;
};

/* A tensor with no memory yet. */
int mfi_tensor_new(const char *call, mfut_device *device, DLDataType type, int ndim,
                   const int64_t shape[], mfut_tensor **t);

/* A tensor of that type and shape, with memory, for which it may let go of the lock. */
int mfi_tensor_like(const char *call, mfut_device *device, const DLTensor *model,
                    struct dispatch_frame *deferral, mfut_tensor **t);

/* The same for a tensor that a work on `stream` will write first. Its memory may be what earlier
 * works there still use, so that work must keep the tensor even if it fails. */
int mfi_tensor_for_output(const char *call, mfut_stream *stream, const DLTensor *model,
                          struct dispatch_frame *deferral, mfut_tensor **t);

/* The tensor may be NULL. */
void mfi_tensor_release(mfut_tensor *t);

/* Has a mark keep the tensor for all that the use's stream has so far. */
void mfi_use_keep_memory(struct use *use);

#endif
