/* Devices, streams and tensors, in the same graph as messages. The conventions of <mfut.h> hold.
 *
 * Work goes onto the calling thread's current stream for its device, and the call returns without
 * waiting for it. It runs after whatever wrote its tensors, on any stream, and it fails if that
 * did. Memory is reused only after the work that uses it. The end of device work is noticed by
 * progress, as that of a message is.
 *
 * Each device has a throttle of 32 launches in flight, or of MFUT_MAX_INFLIGHT in the environment.
 * An operator or a copy that finds it full drives progress until a slot is free, unless it is part
 * of a launch that holds one. In a callback it waits only while the device has work to finish, and
 * otherwise goes over the limit: the launches in flight may be waiting for that very callback.
 *
 * Whatever reaches a backend can give MFUT_ERR_DEVICE. <mfut/backend.h> adds backends and kernels.
 */
#ifndef MFUT_DEVICE_H
#define MFUT_DEVICE_H

#include <dlpack/dlpack.h>
#include <mfut.h>
#include <mfut/backend.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A device lasts as long as the process, and is never released. */
typedef struct mfut_device mfut_device;

/* A queue of work on one device, which runs in order. */
typedef struct mfut_stream mfut_stream;

/* Contiguous elements in row-major order on one device, with at most MFUT_MAX_DIMS dimensions. */
typedef struct mfut_tensor mfut_tensor;

/** Find a device by name, and start it on first use.
 *
 * A name is that of a backend, with a colon and an index unless that is 0: "cpu", "opencl:0",
 * "cuda:1". With "local" as the index, as in "cuda:local", the ranks of a node take its devices in
 * turn, by the node-local rank that their launcher has put in the environment.
 *
 * Errors: MFUT_ERR_NOT_FOUND, which says why, also for a backend with no driver; MFUT_ERR_ARG for a
 * bad MFUT_MAX_INFLIGHT; those of mfut_backend_load, for the files in MFUT_BACKENDS. */
MFUT_API int mfut_device_get(const char *name, mfut_device **device);

/** Count the devices of a backend.
 *
 * With no driver there are 0.
 *
 * Errors: MFUT_ERR_NOT_FOUND for an unknown backend. */
MFUT_API int mfut_device_count(const char *backend, int *count);

/** Give a device's full name, such as "cpu:0".
 *
 * NULL gives "". */
MFUT_API const char *mfut_device_name(const mfut_device *device);

/* What mfut_device_leave needs. Its contents are the library's. */
typedef struct {
    void *reserved[4];
} mfut_device_guard;

/** Make a device this thread's current one, also in its own runtime, such as CUDA's.
 *
 * This is for the program's own calls to that runtime. Guards nest. The library does the same
 * around each of its own calls, so it leaves the current device as it found it. */
MFUT_API int mfut_device_enter(mfut_device *device, mfut_device_guard *guard);

/** Restore the device that was current before mfut_device_enter.
 *
 * For NULL, or the guard of a failed call, it does nothing. */
MFUT_API void mfut_device_leave(mfut_device_guard *guard);

/** Give the device of this thread's innermost guard, or NULL. */
MFUT_API mfut_device *mfut_device_current(void);

/** Launch some work once a device's throttle has room for it.
 *
 * This is mfut_throttle_submit, and never blocks. launch has the streams that are current on the
 * thread that runs it. Its slot is held until its future has ended, and the work that it put on the
 * device, and any behind its value, has finished. Launches whose bytes together pass the device's
 * memory limit take turns. */
MFUT_API int mfut_device_submit(mfut_device *device, size_t bytes, mfut_task_fn *launch, void *arg,
                                mfut_future **f);

/** Make a future that ends when all launches and all work given to a device so far have finished.
 *
 * It fails as a launch, or a stream's work, has since the last drain. */
MFUT_API int mfut_device_drain(mfut_device *device, mfut_future **f);

/** Limit the memory that a device's tensors and cache may take.
 *
 * The default is MFUT_UNLIMITED. When this or the device runs out, an allocation frees the cache,
 * and waits for the work in flight, that of held streams too, before it gives MFUT_ERR_NOMEM. */
MFUT_API int mfut_device_limit_memory(mfut_device *device, size_t bytes);

/** Give a device's cached memory back to its backend.
 *
 * Errors: MFUT_ERR_STATE if the backend's frees wait for its streams, as CUDA's do, and one of
 * those is held by a future or a host function. */
MFUT_API int mfut_device_empty_cache(mfut_device *device);

