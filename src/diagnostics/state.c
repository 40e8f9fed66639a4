#include "diagnostics/state.h"

#include "base/notice.h"
#include "diagnostics/debug_info.h"
#include "diagnostics/describe.h"
#include "diagnostics/json.h"
#include "diagnostics/snapshot.h"
#include "mpi/comm_info.h"

#include <inttypes.h>

enum {
    MOST_REMOTE = 1024, /* waits for other ranks */
    MOST_LOCAL = 8,     /* of each other kind, awaited or not */
    MOST_FAILURES = 4,
    /* A group that takes more runs is written only by its first few ranks, so that the files of a
     * job do not grow with the square of its size. */
    MOST_RUNS = 32,
    WRITERS_OF_GROUP = 4
};

enum local_kind {
    LOCAL_PROMISE,
    LOCAL_RUNNING,
    LOCAL_THROTTLED,
    LOCAL_DRAIN,
    LOCAL_CALLBACKS,
    LOCAL_OTHER,
    LOCAL_KINDS
};

struct writer {
    FILE *text;
    struct snapshot snapshot;
    const char *separator; /* goes before the next item of a list */
    size_t remote, local[LOCAL_KINDS][2];
    bool is_cut, failed;
};

/* Who waits. */
struct waiter {
    const char *what, *label;
    bool is_awaited; /* a blocking call depends on it */
};

static MFUT_PRINTF(2, 3) void put(struct writer *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    writer->failed |= vfprintf(writer->text, format, arguments) < 0;
    va_end(arguments);
}

static void put_text(struct writer *writer, const char *key, const char *text)
{
    enum { LONGEST = 320 };
    char quoted[LONGEST * JSON_MOST_PER_BYTE + 3];
    *mfi_json_put_string(quoted, text, strnlen(text, LONGEST)) = '\0';
    put(writer, "\"%s\":%s", key, quoted);
}

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

static void begin_list(struct writer *writer, const char *key)
{
    put(writer, "\"%s\":[", key);
    writer->separator = "";
}

static void begin_item(struct writer *writer)
{
    put(writer, "%s\n {", writer->separator);
    writer->separator = ",";
}

static void end_list(struct writer *writer)
{
    put(writer, "],\n");
}

/* Gives how many members from `first` on are evenly spaced. */
static int run_at(const struct comm_info *info, int first, int *step)
{
    int count = 1;
    *step =
        first + 1 < info->size ? world_rank_of(info, first + 1) - world_rank_of(info, first) : 1;
    if (!info->world)
        return info->size;
    while (first + count < info->size && *step != 0 &&
           info->world[first + count] - info->world[first + count - 1] == *step)
        count++;
    return count;
}

static void put_members(struct writer *writer, const struct comm_info *info)
{
    int step = 0;
    int runs = 0;
    for (int i = 0; i < info->size; i++)
        if (info->world && info->world[i] < 0)
            return;
    for (int i = 0; i < info->size; i += run_at(info, i, &step))
        runs++;
    if (runs > MOST_RUNS && info->rank >= WRITERS_OF_GROUP)
        return;
    put(writer, ",\"members\":[");
    for (int i = 0, count = 0; i < info->size; i += count) {
        count = run_at(info, i, &step);
        put(writer, "%s[%d,%d,%d]", i ? "," : "", world_rank_of(info, i), count, step);
    }
    put(writer, "]");
}

/* Waits refer to a communicator by its key, which is this rank's handle. */
static void put_comms(struct writer *writer)
{
    begin_list(writer, "comms");
    mfi_comm_info_lock();
    for (const struct comm_info *info = mfi_comm_info_first(); info; info = info->next) {
        begin_item(writer);
        put(writer,
            "\"key\":\"%" PRIxPTR "\",\"id\":\"%" PRIx64 "\",\"size\":%d,\"collectives\":%u,",
            (uintptr_t)load_relaxed(&info->handle), info->id, info->size,
            load_relaxed(&info->collectives));
        put_text(writer, "name", info->name);
        put(writer, ",");
        put_text(writer, "origin", info->origin ? info->origin : "");
        put(writer, ",");
        const char *last = load_relaxed(&info->last_collective);
        put_text(writer, "last", last ? last : "");
        uint64_t sent = load_relaxed(&info->last_send);
        int dest = world_rank_of(info, (int)(sent >> 32) - 1);
        if (dest >= 0)
            put(writer, ",\"sent_to\":%d,\"sent_tag\":%d", dest, (int)(uint32_t)sent);
        put_members(writer, info);
        put(writer, "}");
    }
    mfi_comm_info_unlock();
    end_list(writer);
}

