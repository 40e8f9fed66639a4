/* A stream's state, and its life in the backend. */
#ifndef MFUT_DEVICE_STREAM_H
#define MFUT_DEVICE_STREAM_H

#include "device/device.h"

enum stream_role {
    STREAM_DEFAULT,
    STREAM_POOLED,   /* for callbacks */
    STREAM_TRANSFER, /* for what must not wait behind the program's work, or hold that up */
    STREAM_CREATED,
    STREAM_RELEASED, /* a created one, to be used again once it is idle */
    STREAM_ADOPTED
};

/* The last failure of some kind among a stream's works. */
struct stream_failure {
    struct outcome outcome;
    uint64_t number;
};

/* Threads borrow streams without counting, so none is ever freed. */
struct mfut_stream {
    mfut_stream *next; /* of its device */
    mfut_device *device;
    enum stream_role role;
    bool started; /* it has `native`: until the library stops, or an adopted one is given back */
    void *native;
    size_t adoptions;             /* that have not been released */
    unsigned generation;          /* how often it has been adopted anew */
    mfut_future *last_work;       /* of an adopted one that has none left; or NULL */
    unsigned lent;                /* to how many running callbacks, if it is pooled */
    const struct launch *used_by; /* the running one, if it has put work here */

    struct worker *worker; /* for host functions, if the backend only has gates; or NULL */
    struct list gates;     /* closed ones, oldest first; guarded by the mutex of host_call.c */
    struct list enqueued;  /* the functions of mfut_stream_enqueue: see sequence.h */

    struct list spent; /* released tensors that only its works use, newest first */

    struct list declared_uses;      /* of tensors, by the program's own kernels */
    struct kernel_inputs *declared; /* for its next kernel, with a reference; or NULL */

    STAILQ_HEAD(, work) works; /* unfinished, oldest first */
    size_t unfinished;
    uint64_t next_number; /* works count from 0 */
    uint64_t held_until;  /* works below this number may be waiting for a future */
    struct stream_failure failure;
    struct stream_failure own_failure;          /* one that may be of the program's own kernels */
    uint64_t first_unreported, first_undrained; /* what the next future, and drain, answers for */
};

/* NULL if there is no memory. */
mfut_stream *mfi_stream_add(mfut_device *device, enum stream_role role);
int mfi_stream_start(const char *call, mfut_stream *stream);

/* For an idle stream. */
void mfi_stream_stop(mfut_stream *stream);

/* For when the library stops. Until then a drain may ask for them. */
void mfi_stream_forget_failures(mfut_stream *stream);

/* The program may have destroyed such a stream, so nothing more goes onto it. */
static inline bool is_given_back(const mfut_stream *stream)
{
    return stream->role == STREAM_ADOPTED && (stream->adoptions == 0 || !stream->started);
}

static inline bool takes_work(const mfut_stream *stream)
{
    return stream->started && !is_given_back(stream);
}

static inline bool may_be_held(const mfut_stream *stream)
{
    return stream->next_number - stream->unfinished < stream->held_until;
}

/* The stream's next work, and the program's kernels before that, may wait for a future. */
static inline void note_held(mfut_stream *stream)
{
    stream->held_until = stream->next_number + 1;
}

#endif