typedef struct {
    size_t struct_size;
    size_t inflight, peak_inflight; /* slots of the throttle */
    size_t queued;                  /* launches that wait for one */
    size_t stalls;                  /* launches, operators and copies that had to wait */
    double stall_seconds;
    size_t bytes_in_use, peak_bytes_in_use; /* by tensors, and by work that has not finished */
    size_t bytes_cached;
    size_t allocations, cache_hits; /* blocks from the backend, and from the cache */
    size_t operators;
    size_t fallbacks; /* those of them that ran on the cpu for want of a kernel */
} mfut_device_stats;

/** Read a device's counters.
 *
 * Set stats->struct_size first. Those of the throttle start again with the library. */
MFUT_API int mfut_device_get_stats(mfut_device *device, mfut_device_stats *stats);

/** Create a stream: a queue whose work runs in order, beside that of other streams. */
MFUT_API int mfut_stream_create(mfut_device *device, mfut_stream **stream);

/** Use a stream of the program's own: a cl_command_queue that runs in order, or a CUstream.
 *
 * It stays the program's, and may be destroyed after mfut_stream_release, or after the last
 * mfut_finalize, which ends the adoption. Adopting it again gives the same stream, with one more
 * release due.
 *
 * Errors: MFUT_ERR_NOT_FOUND for an unknown backend, or one with no driver; MFUT_ERR_STATE if the
 * backend cannot adopt; MFUT_ERR_ARG for a stream that it cannot use. */
MFUT_API int mfut_stream_adopt(const char *backend, void *native_stream, mfut_stream **stream);

/** Give the device of a stream, or NULL for NULL.
 *
 * A stream in the program's own context has a device for that context, whose tensors and further
 * streams are in it too. The last mfut_finalize lets go of the context, unless such tensors remain.
 */
MFUT_API mfut_device *mfut_stream_device(const mfut_stream *stream);

/** Make a future of an event of the program's own: a cl_event, or a CUevent.
 *
 * It ends when the event has finished, and fails if that did. The event stays the program's. A
 * cl_event may be released at once; a CUevent must not be recorded again or destroyed until the
 * future has ended. A cancel or a deadline ends the future alone, and finalizing waits for it.
 *
 * Errors are as for mfut_stream_adopt. */
MFUT_API int mfut_from_event(const char *backend, void *native_event, mfut_future **f);

/** Make a stream's later work wait until a future has ended, without blocking the host.
 *
 * If f fails, the stream goes on and its next future fails; so does what the program's next kernel
 * there writes. Most futures end only during progress, so wait for a held stream through
 * mfut_stream_future, not with clFinish or its like. Enqueue first whatever device work f needs,
 * even by way of other ranks: streams may share a hardware queue. */
MFUT_API int mfut_stream_wait(mfut_stream *stream, mfut_future *f);

/** Run a function as a callback, once a stream's work so far has finished.
 *
 * The functions of one stream run in the order of these calls, and may start any MPI call. Each
 * ends its result as a task does. The stream does not wait for it unless mfut_stream_wait says so.
 * If the stream has a failure that no mfut_stream_future has taken yet, start is skipped and f
 * fails with that. A cancel skips it too. */
MFUT_API int mfut_stream_enqueue(mfut_stream *stream, mfut_task_fn *start, void *arg,
                                 mfut_future **f);

/** Give this thread's current stream for a device.
 *
 * It is borrowed. Until a thread sets one, it is the device's default stream, which threads share.
 */
MFUT_API int mfut_stream_current(mfut_device *device, mfut_stream **stream);

/** Make a stream this thread's current one for its device.
 *
 * *previous, unless previous is NULL, is the one before, borrowed. A change made in the callback of
 * a future with tensors ends with that callback. */
MFUT_API int mfut_stream_set_current(mfut_stream *stream, mfut_stream **previous);

/** Give up a stream from mfut_stream_create or mfut_stream_adopt.
 *
 * Its work goes on. NULL does nothing. */
MFUT_API void mfut_stream_release(mfut_stream *stream);

/** Give the backend's own handle of a stream: a cl_command_queue, a CUstream.
 *
 * It is borrowed, until the stream is released or the last mfut_finalize. On failure it is NULL. */
MFUT_API void *mfut_stream_native(mfut_stream *stream);

/** Make a future that ends when a stream's work so far has finished.
 *
 * That includes the program's own kernels. It fails if any work has since the last such future. */
