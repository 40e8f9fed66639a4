/* A work is what one call has put on a stream, with an event behind it. It keeps alive what its
 * commands use, and fails if they, or the works that it reads from, did. A mark is a work with no
 * commands.
 *
 * A failure is one outcome that all whom it reaches share. So it is reported if nobody looks at any
 * of them. */
#ifndef MFUT_DEVICE_WORK_H
#define MFUT_DEVICE_WORK_H

#include "device/memory.h"
#include "device/stream.h"
#include "device/worker.h"
#include "progress/source.h"

#include <semaphore.h>

#define NO_WORK UINT64_MAX

/* What a work can keep alive: a tensor. */
struct counted {
    size_t references;
    size_t of_works; /* those among them that works have */
    void (*on_zero)(struct counted *counted);
};

static inline void counted_release(struct counted *counted)
{
    if (--counted->references == 0)
        counted->on_zero(counted);
}

/* Where a stream waits for the host: for a function, or for a future. A work has at most one. */
struct host_call {
    mfut_host_fn *fn;
    void *arg;
    const char *what;
    struct outcome failure;
    atomic_bool running; /* its fall publishes the failure */

    /* If the backend only has gates. */
    struct worker_task task;
    struct node node; /* in the stream's gates; this and the next are guarded as those are */
    bool may_open;
    bool has_event;
    void *event, *gate;

    /* For a future. */
    struct watcher watcher;
    mfut_future *awaited; /* with a reference, until it has ended */
    sem_t ended;          /* if the backend has no gates */
};

/* The writers of what the program has declared for a kernel of its own. */
struct kernel_inputs {
    size_t references;
    struct outcome failure; /* of those that have finished */
    size_t count, capacity;
    struct work **writers; /* the others, each with a reference */
};

struct work {
    STAILQ_ENTRY(work) link;
    size_t references; /* one is its stream's, until it has finished */
    const char *call;  /* a literal, for messages */
    const char *title; /* for traces: the call, or the name of an operator, which is never freed */
    int64_t traced_from; /* or 0 */
    mfut_stream *stream;
    uint64_t number;
    const struct stream_failure *answers_for; /* it also fails with that, unless this is NULL, */
    uint64_t answers_from;                    /* if that is of this work or a later one */
    bool has_event, finished, holds_slot;
    bool is_private;    /* its failure is not the stream's: it is reported in another way */
    bool is_own_kernel; /* its host function is the program's */
    bool is_seen;       /* only while a list of works is searched for repeats */
    void *event;
    struct outcome failure;
    struct host_call host;

    /* Let go when it finishes. */
    struct block *blocks;
    void *scratch;                /* from malloc */
    mfut_future *future;          /* which the work ends; or NULL */
    size_t result_size;           /* if not 0, the future's value is that much of its first block */
    struct kernel_inputs *inputs; /* further sources; or NULL */
    size_t kept_count, source_count;
    struct counted **kept;
    struct work *sources[];
};

/* Pending while any work is. lifecycle.c gives it its functions. */
INTERNAL struct progress_source mfi_device_source;
INTERNAL size_t mfi_unfinished_works;

/* A work that has room to keep that many things, and for as many sources. It must be committed. */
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

static inline void work_keep(struct work *work, struct counted *counted)
{
    counted->references++;
    counted->of_works++;
    work->kept[work->kept_count++] = counted;
}

static inline void work_keep_block(struct work *work, struct block *block)
{
    block->next = work->blocks;
    work->blocks = block;
}

/* The first failure stands. */
static inline void inherit_failure(struct outcome *heir, const struct outcome *source)
{
    if (!heir->code && source->code)
        *heir = outcome_share(source);
}

/* The work fails if `source`, which may be NULL, does. */
void mfi_work_inherit(struct work *work, struct work *source);

/* Takes in what is known by now of the failures that the work inherits. Tells whether that is all.
 */
bool mfi_work_settle_sources(struct work *work);

/* The stream's next kernel of the program's own fails as `writer`, which may be NULL, does, or with
 * `failure`, which may be a success. */
int mfi_declare_input(const char *call, mfut_stream *stream, struct work *writer,
                      const struct outcome *failure);

/* The inputs may be NULL. */
void mfi_inputs_release(struct kernel_inputs *inputs);

/* The kernel that the program has declared on the work's stream is this work, or lies before it. */
static inline void work_end_declarations(struct work *work)
{
    work->inputs = work->stream->declared;
    work->stream->declared = NULL;
}

/* Makes a stream wait for a work of the same device, which may be NULL. */
int mfi_stream_follow(const char *call, mfut_stream *stream, const struct work *work);

int mfi_work_copy(struct work *work, mfut_copy_direction direction, void *to, const void *from,
                  size_t size);

/* Commits a mark, which gets a future if `f` is not NULL. */
int mfi_mark(const char *call, mfut_stream *stream, mfut_future **f);

/* The same for one that fails if the stream's works from number `first` on did. It ends the
 * declarations, so it is for the program's calls: at other moments those may be half made. */
int mfi_mark_answering(const char *call, mfut_stream *stream, uint64_t first, mfut_future **f);

/* The same for one that answers to a drain, and leaves the declarations alone. */
int mfi_mark_draining(const char *call, mfut_stream *stream, mfut_future **f);

#endif
