#include "progress/timer.h"

#include "base/lock.h"
#include "base/memory.h"

#include <string.h>

/* Each entry that moves touches its timer, which is a cache miss among many. So the heap is wide.
 */
enum { CHILDREN = 4, SMALL_HEAP = 64 };

/* How many of the line a timer may overtake. */
enum { MOST_OVERTAKEN = 16 };

struct entry {
    int64_t deadline;
    struct timer *timer;
};

static struct entry small_heap[SMALL_HEAP];

/* The entries are a heap from position 1. */
static struct {
    spinlock lock; /* guards the rest, and changes of mfi_next_deadline */
    struct entry *entries;
    size_t capacity, armed;
    size_t reserved; /* includes `armed`, and those in the line */
    struct list line;
} timers = {.entries = small_heap, .capacity = SMALL_HEAP};

_Atomic int64_t mfi_next_deadline = NEVER;
static _Atomic int64_t last_look;

static void put(size_t position, struct entry entry)
{
    timers.entries[position] = entry;
    entry.timer->position = position;
}

static size_t parent_of(size_t position)
{
    return (position - 2) / CHILDREN + 1;
}

/* Gives 0 if there is none. */
static size_t earliest_child_of(size_t position)
{
    size_t first = (position - 1) * CHILDREN + 2;
    if (first > timers.armed)
        return 0;
    size_t last = timers.armed - first < CHILDREN ? timers.armed : first + CHILDREN - 1;
    size_t earliest = first;
    for (size_t child = first + 1; child <= last; child++)
        if (timers.entries[child].deadline < timers.entries[earliest].deadline)
            earliest = child;
    return earliest;
}

/* Fills a hole with `entry`, moving it up or down to where it belongs. */
static void settle(size_t hole, struct entry entry)
{
    for (; hole > 1 && entry.deadline < timers.entries[parent_of(hole)].deadline;
         hole = parent_of(hole))
        put(hole, timers.entries[parent_of(hole)]);
    for (size_t child;
         (child = earliest_child_of(hole)) && timers.entries[child].deadline < entry.deadline;
         hole = child)
        put(hole, timers.entries[child]);
    put(hole, entry);
}

/* Moves the entries to `entries`, and gives what is then to be freed. */
static struct entry *move_heap(struct entry *entries, size_t capacity)
{
    struct entry *old = timers.entries;
    memcpy(entries, old, (timers.armed + 1) * sizeof *old);
    timers.entries = entries;
    timers.capacity = capacity;
    return old == small_heap ? NULL : old;
}

bool mfi_timer_reserve(void)
{
    for (;;) {
        spin_lock(&timers.lock);
        size_t capacity = timers.capacity;
        bool fits = timers.reserved + 1 < capacity;
        timers.reserved += fits;
        spin_unlock(&timers.lock);
        if (fits)
            return true;

        struct entry *entries = heap_alloc_array(0, 2 * capacity, sizeof *entries);
        if (!entries)
            return false;
        spin_lock(&timers.lock);
        if (timers.capacity == capacity)
            entries = move_heap(entries, 2 * capacity);
        spin_unlock(&timers.lock);
        free(entries);
    }
}

static struct timer *timer_at(struct node *node)
{
    return container_of(node, struct timer, node);
}

/* False if its place is too far from the end. */
static bool join_line(struct timer *timer)
{
    struct node *first = timers.line.first;
    struct node *next = first; /* which, in a ring, also comes after the last */
    for (int overtaken = 0; first && timer_at(next->previous)->deadline > timer->deadline;) {
        next = next->previous;
        if (next == first || ++overtaken > MOST_OVERTAKEN)
            return false;
    }
    if (next == first)
        list_append(&timers.line, &timer->node);
    else
        link_before(next, &timer->node);
    return true;
}

/* NULL if none is armed. */
static struct timer *earliest(void)
{
    struct timer *first = timers.line.first ? timer_at(timers.line.first) : NULL;
    if (timers.armed && (!first || timers.entries[1].deadline < first->deadline))
        return timers.entries[1].timer;
    return first;
}

void mfi_timer_arm(struct timer *timer, double seconds)
{
    int64_t now = clock_now();
    int64_t deadline = time_after(now, seconds);
    if (next_deadline() == NEVER) /* so far no pass had to look */
        store_relaxed(&last_look, now);
    spin_lock(&timers.lock);
    timer->deadline = deadline;
    if (!join_line(timer))
        settle(++timers.armed, (struct entry){deadline, timer});
    bool soonest = deadline < next_deadline();
    if (soonest)
        atomic_store(&mfi_next_deadline, deadline);
    spin_unlock(&timers.lock);
    if (soonest)
        bell_ring(&mfi_progress_bell);
}

static void remove_and_unlock(struct timer *timer)
{
    if (timer->position) {
        struct entry last = timers.entries[timers.armed--];
        if (last.timer != timer)
            settle(timer->position, last);
        timer->position = 0;
    } else {
        list_remove(&timers.line, &timer->node);
    }
    const struct timer *next = earliest();
    store_relaxed(&mfi_next_deadline, next ? next->deadline : NEVER);
    bool shrinks = --timers.reserved == 0 && timers.entries != small_heap;
    struct entry *unused = shrinks ? move_heap(small_heap, SMALL_HEAP) : NULL;
    spin_unlock(&timers.lock);
    free(unused);
}

bool mfi_timer_disarm(struct timer *timer)
{
    spin_lock(&timers.lock);
    if (timer->position == 0 && !node_is_listed(&timer->node)) {
        spin_unlock(&timers.lock);
        return false;
    }
    remove_and_unlock(timer);
    return true;
}

int64_t mfi_timers_note_look(int64_t now)
{
    int64_t before = load_relaxed(&last_look);
    store_relaxed(&last_look, now);
    return now - before;
}

/* Timers that the callbacks arm are due after `now`, so they wait for the next pass. */
size_t mfi_fire_timers(struct scope *scope, int64_t now, bool deadlines_too)
{
    size_t fired = 0;
    while (next_deadline() <= now) {
        spin_lock(&timers.lock);
        struct timer *timer = earliest();
        if (!timer || timer->deadline > now || (timer->is_deadline && !deadlines_too)) {
            spin_unlock(&timers.lock);
            break;
        }
        remove_and_unlock(timer);
        timer->fire(timer);
        mfi_scope_run(scope);
        fired++;
    }
    return fired;
}
