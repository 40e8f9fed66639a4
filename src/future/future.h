/* A future's state, its references and its watchers. docs/architecture.md draws its states.
 *
 * A future is freed when it has settled and has neither handles nor references. So whatever is
 * going to end a future needs no reference to it, and nor does a watcher while it is attached or
 * running. */
#ifndef MFUT_FUTURE_FUTURE_H
#define MFUT_FUTURE_FUTURE_H

#include "base/slab.h"
#include "base/tally.h"
#include "future/observer.h"
#include "future/outcome.h"
#include "future/runtime.h"

#include <mfut/work.h>

/* The states from STATE_AUTOMATIC to STATE_LINKED are pending, and say who may set the future. */
enum state {
    STATE_FREE,
    STATE_AUTOMATIC,    /* nobody: it ends by itself */
    STATE_PROMISE,      /* anyone, with effect at once */
    STATE_RESULT,       /* anyone, with effect when its running function returns */
    STATE_STAGED_VALUE, /* a result with its outcome in place */
    STATE_STAGED_LINK,  /* a result with a reference to `upstream` */
    STATE_LINKED,       /* its own watcher is on `upstream` */
    STATE_ENDED,        /* exactly one ready queue or thread has the duty to run its watchers */
    STATE_SETTLED       /* no watcher is left; attaching one makes it ENDED again */
};

enum {
    FLAG_CANCEL_REQUESTED = 1,
    FLAG_SHIELD = 2,
    FLAG_WATCHER_SPARE = 4,    /* the first callback may use the future's own watcher */
    FLAG_WATCHER_LENT = 8,     /* and has done so */
    FLAG_HANDLER_RUNNING = 16, /* whoever runs the cancel handler will run the watchers too */
    FLAG_PROMISE = 32,         /* made by mfut_create */
    FLAG_RELAYS_TAKEN = 64,
    FLAG_LOST_STEP = 128, /* an mfut_chain on it, or on a future that it waits for, failed */

    /* These are for finalizing: see future/closing.h. */
    FLAG_CLOSING_ASKED = 256,  /* the request to cancel is finalizing's alone */
    FLAG_CLOSING_MET = 512,    /* it was pending while finalizing */
    FLAG_CLOSING_FRESH = 1024, /* the next sweep spares it */
    FLAG_GENERATION_ONE = 2048 /* the lowest bit of a number */
};

/* Watchers run in the order attached, with one exception. Where callbacks have to wait, for
 * another thread or for a callback that blocks, relays go ahead of them. */
enum watcher_class {
    WATCHER_CALLBACK, /* may call MPI or the application */
    WATCHER_WAKER,    /* may run on any thread */
    WATCHER_RELAY     /* likewise, and passes the ending on to another future */
};

struct watcher;
struct watcher_type {
    void (*run)(struct watcher *watcher, mfut_future *ended);
    enum watcher_class class;
};

struct watcher {
    struct node node;
    const struct watcher_type *type;
};

/* A watcher with a function of the application. */
struct continuation {
    struct watcher watcher;
    union {
        mfut_then_fn *then;
        mfut_task_fn *task;
        mfut_callback_fn *callback;
        mfut_destroy_fn *destroy;
    };
    void *arg;
};

enum wait_kind {
    WAIT_NONE,            /* for no other rank */
    WAIT_RECEIVE,         /* for a message from `rank`, with `tag` */
    WAIT_SEND,            /* for `rank` to receive one */
    WAIT_COLLECTIVE,      /* for all ranks to make collective call `number` of the communicator */
    WAIT_MEETING,         /* for all ranks to be in `call`, which none leaves before that */
    WAIT_CALLEE,          /* for `rank` to serve remote calls */
    WAIT_UNKNOWN_REQUEST, /* for MPI; the kinds after this one wait for no other rank */
    WAIT_SLOT,            /* for room in a throttle */
    WAIT_DRAIN,           /* for a throttle's work */
    WAIT_TIME
};

/* What a future, a request or a blocking call needs of other ranks, for the watchdog. */
struct peer_wait {
    const char *call; /* a literal, or NULL */
    MPI_Comm comm;
    int rank; /* in `comm` */
    union {
        int tag;
        int number;
    };
    enum wait_kind kind;
};

struct producer;

