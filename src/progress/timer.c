#include "progress/timer.h"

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

/* The source's lock guards this. The entries are a heap from position 1. */
static struct {
    struct entry *entries;
    size_t capacity, armed;
    size_t reserved; /* includes `armed`, and those in the line */
    struct list line;
} timers = {.entries = small_heap, .capacity = SMALL_HEAP};

static _Atomic int64_t last_look; /* a hint: when a pass last came by */

static int64_t next_deadline(void)
{
    return load_relaxed(&mfi_timers.due);
}

static void set_next_deadline(int64_t deadline)
{
    assert_locked(&mfi_timers.lock);
    store_relaxed(&mfi_timers.due, deadline);
    store_relaxed(&mfi_timers.pending, deadline != NEVER);
}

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
        spin_lock(&mfi_timers.lock);
        size_t capacity = timers.capacity;
        bool fits = timers.reserved + 1 < capacity;
        timers.reserved += fits;
        spin_unlock(&mfi_timers.lock);
        if (fits)
            return true;

        struct entry *entries = heap_alloc_array(0, 2 * capacity, sizeof *entries);
        if (!entries)
            return false;
        spin_lock(&mfi_timers.lock);
        if (timers.capacity == capacity)
            entries = move_heap(entries, 2 * capacity);
        spin_unlock(&mfi_timers.lock);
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
    spin_lock(&mfi_timers.lock);
    timer->deadline = deadline;
    if (!join_line(timer))
        settle(++timers.armed, (struct entry){deadline, timer});
    bool soonest = deadline < next_deadline();
    if (soonest)
        set_next_deadline(deadline);
    spin_unlock(&mfi_timers.lock);
    if (soonest)
        eventcount_notify(&mfi_progress_events);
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
    set_next_deadline(next ? next->deadline : NEVER);
    bool shrinks = --timers.reserved == 0 && timers.entries != small_heap;
    struct entry *unused = shrinks ? move_heap(small_heap, SMALL_HEAP) : NULL;
    spin_unlock(&mfi_timers.lock);
    free(unused);
}

bool mfi_timer_disarm(struct timer *timer)
{
    spin_lock(&mfi_timers.lock);
    if (timer->position == 0 && !node_is_listed(&timer->node)) {
        spin_unlock(&mfi_timers.lock);
        return false;
    }
    remove_and_unlock(timer);
    return true;
}

/* Fires those that were due at `now`, in order, and runs the callbacks. Timers that those arm wait
 * for the next pass. Without `deadlines_too` it stops at the first that is a deadline. */
static bool fire(int64_t now, bool deadlines_too)
{
    bool any = false;
    while (next_deadline() <= now) {
        spin_lock(&mfi_timers.lock);
        struct timer *timer = earliest();
        if (!timer || timer->deadline > now || (timer->is_deadline && !deadlines_too)) {
            spin_unlock(&mfi_timers.lock);
            break;
        }
        remove_and_unlock(timer);
        timer->fire(timer);
        mfi_frame_run(mfi_frame);
        any = true;
    }
    return any;
}

/* A deadline that passed while nobody looked does not beat what arrived meanwhile. MPI takes in
 * only a few messages for each test, and cannot be asked whether more are waiting. So the other
 * sources are polled for a share of the time for which nobody looked. */
static bool poll_timers(struct progress_source *source, const struct pass *pass, size_t budget)
{
    static const int64_t shortest_intake = 25 * MICROSECOND;
    static const int64_t longest_intake = 20 * MILLISECOND;
    int64_t now = clock_now();
    int64_t intake = earlier_of((now - load_relaxed(&last_look)) / 4, longest_intake);
    store_relaxed(&last_look, now);
    bool any = fire(now, intake < shortest_intake);
    (void)budget;
    for (int64_t time = now; next_deadline() <= now && time < now + intake;) {
        any |= run_waiting_callbacks(mfi_frame);
        any |= poll_sources(&(struct pass){.blocking = pass->blocking, .limit = pass->limit},
                            BUDGET_OF_CALL, source);
        any |= fire(now, false);
        time = clock_now();
        store_relaxed(&last_look, time);
    }
    return fire(now, true) || any;
}

struct progress_source mfi_timers = {poll_timers, .urgency = POLL_WHEN_DUE, .due = NEVER};
