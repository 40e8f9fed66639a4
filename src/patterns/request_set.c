/* One future for an array of MPI requests. */
#include "base/options.h"
#include "mpi/completion.h"
#include "mpi/envelope.h"
#include "mpi/operation.h"
#include "mpi/request_info.h"
#include "patterns/pattern.h"

#include <stdio.h>

enum { SLICE = 64, IDLE_SLICES_PER_POLL = 16, MOST_SPARE = 16, LARGEST_SPARE = 1 << 16 };

/* The requests are tested in slices, so that each of a long array's costs no more than in a short
 * one. */
struct request_set {
    struct pattern pattern;
    mfut_each_fn *each;
    void *arg;
    int count, capacity;
    atomic_int pending, first_pending; /* diagnostics peek at these */
    int slice;                         /* where the next to be tested begins */
    int found, handled; /* of `indices` and `statuses`, which are from the last test */
    bool is_round;      /* the requests are persistent, and stay the program's */
    bool cancellable, cancel_sent;
    uint8_t test_method;         /* TEST_PLAIN for array calls */
    _Atomic(MPI_Request) *given; /* NULL, or a copy of `requests` for the watchdog */
    int indices[SLICE];
    MPI_Status statuses[SLICE]; /* empty while unused: MPI fills in little of a send's */
    MPI_Request requests[];     /* null once handled */
};

/* So that a steady round allocates nothing. */
static spinlock spare_lock;
static struct request_set *spare[MOST_SPARE];
static int spare_count;

static struct request_set *allocate(int count)
{
    struct request_set *set = NULL;
    spin_lock(&spare_lock);
    for (int i = spare_count - 1; !set && i >= 0; i--)
        if (spare[i]->capacity >= count) {
            set = spare[i];
            spare[i] = spare[--spare_count];
        }
    spin_unlock(&spare_lock);
    if (set)
        return set;
    int capacity = count < SLICE ? SLICE : count;
    set = heap_alloc_array(sizeof *set, (size_t)capacity, sizeof(MPI_Request));
    if (!set)
        return NULL;
    set->capacity = capacity;
    for (int i = 0; i < SLICE; i++)
        set->statuses[i] = mfi_empty_status;
    return set;
}

/* With no room, the newcomer takes the place of the oldest. */
static void recycle(struct producer *producer)
{
    struct request_set *set = container_of(producer, struct request_set, pattern.pollable.producer);
    if (unlikely(set->given))
        free(set->given);
    if (set->capacity <= LARGEST_SPARE) {
        spin_lock(&spare_lock);
        struct request_set *evicted = spare_count == MOST_SPARE ? spare[0] : NULL;
        if (evicted)
            memmove(spare, spare + 1, (size_t)--spare_count * sizeof(struct request_set *));
        spare[spare_count++] = set;
        spin_unlock(&spare_lock);
        set = evicted;
    }
    if (unlikely(set))
        free(set);
}

static COLD void note_failure(struct request_set *set, int index, const MPI_Status *status)
{
    char what[32];
    (void)snprintf(what, sizeof what, "request %d of a set", index);
    mfi_pattern_fail_in_mpi(&set->pattern, what, status);
}

/* For a request that is over. Tells whether it has succeeded. */
static NOINLINE bool let_go_of(struct request_set *set, int index, MPI_Status *status)
{
    if (!set->is_round && set->requests[index] != MPI_REQUEST_NULL) /* a persistent one */
        MPI_Request_free(&set->requests[index]);
    if (set->given)
        mfi_request_note_ended(atomic_exchange(&set->given[index], MPI_REQUEST_NULL));
    if (status->MPI_ERROR != MPI_SUCCESS)
        note_failure(set, index, status);
    else if ((!set->is_round || set->cancel_sent) && mfi_was_cancelled(set->cancel_sent, status))
        mfi_pattern_note_cancelled(&set->pattern);
    else
        return true;
    return false;
}

/* False if a timed wait has run out of time. */
static NOINLINE bool handle_found(struct request_set *set)
{
    const bool holds_nothing = set->is_round && !set->given && !set->cancel_sent;
    const int found = set->found;
    int next = set->handled;
    pattern_begin_callback(&set->pattern);
    for (MPI_Status *status = &set->statuses[next]; next < found && has_time_for_more();
         next++, status++) {
        int index = set->indices[next];
        bool has_succeeded = likely(holds_nothing && status->MPI_ERROR == MPI_SUCCESS) ||
                             let_go_of(set, index, status);
        set->requests[index] = MPI_REQUEST_NULL;
        if (has_succeeded && set->each) {
            unsigned errors = mfi_last_error.serial;
            int code = NO_UNWIND_VALUE("the function of a set", set->each(index, status, set->arg));
            if (unlikely(code))
                mfi_pattern_fail_with_code(&set->pattern, code, errors);
        }
        *status = mfi_empty_status;
    }
    pattern_end_callback(&set->pattern, 0, 0);
    store_relaxed(&set->pending, load_relaxed(&set->pending) - (next - set->handled));
    set->handled = next;
    return next == found;
}

