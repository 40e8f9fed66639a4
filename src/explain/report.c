#include "explain/report.h"

#include "explain/text.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FORMAT_VERSION = 1, MOST_RANKS = 1 << 22, MOST_BYTES = 64 << 20 };
#define MOST_MILLISECONDS (INT64_C(1) << 52)

/* After a bad member, reading goes on with a harmless value in its place. */
struct reader {
    struct report *report;
    const char *bad_member; /* the first */
};

static void require(struct reader *reader, bool holds, const char *key)
{
    if (!holds && !reader->bad_member)
        reader->bad_member = key;
}

static int64_t number_in(struct reader *reader, const json_t *value, const char *key, int64_t least,
                         int64_t most)
{
    json_int_t number = json_integer_value(value);
    bool is_valid = json_is_integer(value) && number >= least && number <= most;
    require(reader, is_valid, key);
    return is_valid ? number : least;
}

static int64_t number(struct reader *reader, const json_t *object, const char *key, int64_t least,
                      int64_t most)
{
    return number_in(reader, json_object_get(object, key), key, least, most);
}

static int number_or_any(struct reader *reader, const json_t *object, const char *key, int most)
{
    return json_object_get(object, key) ? (int)number(reader, object, key, 0, most) : ANY;
}

/* A text that is missing is empty, a flag is false, and a list has no items. */
static const char *text(struct reader *reader, const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    const char *string = json_string_value(value);
    require(reader, !value || string, key);
    return printable(string ? string : "");
}

static bool flag(struct reader *reader, const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    require(reader, !value || json_is_boolean(value), key);
    return json_is_true(value);
}

static void read_list(struct reader *reader, const json_t *object, const char *key,
                      void (*read_item)(struct reader *reader, const json_t *item))
{
    const json_t *list = json_object_get(object, key);
    require(reader, !list || json_is_array(list), key);
    for (size_t i = 0; i < json_array_size(list) && !reader->bad_member; i++) {
        require(reader, json_is_object(json_array_get(list, i)), key);
        read_item(reader, json_array_get(list, i));
    }
}

static void read_members(struct reader *reader, const json_t *list, struct comm_use *use)
{
    const char *key = "members";
    int size = reader->report->size;
    int64_t total = 0;
    require(reader, !list || json_is_array(list), key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        struct run run = {(int)number_in(reader, json_array_get(item, 0), key, 0, size - 1),
                          (int)number_in(reader, json_array_get(item, 1), key, 1, size),
                          (int)number_in(reader, json_array_get(item, 2), key, -size, size)};
        int64_t last = run.first + (int64_t)(run.count - 1) * run.step;
        total += run.count;
        require(reader, last >= 0 && last < size && total <= size, key);
        APPEND(use->members, run);
    }
}

static void read_comm(struct reader *reader, const json_t *item)
{
    struct comm_use use = {.key = text(reader, item, "key"),
                           .id = text(reader, item, "id"),
                           .name = text(reader, item, "name"),
                           .origin = text(reader, item, "origin"),
                           .collectives = (int)number(reader, item, "collectives", 0, INT_MAX),
                           .last_collective = text(reader, item, "last"),
                           .sent_to =
                               number_or_any(reader, item, "sent_to", reader->report->size - 1),
                           .sent_tag = number_or_any(reader, item, "sent_tag", INT_MAX)};
    read_members(reader, json_object_get(item, "members"), &use);
    APPEND(reader->report->comms, use);
}

/* A kind that a later release has added counts as unknown. */
static enum wait_kind kind_named(const char *name)
{
    static const char *const names[] = {"receive", "send",      "call",    "collective",
                                        "meeting", "promise",   "running", "throttled",
                                        "drain",   "callbacks", "local"};
    enum wait_kind kind = RECEIVE;
    while (kind < UNKNOWN && strcmp(name, names[kind]) != 0)
        kind++;
    return kind;
}

static struct wait wait_in(struct reader *reader, const json_t *item)
{
    const struct report *report = reader->report;
    struct wait wait = {.kind = kind_named(text(reader, item, "kind")),
                        .rank = report->rank,
                        .peer = number_or_any(reader, item, "peer", report->size - 1),
                        .tag = number_or_any(reader, item, "tag", INT_MAX),
                        .number = number_or_any(reader, item, "number", INT_MAX),
                        .what = text(reader, item, "what"),
                        .label = text(reader, item, "label"),
                        .is_awaited = flag(reader, item, "awaited")};
    const char *key = text(reader, item, "comm");
    for (int i = 0; wait.kind <= MEETING && !wait.use && i < report->comms.count; i++)
        if (report->comms.of[i].key == key)
            wait.use = &report->comms.of[i];
    require(reader, wait.kind > MEETING || wait.use, "comm");
    require(reader, wait.kind != SEND || wait.peer != ANY, "peer");
    require(reader, wait.kind != SEND || wait.tag != ANY, "tag");
    require(reader, wait.kind != COLLECTIVE || wait.number > 0, "number");
    return wait;
}

