/* A future's state, its references and its watchers.
 *
 * A future is freed when it has settled and has neither handles nor holds. So whatever is going to
 * end a future needs no reference to it, and nor does a watcher while it is attached or running. */
#ifndef MFUT_FUTURE_FUTURE_H
#define MFUT_FUTURE_FUTURE_H

#include "base/list.h"
#include "base/memory.h"
#include "base/thread.h"
#include "base/timeline.h"
#include "future/outcome.h"
#include "future/policy.h"

#include <mfut/work.h>

/* The states from STATE_AUTOMATIC to STATE_LINKED are pending, and say who may set the future. */
enum state {
    STATE_FREE,
    STATE_AUTOMATIC,    /* nobody: it ends by itself */
    STATE_PROMISE,      /* anyone, with effect at once */
    STATE_RESULT,       /* anyone, with effect when its running function returns */
    STATE_STAGED_VALUE, /* a result with its outcome in place */
    STATE_STAGED_LINK,  /* a result with a hold on `upstream` */
    STATE_LINKED,       /* its own watcher is on `upstream` */
    STATE_ENDED,        /* exactly one agenda or thread has the duty to run its watchers */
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
    FLAG_HANDLES_CALL = 128, /* made by mfut_ext_call */
    FLAG_LOST_STEP = 256,    /* an mfut_chain on it, or on a future that it waits for, failed */

