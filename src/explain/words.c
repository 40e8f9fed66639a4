#include "explain/words.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { RANGES_SHOWN = 5, SHORTEST_STRIDE = 5 };

void say(const struct page *page, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vfprintf(page->file, format, arguments);
    va_end(arguments);
}

static int ascending(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

rank_list sorted_ranks(rank_list ranks)
{
    rank_list copy = {0};
    int kept = 0;
    for (int i = 0; i < ranks.count; i++)
        APPEND(copy, ranks.of[i]);
    SORT(copy, ascending);
    for (int i = 0; i < copy.count; i++)
        if (kept == 0 || copy.of[kept - 1] != copy.of[i])
            copy.of[kept++] = copy.of[i];
    copy.count = kept;
    return copy;
}

/* Says the range that the ranks begin with, and gives its length. */
static int say_range(const struct page *page, const int ranks[], int count)
{
    int step = count > 1 ? ranks[1] - ranks[0] : 0;
    int length = 1;
    while (length < count && ranks[length] - ranks[length - 1] == step)
        length++;
    if (step == 1)
        say(page, "%d-%d", ranks[0], ranks[length - 1]);
    else if (length >= SHORTEST_STRIDE)
        say(page, "%d, %d, ..., %d", ranks[0], ranks[1], ranks[length - 1]);
    else
        say(page, "%d", ranks[0]);
    return step == 1 || length >= SHORTEST_STRIDE ? length : 1;
}

bool say_ranks(const struct page *page, rank_list ranks)
{
    ranks = sorted_ranks(ranks);
    say(page, "%s", ranks.count == 1 ? "rank " : "ranks ");
    int said = 0;
    for (int i = 0; said < ranks.count && (i < RANGES_SHOWN || page->shows_all); i++) {
        say(page, "%s", i ? ", " : "");
        said += say_range(page, ranks.of + said, ranks.count - said);
    }
    if (said < ranks.count)
        say(page, " and %d more", ranks.count - said);
    return ranks.count > 1;
}

void say_comm(const struct page *page, const struct comm *comm)
{
    if (comm->name[0])
        say(page, strcmp(comm->origin, "MPI_Init") == 0 && comm->name[0] == 'M' ? "%s" : "\"%s\"",
            comm->name);
    else
        say(page, "unnamed communicator %d%s%s", comm->index, comm->origin[0] ? " from " : "",
            comm->origin);
}

/* What the waits of a fold, which are of one kind, do not have in common. */
struct spread {
    bool what, label, comm, tag, peer, distance;
    rank_list peers;
};

static int distance_to_peer(const struct job *job, const struct wait *wait)
{
    int distance = (wait->peer - wait->rank + job->size) % job->size;
    return distance > job->size / 2 ? distance - job->size : distance;
}

static struct spread spread_of(const struct job *job, rank_list fold)
{
    struct spread spread = {0};
    const struct wait *first = job->ranks[fold.of[0]].shown;
    for (int i = 0; i < fold.count; i++) {
        const struct wait *wait = job->ranks[fold.of[i]].shown;
        spread.what |= wait->what != first->what;
        spread.label |= wait->label != first->label;
        spread.comm |= first->use && wait->use->comm != first->use->comm;
        spread.tag |= wait->tag != first->tag;
        spread.peer |= wait->peer != first->peer;
        spread.distance |= distance_to_peer(job, wait) != distance_to_peer(job, first);
        APPEND(spread.peers, wait->peer);
    }
    return spread;
}

static void say_envelope(const struct page *page, const struct wait *wait,
                         const struct spread *spread)
{
    int distance = distance_to_peer(page->job, wait);
    say(page, " %s ", wait->kind == SEND ? "to" : "from");
    if (wait->peer == ANY)
        say(page, "any rank");
    else if (!spread->peer)
        say(page, "rank %d", wait->peer);
    else if (!spread->distance)
        say(page, "their own rank %c %d", distance < 0 ? '-' : '+', abs(distance));
    else
        say_ranks(page, spread->peers);
    if (spread->tag || wait->tag == ANY)
        say(page, ", %s,", spread->tag ? "various tags" : "any tag");
    else
        say(page, ", tag %d,", wait->tag);
}

static void say_waits(const struct page *page, const struct wait *wait, const struct spread *spread)
{
    static const char *const kinds[UNKNOWN + 1] = {
        "receives",    "sends",     "remote calls",      "collectives",
        "collectives", "promises",  "running functions", "launches",
        "drains",      "callbacks", "local work",        "MPI requests"};
    if (wait->kind == PROMISE)
        say(page, "an unset promise");
    else
        say(page, "%s", spread->what ? kinds[wait->kind] : wait->what);
    if (wait->kind <= SEND)
        say_envelope(page, wait, spread);
    if (wait->use && wait->kind != CALL) {
        say(page, " on %s", spread->comm ? "various communicators" : "");
        if (!spread->comm)
            say_comm(page, wait->use->comm);
    }
    if (wait->label[0] && !spread->label)
        say(page, " (\"%s\")", wait->label);
}

void say_wait(const struct page *page, const struct wait *wait)
{
    say_waits(page, wait, &(struct spread){0});
}

static const char *call_of(const struct rank *rank)
{
    return rank->activity == BLOCKED ? rank->report->call : "";
}

/* Whether the rank has futures that its call leaves alone. */
static bool neglects_futures(const struct rank *rank)
{
    FOR_EACH_WAIT(wait, rank->report)
        if (rank->activity == BLOCKED && !rank->report->is_driven && !wait->is_awaited)
            return true;
    return false;
}

static int manner_of(const struct rank *rank)
{
    const struct report *report = rank->report;
    if (rank->activity != BLOCKED)
        return rank->activity == COMPUTING && report->is_moving;
    return report->call_is_main | report->call_is_in_callback << 1 | neglects_futures(rank) << 2;
}

struct folding {
    const struct job *job;
    bool is_exact;
};

static int compare_waits(const struct wait *x, const struct wait *y, bool is_exact)
{
    ORDER_BY(x->kind, y->kind);
    ORDER_BY(x->peer == ANY, y->peer == ANY);
    if (x->what != y->what && (is_exact || x->kind == COLLECTIVE || x->kind == MEETING))
        return strcmp(x->what, y->what);
    if (!is_exact)
        return 0;
    if (x->use)
        ORDER_BY(x->use->comm->index, y->use->comm->index);
    ORDER_BY(x->peer, y->peer);
    ORDER_BY(x->tag, y->tag);
    return strcmp(x->label, y->label);
}

static int compare_ranks(const void *a, const void *b, void *arg)
{
    const struct folding *folding = arg;
    const struct rank *x = &folding->job->ranks[*(const int *)a];
    const struct rank *y = &folding->job->ranks[*(const int *)b];
    ORDER_BY(x->activity, y->activity);
    ORDER_BY(manner_of(x), manner_of(y));
    ORDER_BY(!x->shown, !y->shown);
    int order = strcmp(call_of(x), call_of(y));
    return order || !x->shown ? order : compare_waits(x->shown, y->shown, folding->is_exact);
}

static int smallest_first(const void *a, const void *b)
{
    const rank_list *x = a;
    const rank_list *y = b;
    ORDER_BY(x->count, y->count);
    return x->of[0] - y->of[0];
}

static fold_list fold_by(struct folding folding, rank_list ranks)
{
    fold_list folds = {0};
    ranks = sorted_ranks(ranks);
    if (ranks.count > 1)
        qsort_r(ranks.of, (size_t)ranks.count, sizeof *ranks.of, compare_ranks, &folding);
    for (int i = 0; i < ranks.count; i++) {
        if (i == 0 || compare_ranks(&ranks.of[i - 1], &ranks.of[i], &folding) != 0)
            APPEND(folds, (rank_list){0});
        APPEND(folds.of[folds.count - 1], ranks.of[i]);
    }
    SORT(folds, smallest_first);
    return folds;
}

fold_list fold_ranks(const struct job *job, rank_list ranks, int most)
{
    fold_list folds = fold_by((struct folding){job, true}, ranks);
    return folds.count <= most ? folds : fold_by((struct folding){job, false}, ranks);
}

void say_activity(const struct page *page, rank_list fold)
{
    const struct rank *rank = &page->job->ranks[fold.of[0]];
    const struct report *report = rank->report;
    struct spread spread = rank->shown ? spread_of(page->job, fold) : (struct spread){0};
    bool many = say_ranks(page, fold);
    const char *is = many ? "are" : "is";
    if (rank->activity == SILENT)
        say(page, " wrote no report");
    else if (rank->activity == FINALIZED)
        say(page, " %s finalized", many ? "have" : "has");
    else if (rank->activity == COMPUTING)
        say(page, " %s %s", is,
            report->is_moving ? "still at work" : "computing, or in a call that mfut does not see");
    else if (rank->activity == CALLED)
        say(page, " %s running a function: ", is);
    else if (rank->activity == POLLING)
        say(page, " %s polling%s", is, rank->shown ? " for " : "");
    else if (rank->shown && rank->shown->what == report->call && !spread.what)
        say(page, " %s in ", is);
    else
        say(page, " %s in %s%s", is, report->call, rank->shown ? ", for " : "");
    if (rank->shown)
        say_waits(page, rank->shown, &spread);
    if (rank->activity == BLOCKED)
        say(page, "%s%s%s", report->call_is_main ? "" : ", on another thread",
            report->call_is_in_callback ? ", inside a callback" : "",
            neglects_futures(rank) ? ", with futures that nothing drives" : "");
}