static NOINLINE void test_one_by_one(struct request_set *set, int first, int end)
{
    for (int i = first; i < end; i++) {
        MPI_Status status;
        if (set->requests[i] == MPI_REQUEST_NULL ||
            !mfi_test_request(&set->requests[i], set->test_method, MPI_COMM_NULL, &status))
            continue;
        set->statuses[set->found] = status;
        set->indices[set->found++] = i;
    }
}

/* MPI has found no active request, or has failed without saying which. What is left counts as over.
 */
static NOINLINE void find_all(struct request_set *set, int first, int end, int error)
{
    for (int i = first; i < end; i++)
        if (set->requests[i] != MPI_REQUEST_NULL) {
            set->statuses[set->found].MPI_ERROR = error;
            set->indices[set->found++] = i;
        }
}

/* MPICH 5 can lose the code of the one that failed. */
static COLD void blame_one(struct request_set *set, int error)
{
    for (int i = 0; i < set->found; i++)
        if (set->statuses[i].MPI_ERROR != MPI_SUCCESS)
            return;
    set->statuses[0].MPI_ERROR = error;
}

HOT_INLINE void test_slice(struct request_set *set, int first, int end)
{
    set->found = set->handled = 0;
    if (unlikely(set->test_method != TEST_PLAIN)) {
        test_one_by_one(set, first, end);
        return;
    }
    int ended = MPI_UNDEFINED;
    mfi_frame->is_polling = true;
    int error =
        PMPI_Testsome(end - first, set->requests + first, &ended, set->indices, set->statuses);
    mfi_frame->is_polling = false;
    if (unlikely(ended == MPI_UNDEFINED)) {
        find_all(set, first, end, error);
        return;
    }
    set->found = ended;
    for (int i = 0; first && i < ended; i++)
        set->indices[i] += first;
    if (unlikely(error != MPI_SUCCESS) && ended > 0)
        blame_one(set, error);
}

static COLD void cancel_requests(struct request_set *set)
{
    set->cancellable = false;
    set->cancel_sent = true;
    for (int i = 0; i < set->count; i++)
        if (set->requests[i] != MPI_REQUEST_NULL)
            MPI_Cancel(&set->requests[i]);
}

/* Where the next slice with a request in it begins, at or after `first`; it wraps around. */
static int next_slice(struct request_set *set, int first)
{
    int oldest = load_relaxed(&set->first_pending);
    while (set->requests[oldest] == MPI_REQUEST_NULL)
        oldest++;
    store_relaxed(&set->first_pending, oldest);
    while (first < set->count && set->requests[first] == MPI_REQUEST_NULL)
        first++;
    return first < set->count ? first : oldest;
}

static bool poll_set(struct pattern *pattern)
{
    struct request_set *set = container_of(pattern, struct request_set, pattern);
    if (set->handled < set->found && !handle_found(set))
        return false;
    if (unlikely(cancel_is_requested(&pattern->pollable)) && set->cancellable)
        cancel_requests(set);
    for (int idle = 0, tested = 0; load_relaxed(&set->pending) > 0;) {
        if (idle == IDLE_SLICES_PER_POLL || tested >= set->count)
            return false;
        int first = next_slice(set, set->slice);
        int end = set->count - first < SLICE ? set->count : first + SLICE;
        tested += end - first +
                  (first >= set->slice ? first - set->slice : set->count - set->slice + first);
        set->slice = end == set->count ? 0 : end;
        test_slice(set, first, end);
        idle += set->found == 0;
        if (set->handled < set->found && !handle_found(set))
            return false;
    }
    counter_add(&mfi_further_requests, -(ptrdiff_t)set->count);
    return true;
}

static bool next_wait(const struct producer *producer, size_t *index, struct peer_wait *wait)
{
    const struct request_set *set = (const struct request_set *)producer;
    while (*index < (size_t)set->count) {
        MPI_Request request = load_relaxed(&set->given[(*index)++]);
        if (request != MPI_REQUEST_NULL) {
            *wait = mfi_request_wait_of(request);
            return true;
        }
    }
    return false;
}

static void describe_set(const struct producer *producer, struct description *description)
{
    const struct request_set *set = (const struct request_set *)producer;
    size_t first = set->given ? 0 : (size_t)load_relaxed(&set->first_pending) + 1;
    struct peer_wait wait = {.kind = WAIT_UNKNOWN_REQUEST};
    description->kind = set->is_round ? "round of persistent requests" : "set of MPI requests";
    description->wait = wait;
    description->next_wait = set->given ? next_wait : NULL;
    if (set->given && !next_wait(producer, &first, &wait))
        first = 1;
    int length = snprintf(description->detail, sizeof description->detail,
                          ", %d of %d pending, the first at index %d", load_relaxed(&set->pending),
                          set->count, (int)first - 1);
    if (wait.kind == WAIT_UNKNOWN_REQUEST)
        description->hint = "MPI does not tell a request's peer and tag: look for that index in "
                            "the array that the program gave";
    else
        mfi_word_wait(stpcpy(description->detail + length, ": "),
                      sizeof description->detail - (size_t)length - 2, &wait);
}