MFUT_API int mfut_stream_future(mfut_stream *stream, mfut_future **f);

/* Gives 0, or a code that fails the stream's work; mfut_backend_fail adds a message. */
typedef int mfut_host_fn(void *arg);

/** Run a function on the host, in a stream's order.
 *
 * It runs on a thread of the library's after the stream's earlier work, and later work waits for
 * it. This is how the program's own kernels run on the cpu. It may block and may set promises, but
 * may not call MPI or wait for its own stream. */
MFUT_API int mfut_stream_call(mfut_stream *stream, mfut_host_fn *fn, void *arg);

/** Create a tensor.
 *
 * host_data is copied before the call returns. If it is NULL the elements are undefined.
 *
 * Errors: MFUT_ERR_ARG for a negative extent, too many dimensions, elements that are not whole
 * bytes, or a size that overflows. */
MFUT_API int mfut_tensor_create(mfut_device *device, DLDataType type, int ndim,
                                const int64_t shape[], const void *host_data, mfut_tensor **t);

/** Take one more reference to a tensor.
 *
 * Returns t, which may be NULL. */
MFUT_API mfut_tensor *mfut_tensor_retain(mfut_tensor *t);

/** Give up one reference to a tensor.
 *
 * Work that has been enqueued may go on using it. NULL does nothing. */
MFUT_API void mfut_tensor_release(mfut_tensor *t);

/** Give the device of a tensor, or NULL for NULL. */
MFUT_API mfut_device *mfut_tensor_device(const mfut_tensor *t);

/** Give a tensor's type and shape, which are borrowed.
 *
 * description->data is NULL: mfut_tensor_use gives the memory. */
MFUT_API int mfut_tensor_describe(const mfut_tensor *t, DLTensor *description);

/** Copy a tensor to a device, which may be its own. */
MFUT_API int mfut_tensor_to(mfut_tensor *t, mfut_device *device, mfut_tensor **out);

/** Replace a tensor's elements, in the order of the current stream.
 *
 * host_data is copied before the call returns. A tensor that had failed is good again.
 *
 * Errors: MFUT_ERR_STATE for a read-only tensor. */
MFUT_API int mfut_tensor_write(mfut_tensor *t, const void *host_data);

/** Make a future whose value is a tensor's elements, on the host. */
MFUT_API int mfut_tensor_read(mfut_tensor *t, mfut_future **bytes);

/** Get a tensor's memory, for the program's own kernels on a stream.
 *
 * The stream waits for the tensor's earlier readers and writers on other streams. What the program
 * then enqueues there, up to the next call that takes this tensor, counts as writing it; call this
 * again before more. Its memory is not reused until all that the stream had at the last release has
 * finished. view->data is the backend's handle: a pointer, a cl_mem, a CUdeviceptr. view may be
 * NULL.
 *
 * The declarations before a kernel belong together: what it writes fails if any of those tensors
 * has. They run until the stream's next host function or future, a drain, or a call that takes one
 * that is written.
 *
 * Errors: MFUT_ERR_ARG for a stream of another device; MFUT_ERR_STATE for a read-only tensor. */
MFUT_API int mfut_tensor_use(mfut_tensor *t, mfut_stream *stream, DLTensor *view);

/** Get a tensor's memory, for kernels that only read it.
 *
 * This is mfut_tensor_use, except that readers on several streams do not wait for each other. */
MFUT_API int mfut_tensor_use_readonly(mfut_tensor *t, mfut_stream *stream, DLTensor *view);

/** Apply an operator to tensors of one device, and get a new tensor there.
 *
 * Built in, for float32: add(a, b), of equal shapes; relu(x); linear(x[n, in], w[out, in], b[out]),
 * which is x times w transposed plus b; and log_softmax(x) and argmax(x) over the last dimension.
 * argmax gives int64, the first of equals. If the device's backend has no kernel for the operator,
 * the cpu's runs on copies.
 *
 * Errors: MFUT_ERR_NOT_FOUND for an unknown operator, or one with no kernel; MFUT_ERR_ARG for
 * mismatched shapes or devices, or a wrong count; MFUT_ERR_TYPE for a wrong element type. */
MFUT_API int mfut_tensor_op(const char *name, mfut_tensor *const inputs[], size_t count,
                            mfut_tensor **output);