/* A future in words, as in "receive" and " from rank 1, tag 7". The pointers are to literals. */
struct description {
    const char *kind;
    const char *category;
    const char *hint; /* lines on why it may be stuck, or NULL */
    struct peer_wait wait;
    /* In place of that, for work with many: gives the first wait at or after *index, and moves
     * *index past it. False if there is none. */
    bool (*next_wait)(const struct producer *producer, size_t *index, struct peer_wait *wait);
    char detail[160];
};

/* The work behind a future. It lives until the future is freed. */
struct producer_type {
    void (*cancel)(struct producer *producer); /* the future may have just ended */
    void (*dispose)(struct producer *producer);
    /* Gives the inputs of a collection. NULL for other work. */
    mfut_future *const *(*inputs)(struct producer *producer, size_t *count);
    /* `describe` may be NULL, and reads only what never changes. */
    const char *kind;
    void (*describe)(const struct producer *producer, struct description *description);
    const char *while_queued; /* what to say while it has no upstream and is not running */
    bool needs_all_inputs;
    bool cancel_is_callback;
    bool is_polled;   /* it is the first member of a struct pollable */
    bool is_passive;  /* it does nothing but wait for other futures */
    bool is_accepted; /* finalizing lets it run to its end, and reports it if it does not */
};

struct producer {
    const struct producer_type *type;
    mfut_future *future;
    struct deferred_call cancellation;
};

/* The lock guards every field, but the outcome may be read freely once an acquiring load of the
 * state has seen that it ended. An automatic future's outcome is its producer's until then. */
struct mfut_future {
    spinlock lock;
    _Atomic uint8_t state;
    _Atomic uint16_t flags;
    uint32_t handles;                /* the application's */
    uint32_t refs;                   /* the library's own references */
    _Atomic uint32_t observer_index; /* the observer's own; 0 for none, and in a free slot */
    _Alignas(16) struct outcome outcome;
    struct list watchers;
    union {
        mfut_future *upstream;   /* while pending: the parent or the source, or NULL */
        mfut_future *next_ready; /* while ended */
    };
    struct producer *producer;
    struct continuation own; /* on `upstream`, or lent to the first callback */
};

_Static_assert(sizeof(mfut_future) <= SLOT_SIZE, "a future must fit in a slot");
_Static_assert(offsetof(mfut_future, outcome) == SLOT_HEADER,
               "mfi_future_try_ref reads a free slot's header");

HOT_INLINE bool future_has_ended(const mfut_future *f)
{
    return load_acquire(&f->state) >= STATE_ENDED;
}

HOT_INLINE bool future_is_settled(const mfut_future *f)
{
    return load_acquire(&f->state) == STATE_SETTLED;
}

HOT_INLINE bool has_flag(const mfut_future *f, unsigned flags)
{
    return load_relaxed(&f->flags) & flags;
}

/* Under the lock. The release pairs with mfut_cancel_requested. */
HOT_INLINE void change_flags(mfut_future *f, unsigned set, unsigned clear)
{
    store_release(&f->flags, (uint16_t)((load_relaxed(&f->flags) | set) & ~clear));
}

/* Whether the program has asked to cancel f. Unlike finalizing's request, that one skips queued
 * work, and travels on to what f waits for. */
HOT_INLINE bool program_cancelled(const mfut_future *f)
{
    return (load_relaxed(&f->flags) & (FLAG_CANCEL_REQUESTED | FLAG_CLOSING_ASKED)) ==
           FLAG_CANCEL_REQUESTED;
}

/* What a new future inherits from one that it waits for. */
HOT_INLINE unsigned inherited_flags(const mfut_future *f)
{
    return load_relaxed(&f->flags) & FLAG_LOST_STEP;
}

/* The outcome of an ended future, for one that ends as it does. */
HOT_INLINE struct outcome future_share_outcome(const mfut_future *f)
{
    return unlikely(has_flag(f, FLAG_LOST_STEP)) && f->outcome.code == 0
               ? mfi_outcome_of_lost_step()
               : outcome_share(&f->outcome);
}

