/* A throttle's state. throttle.c admits and launches items; throttle_wait.c has the futures that
 * wait for room and for items to end. */
#ifndef MFUT_EXEC_THROTTLE_H
#define MFUT_EXEC_THROTTLE_H

#include "future/dispatch.h"

/* The items submitted between two drains. */
struct epoch {
    mfut_future *drain; /* the later of the two; NULL in the open epoch */
    struct epoch *later;
    uint64_t number;
    size_t unfinished;
    struct outcome failure; /* the first; code 0 if none */
};

enum item_stage { ITEM_NEW, ITEM_QUEUED, ITEM_GRANTED, ITEM_LAUNCHED, ITEM_SKIPPED };

/* launch and arg are in the future's own continuation. */
struct item {
    struct producer producer;
    struct node node;
    struct watcher watcher;  /* the future's first, and then its last */
    mfut_throttle *throttle; /* with a reference */
    struct epoch *epoch;
    size_t bytes;
    uint32_t pins; /* while not zero, the item has a reference to its future */
    uint8_t stage;
    bool holds_slot, waited;
    bool has_tail; /* the launch's arg has been replaced by a referenced future, which keeps the
                      slot */
};

/* The lock guards everything here and in its items and epochs, but the limits and references. */
struct mfut_throttle {
    spinlock lock;
    _Atomic size_t references;
    mfut_throttle_options limits;

    /* Unfinished items in the order submitted, with three cursors, each NULL at the end. */
    struct list items;
    struct node *next_to_sweep;
    struct node *next_to_launch; /* the first that is granted or queued */
    struct node *next_to_grant;  /* the first that is queued */
    size_t booked;               /* submissions on their way into a limited queue */

    /* Launches go one at a time, or other threads could overtake each other. */
    struct deferred_call pump;
    bool pumping;         /* the pump is scheduled or running, with a reference */
    const void *launcher; /* identifies the thread that is inside a launch, or NULL */

    struct epoch *oldest_epoch, *open_epoch;
    struct list awaiting_room;
    struct eventcount *destroyer;

    mfut_throttle_stats stats;
    int64_t waited_until; /* up to when stats.wait_seconds has been counted */
};

struct room_waiter {
    struct producer producer;
    struct node node;
    mfut_throttle *throttle; /* with a reference */
};
FITS_IN_CELL(struct room_waiter);

static inline struct item *item_at(struct node *node)
{
    return node ? container_of(node, struct item, node) : NULL;
}

static inline void throttle_retain(mfut_throttle *t)
{
    counter_add(&t->references, 1);
}

void mfi_throttle_release(mfut_throttle *t);

/* Under the lock. */
static inline bool throttle_has_room(const mfut_throttle *t)
{
    return t->stats.queued == 0 && t->stats.inflight < t->limits.max_inflight;
}

/* These need a frame. The first ends the futures that wait for room, if there is some. The second
 * ends drains whose items have all finished. */
void mfi_throttle_announce_room(mfut_throttle *t);
void mfi_throttle_end_drains(mfut_throttle *t);

/* Unlocks the throttle, and gives up a pin. */
void mfi_item_unpin_and_unlock(struct item *item);

/* Slots for work that has no launch. Without `force`, one is taken only if nothing is queued and
 * one is free. All must be given back before the throttle is destroyed. */
bool mfi_throttle_take(mfut_throttle *t, bool force);
void mfi_throttle_give_back(mfut_throttle *t);

void mfi_throttle_limit_bytes(mfut_throttle *t, size_t bytes);

/* From inside a launch, at most once: its slot is also kept until `work` has ended. */
void mfi_throttle_hold_until(mfut_future *result, mfut_future *work);

/* Of a future that waits for room in a throttle. */
void mfi_throttle_describe_slot(const struct producer *producer, struct description *description);

#endif