static void read_wait(struct reader *reader, const json_t *item)
{
    APPEND(reader->report->waits, wait_in(reader, item));
}

/* It is kept as the send that it came from. One from another job's process is of no use. */
static void read_arrival(struct reader *reader, const json_t *item)
{
    struct wait seen = wait_in(reader, item);
    if (seen.kind == RECEIVE && seen.peer != ANY && seen.tag != ANY)
        APPEND(reader->report->arrivals,
               (struct wait){SEND, seen.peer, seen.rank, seen.tag, ANY, seen.what, seen.label,
                             seen.use, .has_arrived = true});
}

static void read_call(struct reader *reader, const json_t *item)
{
    struct report *report = reader->report;
    report->calls_in_callbacks += flag(reader, item, "in_callback");
    if (report->call)
        return;
    report->call = text(reader, item, "name");
    report->call_is_main = flag(reader, item, "main");
    report->call_drives = flag(reader, item, "drives");
    report->call_is_timed = flag(reader, item, "timed");
    report->call_is_in_callback = flag(reader, item, "in_callback");
}

static void read_failure(struct reader *reader, const json_t *item)
{
    APPEND(reader->report->failures, text(reader, item, "what"));
}

static void read_state(struct reader *reader, const json_t *state)
{
    struct report *report = reader->report;
    report->size = (int)number(reader, state, "size", 1, MOST_RANKS);
    report->rank = (int)number(reader, state, "rank", 0, report->size - 1);
    report->job = text(reader, state, "job");
    report->program = text(reader, state, "program");
    report->host = text(reader, state, "host");
    report->pid = number(reader, state, "pid", 0, INT64_MAX);
    report->watchdog = number(reader, state, "watchdog", 0, MOST_MILLISECONDS);
    report->started = number(reader, state, "started", 0, MOST_MILLISECONDS);
    report->written = number(reader, state, "written", 0, MOST_MILLISECONDS);
    report->is_finalized = flag(reader, state, "finalized");
    report->is_moving = flag(reader, state, "moving");
    report->is_driven = flag(reader, state, "driven");
    report->is_serving = flag(reader, state, "serving");
    report->has_threads = flag(reader, state, "threads");
    report->has_progress_thread = flag(reader, state, "progress_thread");
    report->is_cut = flag(reader, state, "cut");
    read_list(reader, state, "comms", read_comm);
    read_list(reader, state, "calls", read_call);
    read_list(reader, state, "waits", read_wait);
    read_list(reader, state, "arrivals", read_arrival);
    read_list(reader, state, "failures", read_failure);
}

/* Without O_NONBLOCK, a FIFO among the files would hold the program up. */
static json_t *load(const char *path)
{
    struct stat status;
    json_error_t error;
    json_t *state = NULL;
    int descriptor = open(path, O_RDONLY | O_NONBLOCK);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "r");
    if (!file || fstat(descriptor, &status) != 0)
        leave_out(path, "%s", strerror(errno));
    else if (!S_ISREG(status.st_mode) || status.st_size > MOST_BYTES)
        leave_out(path, "not a state file of mfut");
    else if (!(state = json_loadf(file, 0, &error)))
        leave_out(path, "cut short, or not a state file of mfut (line %d: %s)", error.line,
                  printable(error.text));
    if (file)
        (void)fclose(file);
    else if (descriptor >= 0)
        (void)close(descriptor);
    return state;
}

struct report *read_report(const char *path)
{
    json_t *state = load(path);
    if (!state)
        return NULL;
    struct reader reader = {ALLOCATE(1, struct report), NULL};
    struct report *report = NULL;
    json_int_t version = json_integer_value(json_object_get(state, "version"));
    reader.report->path = path;
    if (strcmp(text(&reader, state, "format"), "mfut-state") != 0) {
        leave_out(path, "not a state file of mfut");
    } else if (version != FORMAT_VERSION) {
        leave_out(path, "has version %lld of the format, and this program reads version %d",
                  (long long)version, FORMAT_VERSION);
    } else {
        read_state(&reader, state);
        if (reader.bad_member)
            leave_out(path, "damaged: \"%s\" is missing or has a bad value", reader.bad_member);
        else
            report = reader.report;
    }
    json_decref(state);
    return report;
}