/* With no memory, the requests stay unknown. */
static COLD void keep_for_watchdog(struct request_set *set)
{
    set->given = heap_alloc_array(0, (size_t)set->count, sizeof *set->given);
    for (int i = 0; i < set->count; i++)
        if (set->given)
            atomic_init(&set->given[i], set->requests[i]);
        else
            mfi_request_note_ended(set->requests[i]);
}

/* Where MPI hides an error from an array call, or takes it to a fatal handler that the request's
 * own is not, the requests are tested as single ones are. */
static enum test_method test_method_of_set(bool is_round)
{
    if (TEST_FREES_FAILED_PERSISTENT && is_round)
        return TEST_WITHOUT_FREEING;
    enum test_method method = test_method_of_foreign_request();
    return method == TEST_ALONE ? TEST_PLAIN : method;
}

HOT_INLINE int make_set(const char *call, int count, const MPI_Request requests[], unsigned flags,
                        bool is_round, struct request_set **made)
{
    static const struct pattern_type type = {
        PATTERN_TYPE(.describe = describe_set, .cancel = mfi_pollable_hurry, .dispose = recycle),
        poll_set};
    if (unlikely(count < 0))
        return fail(MFUT_ERR_ARG, "%s: a count of %d; give 0 or more", call, count);
    if (unlikely(count > 0 && !requests))
        return fail_null(call, "the array of requests");
    int code = check_flags(call, flags, MFUT_CANCELLABLE, "MFUT_CANCELLABLE");
    if (!code)
        code = check_may_start_mpi(call);
    if (!code && is_round)
        code = check_room_for_requests(call, (size_t)count);
    if (code)
        return code;
    struct request_set *set = allocate(count);
    if (unlikely(!set || !pattern_open(&set->pattern, &type))) {
        free(set);
        return fail_nomem(call);
    }
    set->count = count;
    set->given = NULL;
    set->slice = set->found = set->handled = 0;
    set->is_round = is_round;
    set->cancellable = flags & MFUT_CANCELLABLE;
    set->cancel_sent = false;
    set->test_method = (uint8_t)test_method_of_set(is_round);
    store_relaxed(&set->first_pending, 0);
    *made = set;
    return 0;
}

/* `pending` of the set's requests are not null. */
HOT_INLINE void start_set(struct request_set *set, int pending, mfut_each_fn *each, void *arg,
                          mfut_future **all)
{
    if (is_watching())
        keep_for_watchdog(set);
    set->each = each;
    set->arg = arg;
    store_relaxed(&set->pending, pending);
    counter_add(&mfi_further_requests, set->count);
    mfi_pollable_start(&set->pattern.pollable, all);
}

int mfut_from_requests(int count, MPI_Request requests[], unsigned flags, mfut_each_fn *each,
                       void *arg, mfut_future **all)
{
    struct request_set *set = NULL;
    clear_output(all);
    int code = make_set(__func__, count, requests, flags, false, &set);
    if (code)
        return code;
    int pending = 0;
    for (int i = 0; i < count; i++) {
        pending += requests[i] != MPI_REQUEST_NULL;
        set->requests[i] = requests[i];
        requests[i] = MPI_REQUEST_NULL;
    }
    start_set(set, pending, each, arg, all);
    return 0;
}

/* MPI_Startall would take no null request, and would not tell which ones it has started. */
int mfut_startall(int count, MPI_Request requests[], unsigned flags, mfut_each_fn *each, void *arg,
                  mfut_future **all)
{
    struct request_set *set = NULL;
    clear_output(all);
    int code = make_set(__func__, count, requests, flags, true, &set);
    if (code)
        return code;
    int (*start)(MPI_Request *) = mfi_user_handlers_hide_errors ? mfi_start_request : MPI_Start;
    int error = MPI_SUCCESS;
    int nulls = 0;
    int i = 0;
    for (; i < count; i++) {
        if (unlikely(requests[i] == MPI_REQUEST_NULL))
            nulls++;
        else if (unlikely((error = start(&requests[i])) != MPI_SUCCESS))
            break;
        set->requests[i] = requests[i];
    }
    int started = i - nulls;
    for (; unlikely(i < count); i++)
        set->requests[i] = MPI_REQUEST_NULL;
    if (unlikely(error != MPI_SUCCESS) && started == 0) {
        future_discard(set->pattern.pollable.producer.future);
        recycle(&set->pattern.pollable.producer);
        return mfi_fail_mpi(__func__, "MPI_Start", error);
    }
    if (unlikely(error != MPI_SUCCESS))
        mfi_pattern_fail_with_error(&set->pattern, "MPI_Start in mfut_startall", error);
    start_set(set, started, each, arg, all);
    return 0;
}
