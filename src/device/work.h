/* A work is what one call has put on a stream, with an event behind it. It keeps alive what its
 * commands use, and fails if they, or the works that it reads from, did. A mark is a work with no
 * commands. Functions here are called under the lock. */
#ifndef MFUT_DEVICE_WORK_H
#define MFUT_DEVICE_WORK_H

#include "device/lane.h"
#include "device/memory.h"
#include "device/stream.h"

#define NO_WORK UINT64_MAX

/* A function that runs on the host in a stream's order. A work has at most one. */
struct host_call {
    struct errand errand;
    mfut_host_fn *fn;
    void *arg;
    const char *what;
    void *event, *gate; /* if the backend only has gates */
    bool has_event;
    struct fault fault;
    atomic_bool running; /* its fall publishes the fault */
};

struct work {
    STAILQ_ENTRY(work) link;
    size_t references; /* one is its stream's, until it has finished */
    const char *call;  /* a literal, for messages */
    const char *title; /* for traces: the call, or the name of an operator, which is never freed */
    int64_t traced_from; /* or 0 */
    mfut_stream *stream;
    uint64_t number;
    uint64_t answers_from; /* it also fails if its stream's works from this one did; or NO_WORK */
    bool has_event, finished, holds_slot;
    bool refused;           /* the call that built it has reported a failure */
    bool future_is_private; /* the program learns of its failure in other ways, if it cares */
    void *event;
    struct fault fault;
    struct host_call host;

    /* Let go when it finishes. */
    struct block *blocks;
    void *scratch;       /* from malloc */
    mfut_future *future; /* which the work ends; or NULL */
    size_t result_size;  /* if not 0, the future's value is that much of its first block */
    size_t tensor_count, source_count;
    mfut_tensor **tensors;
    struct work *sources[];
};

/* A work that has room for that many tensors, and as many sources. It must be committed. */
int mfi_work_begin(const char *call, mfut_stream *stream, size_t room, struct work **work);

/* Records the work's event behind all that its stream has. A failure's reason is left for
 * mfi_take_reason. */
int mfi_work_record_event(struct work *work);

/* Puts the work behind its commands, and gives `code` or a failure of its own. One that failed
 * still keeps its memory until its commands have run. It stays valid until the lock is let
 * go, or works are finished. */
int mfi_work_commit(struct work *work, int code);

/* As mfi_work_commit, with a future of its end, for which `handle` may be NULL. */
int mfi_work_commit_with_future(struct work *work, int code, mfut_future **handle);

static inline struct work *work_retain(struct work *work)
{
    work->references++;
    return work;
}

/* The work may be NULL. */
void mfi_work_release(struct work *work);

static inline void work_keep_block(struct work *work, struct block *block)
{
    block->next = work->blocks;
    work->blocks = block;
}

/* The work fails if `source`, which may be NULL, does. */
void mfi_work_inherit(struct work *work, struct work *source);

/* Makes a stream wait for a work of the same device, which may be NULL. */
int mfi_stream_follow(const char *call, mfut_stream *stream, const struct work *work);

int mfi_work_copy(struct work *work, mfut_copy_direction direction, void *to, const void *from,
                  size_t size);
int mfi_work_call(struct work *work, const char *what, mfut_host_fn *fn, void *arg);

/* Makes the work's stream wait for one of its sources, on any device. It uses the work's host call.
 */
int mfi_work_follow_foreign(struct work *work, struct work *source);

/* Commits a mark. If `first` is not NULL it answers for the works from there, and moves that on. If
 * `f` is not NULL it gets a future. */
int mfi_mark(const char *call, mfut_stream *stream, uint64_t *first, mfut_future **f);

/* Finishes the works of a device that are over. Tells whether there were any. */
bool mfi_finish_works(mfut_device *device);

/* Lets go of the lock, and drives progress until some work of the device has finished. False, at
 * once, if there is none or this thread cannot wait. */
bool mfi_await_any_work(mfut_device *device, struct dispatch_frame *deferral);

#endif
