#include "progress/timer.h"

#include "base/lock.h"
#include "base/memory.h"

#include <string.h>

enum { SMALL_HEAP = 64 };

struct entry {
    int64_t deadline;
    struct timer *timer;
};

static struct entry small_heap[SMALL_HEAP];

/* A binary heap from position 1, so that a parent is at half its child's position. */
static struct {
    spinlock lock; /* guards the rest, and changes of mfi_next_deadline */
    struct entry *entries;
    size_t capacity, armed, reserved; /* `reserved` includes `armed` */
} heap = {.entries = small_heap, .capacity = SMALL_HEAP};

_Atomic int64_t mfi_next_deadline = NEVER;

static void put(size_t position, struct entry entry)
{
    heap.entries[position] = entry;
    entry.timer->position = position;
}

/* Fills a hole with `entry`, moving it up or down to where it belongs. */
static void settle(size_t hole, struct entry entry)
{
    for (; hole > 1 && entry.deadline < heap.entries[hole / 2].deadline; hole /= 2)
        put(hole, heap.entries[hole / 2]);
    for (size_t child = 2 * hole; child <= heap.armed; hole = child, child *= 2) {
        child +=
            child < heap.armed && heap.entries[child + 1].deadline < heap.entries[child].deadline;
        if (entry.deadline <= heap.entries[child].deadline)
            break;
        put(hole, heap.entries[child]);
    }
    put(hole, entry);
}

/* Moves the entries to `entries`, and gives what is then to be freed. */
static struct entry *move_heap(struct entry *entries, size_t capacity)
{
    struct entry *old = heap.entries;
    memcpy(entries, old, (heap.armed + 1) * sizeof *old);
    heap.entries = entries;
    heap.capacity = capacity;
    return old == small_heap ? NULL : old;
}

bool mfi_timer_reserve(void)
{
    for (;;) {
        spin_lock(&heap.lock);
        size_t capacity = heap.capacity;
        bool fits = heap.reserved + 1 < capacity;
        heap.reserved += fits;
        spin_unlock(&heap.lock);
        if (fits)
            return true;

        struct entry *entries = heap_alloc_array(0, 2 * capacity, sizeof *entries);
        if (!entries)
            return false;
        spin_lock(&heap.lock);
        if (heap.capacity == capacity)
            entries = move_heap(entries, 2 * capacity);
        spin_unlock(&heap.lock);
        free(entries);
    }
}

void mfi_timer_arm(struct timer *timer, int64_t deadline)
{
    spin_lock(&heap.lock);
    settle(++heap.armed, (struct entry){deadline, timer});
    bool soonest = timer->position == 1;
    if (soonest)
        atomic_store(&mfi_next_deadline, deadline);
    spin_unlock(&heap.lock);
    if (soonest)
        bell_ring(&mfi_progress_bell);
}

static void remove_and_unlock(struct timer *timer)
{
    struct entry last = heap.entries[heap.armed--];
    if (last.timer != timer)
        settle(timer->position, last);
    timer->position = 0;
    store_relaxed(&mfi_next_deadline, heap.armed ? heap.entries[1].deadline : NEVER);
    bool shrinks = --heap.reserved == 0 && heap.entries != small_heap;
    struct entry *unused = shrinks ? move_heap(small_heap, SMALL_HEAP) : NULL;
    spin_unlock(&heap.lock);
    free(unused);
}

bool mfi_timer_disarm(struct timer *timer)
{
    spin_lock(&heap.lock);
    if (timer->position == 0) {
        spin_unlock(&heap.lock);
        return false;
    }
    remove_and_unlock(timer);
    return true;
}

/* Timers that the callbacks arm are due after `now`, so they wait for the next pass. */
size_t mfi_fire_timers(struct scope *scope)
{
    int64_t now = clock_now();
    size_t fired = 0;
    while (next_deadline() <= now) {
        spin_lock(&heap.lock);
        if (next_deadline() > now) {
            spin_unlock(&heap.lock);
            break;
        }
        struct timer *timer = heap.entries[1].timer;
        remove_and_unlock(timer);
        timer->fire(timer);
        mfi_scope_run(scope);
        fired++;
    }
    return fired;
}