static void begin_wait(struct writer *writer, const char *kind, const struct waiter *waiter)
{
    begin_item(writer);
    put(writer, "\"kind\":\"%s\",\"awaited\":%s,", kind, truth(waiter->is_awaited));
    put_text(writer, "what", waiter->what);
    if (waiter->label[0]) {
        put(writer, ",");
        put_text(writer, "label", waiter->label);
    }
}

static void put_local(struct writer *writer, enum local_kind kind, const struct waiter *waiter)
{
    static const char *const words[] = {"promise", "running",   "throttled",
                                        "drain",   "callbacks", "local"};
    if (writer->local[kind][waiter->is_awaited]++ >= MOST_LOCAL)
        return;
    begin_wait(writer, words[kind], waiter);
    put(writer, "}");
}

/* A wildcard is left out. */
static void put_remote(struct writer *writer, const struct peer_wait *wait,
                       const struct waiter *waiter)
{
    static const char *const words[] = {[WAIT_RECEIVE] = "receive",
                                        [WAIT_SEND] = "send",
                                        [WAIT_CALLEE] = "call",
                                        [WAIT_COLLECTIVE] = "collective",
                                        [WAIT_MEETING] = "meeting"};
    bool has_tag = wait->kind == WAIT_RECEIVE || wait->kind == WAIT_SEND;
    bool has_peer = (has_tag || wait->kind == WAIT_CALLEE) && wait->rank != MPI_ANY_SOURCE;
    if (has_peer && wait->rank == MPI_PROC_NULL)
        return;
    if (writer->remote++ >= MOST_REMOTE) {
        writer->is_cut = true;
        return;
    }
    mfi_comm_info_lock();
    const struct comm_info *info =
        wait->kind != WAIT_UNKNOWN_REQUEST ? mfi_comm_info_find(wait->comm) : NULL;
    int peer = info && has_peer ? world_rank_of(info, wait->rank) : 0;
    mfi_comm_info_unlock();
    bool is_known = info && peer >= 0;
    struct waiter named = *waiter;
    named.what = wait->call ? wait->call : waiter->what;
    begin_wait(writer, is_known ? words[wait->kind] : "unknown", &named);
    if (is_known)
        put(writer, ",\"comm\":\"%" PRIxPTR "\"", (uintptr_t)wait->comm);
    if (is_known && has_peer)
        put(writer, ",\"peer\":%d", peer);
    if (is_known && has_tag && wait->tag != MPI_ANY_TAG)
        put(writer, ",\"tag\":%d", wait->tag);
    if (is_known && wait->kind == WAIT_COLLECTIVE)
        put(writer, ",\"number\":%d", wait->number);
    put(writer, "}");
}

/* The future has a reference. One that only waits for other futures is left out. */
static void put_future(struct writer *writer, const struct vertex *vertex, struct waiter waiter)
{
    mfut_future *f = vertex->future;
    struct description description;
    char words[sizeof description.detail + 64];
    mfi_describe(f, &description);
    spin_lock(&f->lock);
    enum state state = load_relaxed(&f->state);
    const struct producer *producer = f->producer;
    spin_unlock(&f->lock);
    (void)snprintf(words, sizeof words, "%s%s", description.kind, description.detail);
    enum wait_kind kind = description.wait.kind;
    waiter.what = kind == WAIT_RECEIVE || kind == WAIT_SEND ? description.kind : words;

    if (state >= STATE_ENDED) {
        waiter.what = "the callbacks of a future that has ended";
        put_local(writer, LOCAL_CALLBACKS, &waiter);
    } else if (description.next_wait) {
        waiter.what = "an MPI request";
        for (size_t i = 0; description.next_wait(producer, &i, &description.wait);)
            put_remote(writer, &description.wait, &waiter);
    } else if (kind != WAIT_NONE && kind <= WAIT_UNKNOWN_REQUEST) {
        put_remote(writer, &description.wait, &waiter);
    } else if (state == STATE_PROMISE) {
        put_local(writer, LOCAL_PROMISE, &waiter);
    } else if (state != STATE_AUTOMATIC && state != STATE_LINKED) {
        put_local(writer, LOCAL_RUNNING, &waiter);
    } else if (kind == WAIT_SLOT && state == STATE_AUTOMATIC) {
        put_local(writer, LOCAL_THROTTLED, &waiter);
    } else if (kind == WAIT_DRAIN) {
        put_local(writer, LOCAL_DRAIN, &waiter);
    } else if (kind == WAIT_TIME ||
               (!vertex->edge_count && producer && !producer->type->is_passive)) {
        put_local(writer, LOCAL_OTHER, &waiter);
    }
}

static void copy_label(const struct vertex *named, char label[NAME_SHOWN])
{
    label[0] = '\0';
    if (named && mfi_future_try_ref(named->future)) {
        mfi_copy_name(named->future, label, NAME_SHOWN);
        mfi_future_unref(named->future);
    }
}