    /* These are for finalizing: see future/closing.h. */
    FLAG_CLOSING_ASKED = 512,  /* the request to cancel is finalizing's alone */
    FLAG_CLOSING_MET = 1024,   /* it was pending while finalizing */
    FLAG_CLOSING_FRESH = 2048, /* the next sweep spares it */
    FLAG_GENERATION_ONE = 4096 /* the lowest bit of a number */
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

/* The work behind a future. It lives until the future is freed. */
struct producer;
struct producer_type {
    void (*cancel)(struct producer *producer); /* the future may have just ended */
    void (*dispose)(struct producer *producer);
    /* Gives the inputs of a collection. NULL for other work. */
    mfut_future *const *(*inputs)(struct producer *producer, size_t *count);
    /* For dumps and traces. `describe` may be NULL, and reads only what never changes. */
    const char *kind;
    void (*describe)(const struct producer *producer, mfut_ext_description *description);
    const char *while_queued; /* what a dump adds while it has no upstream and is not running */
    bool needs_all_inputs;
    bool cancel_is_callback;
    bool is_polled;   /* it is the first member of a struct pollable */
    bool is_passive;  /* it does nothing but wait for other futures */
    bool is_accepted; /* finalizing lets it run to its end, and reports it if it does not */
};

struct producer {
    const struct producer_type *type;
    mfut_future *future;
    struct job cancellation;
};

/* The lock guards every field, but the outcome may be read freely once an acquiring load of the
 * state has seen that it ended. An automatic future's outcome is its producer's until then. */
struct mfut_future {
    spinlock lock;
    _Atomic uint8_t state;
    _Atomic uint16_t flags;
    uint32_t handles;         /* the application's references */
    uint32_t holds;           /* the library's */
    _Atomic uint32_t dossier; /* 0 for none, and in a free slot; guarded by the dossiers' mutex */
    _Alignas(16) struct outcome outcome;
    struct list watchers;
    union {
        mfut_future *upstream;       /* while pending: the parent or the source, or NULL */
        mfut_future *next_on_agenda; /* while ended */
    };
    struct producer *producer;
    struct continuation own; /* on `upstream`, or lent to the first callback */
};

_Static_assert(sizeof(mfut_future) <= SLOT_SIZE, "a future must fit in a slot");
_Static_assert(offsetof(mfut_future, outcome) == SLOT_HEADER, "pinning reads a free slot's header");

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
    if (unlikely(load_relaxed(&mfi_policy.phase) != PHASE_RUNNING))
        flags |= mfi_flags_of_late_future();
    store_relaxed(&f->flags, (uint16_t)flags);
    f->holds = 0;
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

COLD void mfi_trace_creation(mfut_future *f);

/* Makes f pending, and puts a handle out unless that is declined. From here on mfut_finalize may
 * find and cancel it; the release pairs with mfi_future_try_hold. */
HOT_INLINE void future_publish_as(enum state state, mfut_future *f, mfut_future **handle)
{
    f->handles = handle != NULL;
    if (is_tracing())
        mfi_trace_creation(f);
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

void mfi_future_free_slow(mfut_future *f);

/* Unlocks a settled future, and frees it if nothing refers to it. */
HOT_INLINE void unlock_settled(mfut_future *f)
{
    if (f->handles || f->holds) {
        spin_unlock(&f->lock);
        return;
    }
    store_relaxed(&f->state, STATE_FREE);
    spin_unlock(&f->lock);
    tally(TALLY_FREED);
    if (unlikely(f->producer || outcome_box(&f->outcome) || load_relaxed(&f->dossier)))
        mfi_future_free_slow(f);
    else
        slot_free(SLAB_FUTURES, f);
}

HOT_INLINE void unlock_and_free_if_unused(mfut_future *f)
{
    if (load_relaxed(&f->state) == STATE_SETTLED)
        unlock_settled(f);
    else
        spin_unlock(&f->lock);
}

static inline void future_hold(mfut_future *f)
{
    spin_lock(&f->lock);
    f->holds++;
    spin_unlock(&f->lock);
}

HOT_INLINE void future_unhold(mfut_future *f)
{
    spin_lock(&f->lock);
    f->holds--;
    unlock_and_free_if_unused(f);
}

/* The same, for paths that are not hot. */
void mfi_future_unhold(mfut_future *f);

/* Holds whichever future is in f's slot now, if any. The caller then checks that it is the one. */
bool mfi_future_try_hold(mfut_future *f);

/* The future that f waits for, with a hold on it, or NULL. */
mfut_future *mfi_future_hold_upstream(mfut_future *f);

HOT_INLINE void agenda_add_future(struct agenda *agenda, mfut_future *f)
{
    f->next_on_agenda = NULL;
    if (agenda->first_future)
        agenda->last_future->next_on_agenda = f;
    else
        agenda->first_future = f;
    agenda->last_future = f;
}

/* The releases pair with future_has_ended. */
HOT_INLINE bool end_untraced_and_unlock(mfut_future *f)
{
    bool handler_running = has_flag(f, FLAG_HANDLER_RUNNING);
    if (f->watchers.first || unlikely(handler_running)) {
        store_release(&f->state, STATE_ENDED);
        spin_unlock(&f->lock);
        return !handler_running;
    }
    store_release(&f->state, STATE_SETTLED);
    unlock_settled(f);
    tally(TALLY_SETTLED);
    return false;
}

COLD bool mfi_end_traced_and_unlock(mfut_future *f);

/* Ends a locked future whose outcome is in place, and unlocks it. Gives true if the caller now has
 * the duty to run its watchers. */
HOT_INLINE bool end_and_unlock(mfut_future *f)
{
    return is_tracing() ? mfi_end_traced_and_unlock(f) : end_untraced_and_unlock(f);
}

/* Ends an automatic future whose outcome is in place. Its watchers run when the innermost scope,
 * which must exist, is left. */
HOT_INLINE void future_end(mfut_future *f)
{
    spin_lock(&f->lock);
    if (end_and_unlock(f))
        agenda_add_future(&mfi_scope->agenda, f);
}

static inline void future_end_with(mfut_future *f, struct outcome outcome)
{
    f->outcome = outcome;
    future_end(f);
}

/* These do the duty of running the watchers of f, in a scope of its own. */
void mfi_future_notify(mfut_future *f);
void mfi_future_notify_and_unlock(mfut_future *f);

/* As end_and_unlock, and does that duty. */
HOT_INLINE void end_and_notify(mfut_future *f)
{
    if (f->watchers.first && likely(!has_flag(f, FLAG_HANDLER_RUNNING)) && !is_tracing()) {
        store_release(&f->state, STATE_ENDED);
        mfi_future_notify_and_unlock(f);
    } else if (end_and_unlock(f)) {
        mfi_future_notify(f);
    }
}

/* Does it for the futures on the agenda of the innermost scope, until there are none, or the next
 * job frees memory. */
void mfi_future_run_agenda(struct scope *scope);

/* Runs the relays of an ended future now, ahead of its other watchers. */
void mfi_future_run_relays(mfut_future *f);

/* Attaches a watcher to a locked future, and unlocks it. If it had settled, the watcher runs. */
HOT_INLINE void watch_and_unlock(mfut_future *f, struct watcher *watcher)
{
    bool settled = load_relaxed(&f->state) == STATE_SETTLED;
    list_append(&f->watchers, &watcher->node);
    if (unlikely(settled))
        store_release(&f->state, STATE_ENDED);
    spin_unlock(&f->lock);
    if (unlikely(settled)) {
        tally(TALLY_REOPENED);
        mfi_future_notify(f);
    }
}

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

/* Calls `visit` for each future that exists, with a hold on it. */
void mfi_future_visit_all(void (*visit)(mfut_future *f, void *arg), void *arg);

size_t mfi_live_futures(void);

/* Whether any future is pending, or has callbacks to run. */
bool mfi_any_future_unsettled(void);

#endif
