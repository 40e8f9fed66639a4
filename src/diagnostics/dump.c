#include "diagnostics/dump.h"

#include "base/notice.h"
#include "diagnostics/debug_info.h"
#include "diagnostics/describe.h"
#include "diagnostics/snapshot.h"
#include "mpi/envelope.h"

#include <mfut/diagnostics.h>

enum {
    MOST_LINES = 300,
    LINES_PER_ROOT = 100,
    DEEPEST = 40,
    /* Of a list, this many are shown for each cause. So one receive is not lost among a thousand
     * promises. */
    SHOWN_OF_CAUSE = 8,
    FAILURES_SHOWN = 3,
    MOST_KINDS = 32,
    CHAIN_START = 4, /* the links shown at each end of a long chain */
    CHAIN_END = 3
};

struct page {
    FILE *text;
    struct snapshot snapshot;
    size_t lines, last_line; /* nothing new is begun after the second */
    const char *hint;        /* the first of the futures shown */
    bool failed;             /* a stream in memory may run out of it without noting an error */
};

static MFUT_PRINTF(2, 3) void print(struct page *page, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    page->failed |= vfprintf(page->text, format, arguments) < 0;
    va_end(arguments);
}

static MFUT_PRINTF(3, 4) void print_line(struct page *page, int depth, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print(page, NOTICE_PREFIX "%*s", load_relaxed(&mfi_world_rank), 2 * depth, "");
    page->failed |= vfprintf(page->text, format, arguments) < 0;
    print(page, "\n");
    va_end(arguments);
    page->lines++;
}

static void print_lines(struct page *page, const char *text)
{
    while (*text) {
        size_t length = strcspn(text, "\n");
        print_line(page, 0, "%.*s", (int)length, text);
        text += length + (text[length] != '\0');
    }
}

struct count {
    const char *kind;
    size_t all, shown, named;
};

struct counts {
    struct count of[MOST_KINDS];
    size_t kinds;
};

static struct count *count_of(struct counts *counts, const char *kind)
{
    size_t i = 0;
    while (i < counts->kinds && i < MOST_KINDS - 1 && strcmp(counts->of[i].kind, kind) != 0)
        i++;
    if (i == counts->kinds)
        counts->of[counts->kinds++].kind = kind;
    return &counts->of[i];
}

static const char *stage_of(mfut_future *f)
{
    spin_lock(&f->lock);
    enum state state = load_relaxed(&f->state);
    const char *queued =
        state < STATE_ENDED && !f->upstream && f->producer ? f->producer->type->while_queued : NULL;
    spin_unlock(&f->lock);
    if (state >= STATE_ENDED)
        return state == STATE_ENDED ? ": ended, but its callbacks have not all run"
                                    : ": just ended";
    if (state == STATE_PROMISE)
        return ": unset";
    if (state == STATE_LINKED)
        return ": linked";
    if (state != STATE_AUTOMATIC)
        return ": running";
    return queued ? queued : "";
}

static void print_vertex(struct page *page, int depth, struct vertex *vertex)
{
    mfut_future *f = vertex->future;
    if (!mfi_future_try_ref(f)) {
        print_line(page, depth, "%s: just ended", vertex->kind);
        return;
    }
    struct description description;
    char given[NAME_SHOWN + 1] = "";
    char name[NAME_SHOWN];
    char detail[sizeof description.detail];
    char inputs[64] = "";
    mfi_describe(f, &description);
    if (!page->hint)
        page->hint = description.hint;
    bool named = mfi_copy_name(f, given, sizeof given);
    mfi_copy_printable(name, sizeof name, given);
    mfi_copy_printable(detail, sizeof detail, description.detail);
    size_t failed = 0;
    for (size_t input = 0; mfi_next_failed_input(f, &input, NULL);)
        failed++;
    if (vertex->is_collection)
        (void)snprintf(inputs, sizeof inputs,
                       failed ? ": %zu pending, %zu failed" : ": %zu pending", vertex->edge_count,
                       failed);
    print_line(page, depth, "%s%s%s%s%s%s%s%s%s", named ? "\"" : "", name, named ? "\", " : "",
               description.kind, detail, inputs, stage_of(f),
               mfut_cancel_requested(f) ? ", asked to cancel" : "",
               vertex->is_shown ? " (see above)" : "");
    char failure[FAILURE_WORDS];
    for (size_t input = 0, shown = 0; failed && !vertex->is_shown && shown < FAILURES_SHOWN &&
                                      mfi_next_failed_input(f, &input, failure);
         shown++)
        print_line(page, depth + 1, "%s", failure);
    mfi_future_unref(f);
}

/* Marks a chain's vertices as shown, as far as they are new, and gives how many those were. */
static size_t mark_chain(const struct snapshot *snapshot, struct vertex *vertex)
{
    size_t length = 0;
    for (; vertex && !vertex->is_shown; vertex = upstream_of(snapshot, vertex), length++)
        vertex->is_shown = true;
    return length;
}