/* A future that no thread can see yet: fill it in, then call future_publish or future_discard. */
HOT_INLINE mfut_future *future_alloc(unsigned flags)
{
    mfut_future *f = slot_alloc(SLAB_FUTURES);
    if (unlikely(!f))
        return NULL;
    if (unlikely(load_relaxed(&mfi_runtime.phase) != PHASE_RUNNING))
        flags |= mfi_flags_of_late_future();
    store_relaxed(&f->flags, (uint16_t)flags);
    f->refs = 0;
    f->watchers.first = NULL;
    f->upstream = NULL;
    f->producer = NULL;
    return f;
}

static inline void future_discard(mfut_future *f)
{
    if (f)
        slot_free(SLAB_FUTURES, f);
}

static inline void future_set_producer(mfut_future *f, struct producer *producer,
                                       const struct producer_type *type)
{
    producer->type = type;
    producer->future = f;
    f->producer = producer;
}

/* An unpublished future with a producer, at the start of a cell; or NULL if there is no memory. */
HOT_INLINE void *producer_create(const struct producer_type *type, unsigned flags)
{
    mfut_future *f = future_alloc(flags);
    struct producer *producer = f ? cell_alloc() : NULL;
    if (likely(producer))
        future_set_producer(f, producer, type);
    else
        future_discard(f);
    return producer;
}

/* The dispose function of such a producer, if it owns nothing. */
void mfi_producer_free(struct producer *producer);

/* An unpublished future that its maker ends, with nothing but a `kind`; or NULL. */
static inline mfut_future *future_of_type(const struct producer_type *type)
{
    struct producer *producer = producer_create(type, FLAG_WATCHER_SPARE);
    return producer ? producer->future : NULL;
}

/* Undoes producer_create. */
static inline void producer_discard(struct producer *producer)
{
    future_discard(producer->future);
    cell_free(producer);
}

/* Makes f pending, and puts a handle out unless that is declined. From here on mfut_finalize may
 * find and cancel it; the release pairs with mfi_future_try_ref. */
HOT_INLINE void future_publish_as(enum state state, mfut_future *f, mfut_future **handle)
{
    invariant(load_relaxed(&f->state) == STATE_FREE);
    f->handles = handle != NULL;
    if (is_tracing())
        mfi_observer->created(f);
    tally(TALLY_CREATED);
    store_release(&f->state, (uint8_t)state);
    if (handle)
        *handle = f;
}

HOT_INLINE void future_publish(mfut_future *f, mfut_future **handle)
{
    future_publish_as(STATE_AUTOMATIC, f, handle);
}

/* Output handles are NULL unless the call succeeds. */
HOT_INLINE void clear_output(mfut_future **handle)
{
    if (handle)
        *handle = NULL;
}

static inline void future_ref(mfut_future *f)
{
    spin_lock(&f->lock);
    invariant(load_relaxed(&f->state) != STATE_FREE);
    f->refs++;
    spin_unlock(&f->lock);
}

/* Takes a reference to whichever future is in f's slot now, if any. The caller then checks that it
 * is the one. */
bool mfi_future_try_ref(mfut_future *f);

/* Attaches a watcher unless f has reached `limit`. It never runs the watcher. */
HOT_INLINE bool future_watch_before(mfut_future *f, enum state limit, struct watcher *watcher)
{
    spin_lock(&f->lock);
    bool early = load_relaxed(&f->state) < limit;
    if (early)
        list_append(&f->watchers, &watcher->node);
    else
        watcher->node.previous = NULL;
    spin_unlock(&f->lock);
    return early;
}

/* Takes a watcher off again. False means that it has run, is about to, or was never attached. */
bool mfi_future_unwatch(mfut_future *f, struct watcher *watcher);

/* For a watcher that is running: attaches a relay behind the future's other watchers. */
void mfi_future_watch_last(mfut_future *f, struct watcher *relay);

size_t mfi_live_futures(void);

/* Whether any future is pending, or has callbacks to run. */
bool mfi_any_future_unsettled(void);

/* The same, for the path of every wrapped MPI call. */
HOT_INLINE bool any_future_unsettled(void)
{
    const _Atomic size_t *count = mfi_tally_slots[0].count;
    size_t settled = load_acquire(&count[TALLY_SETTLED]);
    size_t opened = load_acquire(&count[TALLY_CREATED]) + load_acquire(&count[TALLY_REOPENED]);
    return one_thread_has_counted() ? opened != settled : mfi_any_future_unsettled();
}

#endif