/** Send a tensor's elements, once the work that writes it has finished.
 *
 * Plain MPI_Recv can take them. The send starts during progress. Tensor sends to one rank on one
 * communicator start in the order of their calls, but a plain MPI_Send can overtake them. If the
 * work failed, an empty message goes in their place, and the future fails.
 *
 * Errors: MFUT_ERR_LIMIT for more than INT_MAX elements; others as for mfut_isend. */
MFUT_API int mfut_tensor_isend(mfut_tensor *t, int dest, int tag, MPI_Comm comm, mfut_future **f);

/** Receive a tensor's elements.
 *
 * The receive is posted at once, and is a write: later users of t come after it, and fail if it
 * does. A cancel before there is such a user leaves t as it was. It holds back no stream but
 * theirs, as mfut_stream_wait would, so enqueue a step's sends before them. A borrower that still
 * has t is such a user from this call on, and so is a stream from when it waits for f. The future
 * ends, with its status, when the elements are on the device. A message that is too short fails it
 * with MFUT_ERR_TYPE.
 *
 * Errors: MFUT_ERR_STATE for a read-only tensor; others as for mfut_tensor_isend. */
MFUT_API int mfut_tensor_irecv(mfut_tensor *t, int source, int tag, MPI_Comm comm, mfut_future **f);

/** Lend a tensor to another library.
 *
 * Whatever the borrower enqueues on stream, until it calls the deleter, counts as writing t. For a
 * borrower that knows no streams give NULL: the call then returns when the elements are ready and
 * no work uses them, and the borrower must have finished before anything else does.
 *
 * Errors: the code of t's failure, if that is known; MFUT_ERR_STATE for a read-only tensor. */
MFUT_API int mfut_tensor_to_dlpack(mfut_tensor *t, mfut_stream *stream, DLManagedTensor **managed);

/** Take over another library's tensor, without a copy.
 *
 * Whatever is still writing it must be on stream, whose device it must be on. Its deleter runs, as
 * a callback does, when the tensor has been released and no work uses it. If the call fails, it is
 * still the caller's.
 *
 * Errors: MFUT_ERR_ARG if it is on another device or in another context, is not contiguous, or has
 * a byte_offset into memory that is no pointer. */
MFUT_API int mfut_tensor_from_dlpack(DLManagedTensor *managed, mfut_stream *stream,
                                     mfut_tensor **t);

struct DLManagedTensorVersioned;

/** Lend a tensor as mfut_tensor_to_dlpack does, in the versioned form of DLPack 1.
 *
 * flags is 0, or DLPACK_FLAG_BITMASK_READ_ONLY for a loan that only reads. That of a read-only
 * tensor always has the flag.
 *
 * Errors: also MFUT_ERR_STATE if mfut was built with an older DLPack header. */
MFUT_API int mfut_tensor_to_dlpack_versioned(mfut_tensor *t, mfut_stream *stream, uint64_t flags,
                                             struct DLManagedTensorVersioned **managed);

/** Take over a tensor as mfut_tensor_from_dlpack does, in the versioned form of DLPack 1.
 *
 * If it has the read-only flag, so has the new tensor, and calls that would write it are refused.
 *
 * Errors: also MFUT_ERR_ARG for another major version; MFUT_ERR_STATE if mfut was built with an
 * older DLPack header. */
MFUT_API int mfut_tensor_from_dlpack_versioned(struct DLManagedTensorVersioned *managed,
                                               mfut_stream *stream, mfut_tensor **t);

/** End a future, at once, with tensors whose work may still be running.
 *
 * It retains them, and records an event on the current stream of each of their devices. Links and
 * collections inherit the events, and these heed them:
 *
 * - a wait makes the waiter's current streams wait for them, without blocking the host;
 * - a callback or then function runs with streams from a pool made current, and ordered after them;
 * - an MPI request completes, and a throttle's slot is given back, only when they have finished,
 *   and the request fails if their work did;
 * - a remote caller, or a fetch, gets the bytes of a single tensor, once its work has finished.
 *
 * Errors are as for mfut_set_result. */
MFUT_API int mfut_set_tensors(mfut_future *f, mfut_tensor *const tensors[], size_t count);

/** Look at the tensors that a future ended with.
 *
 * They are borrowed from f. It synchronizes nothing. Either output may be NULL. Returns the
 * future's code.
 *
 * Errors: MFUT_ERR_PENDING if f has not ended; MFUT_ERR_TYPE if it holds no tensors. */
MFUT_API int mfut_tensors(const mfut_future *f, mfut_tensor *const **tensors, size_t *count);

#ifdef __cplusplus
}
#endif

#endif