static void print_list(struct page *page, int depth, size_t first, size_t count);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEEPEST */
static void print_tree(struct page *page, int depth, struct vertex *vertex)
{
    const struct snapshot *snapshot = &page->snapshot;
    size_t length = mark_chain(snapshot, vertex);
    size_t skipped = length > CHAIN_START + CHAIN_END + 1 ? length - CHAIN_START - CHAIN_END : 0;
    for (size_t i = 0; i < length; i++, vertex = upstream_of(snapshot, vertex)) {
        if (skipped && i == CHAIN_START)
            print_line(page, depth++, "... %zu more in this chain", skipped);
        if (i >= CHAIN_START && i < CHAIN_START + skipped)
            continue;
        vertex->is_shown = false;
        print_vertex(page, depth++, vertex);
        vertex->is_shown = true;
        if (vertex->is_collection)
            print_list(page, depth, vertex->first_edge, vertex->edge_count);
    }
    if (vertex)
        print_vertex(page, depth, vertex);
}

/* Named futures have a share of their own. */
static bool earns_a_line(struct count *count, const struct vertex *vertex)
{
    if (count->shown < SHOWN_OF_CAUSE)
        return true;
    return vertex->is_named && count->named < SHOWN_OF_CAUSE;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEEPEST */
static void print_list(struct page *page, int depth, size_t first, size_t count)
{
    bool of_roots = depth == 1;
    struct counts causes = {0};
    for (size_t i = first; i < first + count; i++) {
        struct vertex *vertex = page->snapshot.edges[i].vertex;
        struct count *cause = count_of(&causes, vertex->cause);
        if (of_roots)
            page->last_line = page->lines < MOST_LINES ? page->lines + LINES_PER_ROOT : 0;
        cause->all++;
        if (depth > DEEPEST || page->lines >= page->last_line || !earns_a_line(cause, vertex))
            continue;
        cause->shown++;
        cause->named += vertex->is_named;
        print_tree(page, depth, vertex);
    }
    for (const struct count *cause = causes.of; cause < causes.of + causes.kinds; cause++)
        if (cause->all > cause->shown)
            print_line(page, depth, "... %zu more, down to: %s", cause->all - cause->shown,
                       cause->kind);
}

static void print_totals(struct page *page)
{
    const struct snapshot *snapshot = &page->snapshot;
    struct counts kinds = {0};
    for (size_t i = 0; i < snapshot->vertex_count; i++)
        count_of(&kinds, snapshot->vertices[i].kind)->all++;
    print(page, NOTICE_PREFIX "%zu pending future%s", load_relaxed(&mfi_world_rank),
          snapshot->vertex_count, snapshot->vertex_count == 1 ? "" : "s");
    for (size_t i = 0; i < kinds.kinds; i++)
        print(page, "%s%s: %zu", i ? ", " : " (", kinds.of[i].kind, kinds.of[i].all);
    print(page, "%s\n", kinds.kinds ? ")" : "");
}

static void print_wait(struct page *page, int depth, const char *before,
                       const struct peer_wait *wait)
{
    char raw[256];
    char words[sizeof raw];
    mfi_word_wait(raw, sizeof raw, wait);
    mfi_copy_printable(words, sizeof words, raw);
    print_line(page, depth, "%s%s", before, words);
}

/* The futures that it waits for are left to the trees. */
static void print_call(struct page *page, const struct call_seen *call,
                       const struct awaited_item items[])
{
    const char *who = call->on_main_thread ? "the main thread is in " : "another thread is in ";
    if (call->count == 1 && items[0].wait.call == call->name) {
        print_wait(page, 0, who, &items[0].wait);
        return;
    }
    print_line(page, 0, "%s%s%s", who, call->name, call->in_callback ? ", inside a callback" : "");
    size_t waits = 0;
    for (size_t i = 0; i < call->count; i++)
        if (!items[i].future && waits++ < SHOWN_OF_CAUSE)
            print_wait(page, 1, "", &items[i].wait);
    if (waits > SHOWN_OF_CAUSE)
        print_line(page, 1, "... and more");
}

static void print_stall(struct page *page, const struct stall_report *stall)
{
    print_lines(page, stall->heading);
    for (size_t i = 0; i < stall->calls->count; i++)
        print_call(page, &stall->calls->of[i], &stall->calls->items[stall->calls->of[i].first]);
    for (size_t i = 0; i < stall->arrivals->count && i < SHOWN_OF_CAUSE; i++)
        print_wait(page, 0, "nothing has received ", &stall->arrivals->of[i]);
}

/* False if there is no memory. */
static bool compose(const struct stall_report *stall, char **text, size_t *size)
{
    struct page page = {.text = open_memstream(text, size)};
    if (!page.text)
        return false;
    bool taken = mfi_snapshot_take(&page.snapshot);
    if (taken) {
        if (stall)
            print_stall(&page, stall);
        print_totals(&page);
        print_list(&page, 1, page.snapshot.first_root, page.snapshot.root_count);
        print_lines(&page, stall && page.hint ? page.hint : "");
        print_lines(&page, stall ? stall->cures : "");
    }
    mfi_snapshot_free(&page.snapshot);
    return fclose(page.text) == 0 && *text && taken && !page.failed;
}

int mfi_dump(FILE *out, const struct stall_report *stall)
{
    char *text = NULL;
    size_t size = 0;
    int code = compose(stall, &text, &size) ? 0 : MFUT_ERR_NOMEM;
    if (!code && (fwrite(text, 1, size, out) != size || fflush(out) != 0))
        code = MFUT_ERR_STATE;
    free(text);
    return code;
}

int mfut_dump(FILE *out)
{
    if (!out)
        return fail_null(__func__, "the stream");
    int code = mfi_dump(out, NULL);
    if (code == MFUT_ERR_STATE)
        return fail(code, "%s: the stream could not be written", __func__);
    return code ? fail_nomem(__func__) : 0;
}