struct step {
    struct vertex *vertex;
    const struct vertex *named; /* the nearest on the way down to it */
};

/* Writes all that a vertex leads to and that is not yet written. `stack` has room for every vertex.
 */
static void put_tree(struct writer *writer, struct vertex *root, bool is_awaited,
                     struct step *stack)
{
    size_t depth = 0;
    if (root && !root->is_shown) {
        root->is_shown = true;
        stack[depth++] = (struct step){root, NULL};
    }
    while (depth > 0) {
        struct step step = stack[--depth];
        const struct vertex *named = step.vertex->is_named ? step.vertex : step.named;
        char label[NAME_SHOWN];
        copy_label(named, label);
        if (mfi_future_try_ref(step.vertex->future)) {
            put_future(writer, step.vertex, (struct waiter){"", label, is_awaited});
            mfi_future_unref(step.vertex->future);
        }
        for (size_t i = step.vertex->edge_count; i-- > 0;) {
            struct vertex *next = writer->snapshot.edges[step.vertex->first_edge + i].vertex;
            if (!next->is_shown)
                stack[depth++] = (struct step){next, named};
            next->is_shown = true;
        }
    }
}

/* What the calls wait for comes first. */
static void put_waits(struct writer *writer, const struct calls_seen *calls)
{
    const struct snapshot *snapshot = &writer->snapshot;
    struct step *stack = heap_alloc_array(0, snapshot->vertex_count + 1, sizeof *stack);
    writer->failed |= !stack;
    begin_list(writer, "waits");
    for (size_t i = 0; stack && i < calls->item_count; i++) {
        const struct awaited_item *item = &calls->items[i];
        if (item->future)
            put_tree(writer, mfi_snapshot_find(snapshot, item->future), true, stack);
        else
            put_remote(writer, &item->wait, &(struct waiter){"an MPI request", "", true});
    }
    for (size_t i = 0; stack && i < snapshot->root_count; i++)
        put_tree(writer, snapshot->edges[snapshot->first_root + i].vertex, calls->awaits_all,
                 stack);
    end_list(writer);
    free(stack);
}

static void put_failures(struct writer *writer)
{
    size_t written = 0;
    begin_list(writer, "failures");
    for (size_t i = 0; i < writer->snapshot.vertex_count && written < MOST_FAILURES; i++) {
        mfut_future *f = writer->snapshot.vertices[i].future;
        char text[FAILURE_WORDS];
        if (!writer->snapshot.vertices[i].is_collection || !mfi_future_try_ref(f))
            continue;
        for (size_t input = 0; written < MOST_FAILURES && mfi_next_failed_input(f, &input, text);
             written++) {
            begin_item(writer);
            put_text(writer, "what", text);
            put(writer, "}");
        }
        mfi_future_unref(f);
    }
    end_list(writer);
}

static void put_stall(struct writer *writer, const struct rank_state *state)
{
    begin_list(writer, "calls");
    for (size_t i = 0; i < state->calls->count; i++) {
        const struct call_seen *call = &state->calls->of[i];
        begin_item(writer);
        put_text(writer, "name", call->name);
        put(writer, ",\"main\":%s,\"drives\":%s,\"timed\":%s,\"in_callback\":%s}",
            truth(call->on_main_thread), truth(call->drives), truth(call->is_timed),
            truth(call->in_callback));
    }
    end_list(writer);
    if (mfi_snapshot_take(&writer->snapshot)) {
        put_waits(writer, state->calls);
        put_failures(writer);
    } else {
        writer->failed = true;
    }
    mfi_snapshot_free(&writer->snapshot);
    begin_list(writer, "arrivals");
    writer->is_cut |= state->calls->is_cut;
    writer->remote = 0;
    for (size_t i = 0; i < state->arrivals->count; i++)
        put_remote(writer, &state->arrivals->of[i], &(struct waiter){"a message", "", false});
    end_list(writer);
}

char *mfi_state_compose(const struct rank_state *state)
{
    char *text = NULL;
    size_t size = 0;
    struct writer writer = {.text = open_memstream(&text, &size)};
    if (!writer.text)
        return NULL;
    if (state->calls)
        put_stall(&writer, state);
    put_comms(&writer);
    put(&writer, "\"finalized\":%s,\"moving\":%s,\"driven\":%s,\"serving\":%s,",
        truth(!state->calls), truth(state->is_moving), truth(state->is_driven),
        truth(state->is_serving));
    put(&writer, "\"threads\":%s,\"progress_thread\":%s,\"cut\":%s", truth(state->has_threads),
        truth(state->has_progress_thread), truth(writer.is_cut));
    if (fclose(writer.text) == 0 && !writer.failed)
        return text;
    free(text);
    return NULL;
}
