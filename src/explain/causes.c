#include "explain/causes.h"

#include "explain/activity.h"

#include <stdlib.h>
#include <string.h>

struct inquiry {
    const struct graph *graph;
    struct rank *ranks;
    const struct edge **waited_by; /* for each node: the most telling edge to it, or NULL */
    enum cause_kind *best;         /* for each component: the most telling that was found in it */
    cause_list causes;
};

static const struct component *component_of(const struct inquiry *inquiry, int node)
{
    return &inquiry->graph->components.of[inquiry->graph->nodes[node].component];
}

static enum cause_kind *best_at(const struct inquiry *inquiry, int node)
{
    return &inquiry->best[inquiry->graph->nodes[node].component];
}

static enum certainty certainty_at(const struct inquiry *inquiry, int node)
{
    return !component_of(inquiry, node)->is_sink   ? ASIDE
           : inquiry->graph->nodes[node].may_go_on ? SLOW
                                                   : STUCK;
}

/* Its `ranks` and `involved` need hold only what goes beyond its own rank. */
static void add_cause(struct inquiry *inquiry, struct cause cause)
{
    APPEND(cause.ranks, cause.rank);
    for (int i = 0; i < cause.ranks.count; i++)
        APPEND(cause.involved, cause.ranks.of[i]);
    cause.count = 1;
    APPEND(inquiry->causes, cause);
}

/* Such a cause makes it needless to say that there is a cycle. */
static void add_explanation(struct inquiry *inquiry, struct cause cause)
{
    enum cause_kind *best = best_at(inquiry, cause.rank);
    *best = cause.kind < *best ? cause.kind : *best;
    add_cause(inquiry, cause);
}

/* Messages may well come before their receives, so a near miss is a cause only if its two sides
 * wait for each other, or if the other side has stopped. */
static void judge_near_miss(struct inquiry *inquiry, struct near_miss miss)
{
    static const enum cause_kind kinds[] = {WRONG_TAG, WRONG_COMM, WRONG_SOURCE, WRONG_DESTINATION};
    const struct node *nodes = inquiry->graph->nodes;
    int receiver = miss.receive->rank;
    int sender = miss.message->rank;
    int awaited = miss.receive->peer == ANY ? sender : miss.receive->peer;
    bool is_of_peer = miss.miss >= MISS_SOURCE;
    struct cause cause = {kinds[miss.miss], ASIDE,        receiver,
                          miss.receive,     miss.message, .count = 0};
    APPEND(cause.involved, sender);
    if (is_of_peer && *best_at(inquiry, receiver) < cause.kind)
        return;
    if (nodes[receiver].component == nodes[awaited].component)
        cause.certainty =
            !is_of_peer && !nodes[receiver].may_go_on ? STUCK : certainty_at(inquiry, receiver);
    else if (inquiry->ranks[miss.receive->blocks ? awaited : receiver].activity == FINALIZED ||
             (!is_of_peer && !miss.receive->blocks && certainty_at(inquiry, receiver) == STUCK))
        cause.certainty = STUCK;
    if (cause.certainty == STUCK && inquiry->ranks[awaited].activity == FINALIZED)
        *best_at(inquiry, awaited) =
            cause.kind; /* that it has finalized needs no line of its own */
    if (cause.certainty != ASIDE)
        add_explanation(inquiry, cause);
    else if (!is_of_peer && component_of(inquiry, awaited)->is_sink)
        add_cause(inquiry, cause);
}

static void blame_all(struct cause *cause, rank_list ranks)
{
    for (int i = 0; i < ranks.count; i++)
        APPEND(cause->ranks, ranks.of[i]);
}

static void judge_group(struct inquiry *inquiry, const struct group *group)
{
    const struct node *node = &inquiry->graph->nodes[group->node];
    if (!group->wait || !inquiry->waited_by[group->node])
        return;
    struct cause cause = {LONG_COLLECTIVE, SLOW, group->wait->rank, .group = group};
    if (group->odd.count) {
        cause.kind = *best_at(inquiry, group->node) = MIXED_COLLECTIVES;
        cause.certainty = STUCK;
        cause.rank = group->odd.of[0];
    }
    blame_all(&cause, group->odd.count ? group->odd : group->waiters);
    if (group->odd.count || node->edge_count == 0)
        add_cause(inquiry, cause);
}

/* A caller, or a rank in a fence, cannot go on without this rank's progress. Others may need what
 * the callbacks of its futures would do. */
static void judge_undriven_rank(struct inquiry *inquiry, int rank)
{
    const struct edge *edge = inquiry->waited_by[rank];
    const struct report *report = inquiry->ranks[rank].report;
    struct cause cause = {NOT_DRIVING, certainty_at(inquiry, rank), rank, .count = 0};
    if (!edge || report->is_driven || report->call_drives)
        return;
    const struct group *group = inquiry->graph->nodes[edge->from].group;
    cause.other = group ? group->wait : edge->wait;
    if (!group)
        APPEND(cause.involved, edge->from);
    if (group ? group->slow.count > 0 : edge->wait->kind == CALL || edge->wait->match) {
        add_explanation(inquiry, cause);
        return;
    }
    FOR_EACH_WAIT(wait, report)
        if (!group && !wait->is_awaited && (wait->kind == RECEIVE || wait->kind >= CALLBACKS) &&
            *best_at(inquiry, rank) > NOT_DRIVING) {
            add_cause(inquiry, cause);
            return;
        }
}

/* Of a callee, the promise that a handler waits for is not the one that its own call does. */
static const struct wait *unset_promise(const struct rank *rank)
{
    FOR_EACH_WAIT(wait, rank->report)
        if (wait->blocks && wait->kind == PROMISE && !wait->is_awaited)
            return wait;
    return blocking_wait(rank, PROMISE);
}

static void judge_rank_in_cycle(struct inquiry *inquiry, int index)
{
    const struct rank *rank = &inquiry->ranks[index];
    struct cause cause = {FULL_THROTTLE, certainty_at(inquiry, index), index, .count = 0};
    judge_undriven_rank(inquiry, index);
    FOR_EACH_WAIT(wait, rank->report)
        if (wait->kind == THROTTLED && !cause.wait)
            cause.wait = wait;
    if (cause.wait)
        add_explanation(inquiry, cause);
    cause.kind = UNSET_PROMISE;
    cause.wait = unset_promise(rank);
    if (cause.wait)
        add_explanation(inquiry, cause);
}

/* Of the collectives in a cycle, that which lacks the fewest ranks was likeliest skipped. */
static const struct group *likeliest_skipped(const struct inquiry *inquiry,
                                             const struct component *component)
{
    const struct group *best = NULL;
    for (int i = 0; i < component->nodes.count; i++) {
        const struct group *group = inquiry->graph->nodes[component->nodes.of[i]].group;
        if (group && group->wait && group->absent.count &&
            (!best || group->absent.count < best->absent.count ||
             (group->absent.count == best->absent.count && group->wait->kind == MEETING)))
            best = group;
    }
    return best;
}

static void judge_cycle(struct inquiry *inquiry, const struct component *component)
{
    int size = inquiry->graph->job->size;
    int first = component->nodes.of[0];
    struct cause cause = {CYCLE, certainty_at(inquiry, first), size, .count = 0};
    for (int i = 0; i < component->nodes.count; i++) {
        const struct group *group = inquiry->graph->nodes[component->nodes.of[i]].group;
        if (group && !component->is_sink && (!group->wait || group->slow.count))
            return; /* each rank that waits for any or for all waits for itself too */
    }
    for (int i = 0; i < component->nodes.count; i++)
        if (component->nodes.of[i] < size)
            judge_rank_in_cycle(inquiry, component->nodes.of[i]);
    if (*best_at(inquiry, first) < SKIPPED_COLLECTIVE)
        return;
    cause.group = likeliest_skipped(inquiry, component);
    cause.kind = cause.group ? SKIPPED_COLLECTIVE : CYCLE;
    rank_list suspects = cause.group ? cause.group->absent : component->nodes;
    for (int i = 0; i < suspects.count; i++)
        if (suspects.of[i] < size && component_of(inquiry, suspects.of[i]) == component) {
            APPEND(cause.ranks, suspects.of[i]);
            cause.rank = suspects.of[i] < cause.rank ? suspects.of[i] : cause.rank;
        }
    if (cause.ranks.count)
        add_cause(inquiry, cause);
}

/* For a rank that waits for no other. */
static void judge_end_of_chain(struct inquiry *inquiry, int index)
{
    const struct rank *rank = &inquiry->ranks[index];
    const struct edge *edge = inquiry->waited_by[index];
    struct cause cause = {OPAQUE_WAIT, certainty_at(inquiry, index), index, .count = 0};
    if (edge) {
        const struct group *group = inquiry->graph->nodes[edge->from].group;
        cause.group = group && group->wait ? group : NULL;
        cause.other = group ? inquiry->waited_by[edge->from]->wait : edge->wait;
    }
    if (rank->activity >= POLLING) {
        cause.wait = unset_promise(rank);
        cause.kind = cause.wait ? UNSET_PROMISE : OPAQUE_WAIT;
    } else if (!edge && rank->activity != CALLED) {
        return;
    } else if (rank->activity == FINALIZED) {
        if (*best_at(inquiry, index) < CYCLE)
            return;
        cause.kind = cause.group ? SKIPPED_COLLECTIVE : LEFT_EARLY;
    } else {
        cause.kind = rank->activity == SILENT ? NO_REPORT : BUSY;
        cause.wait = rank->shown;
    }
    /* A server that waits to be told to stop is in order. */
    if (!edge && rank->report && (rank->report->is_serving || cause.kind == OPAQUE_WAIT) &&
        rank->activity != CALLED)
        cause.certainty = ASIDE;
    add_cause(inquiry, cause);
}

/* How much it says of a rank that another node waits for it. */
static int weight_of(const struct graph *graph, const struct edge *edge)
{
    const struct group *group = graph->nodes[edge->from].group;
    if (!group)
        return edge->wait->kind == CALL ? 4 : 2;
    return !group->wait ? 0 : group->slow.count ? 3 : 1;
}

static void note_waiter(struct inquiry *inquiry, int node)
{
    FOR_EACH_EDGE(edge, inquiry->graph, node) {
        const struct edge **best = &inquiry->waited_by[edge->to];
        if (!*best || weight_of(inquiry->graph, edge) > weight_of(inquiry->graph, *best))
            *best = edge;
    }
}

/* A group counts only if something waits for it, which a later collective may. */
static void find_waiters(struct inquiry *inquiry)
{
    for (int rank = 0; rank < inquiry->graph->job->size; rank++)
        note_waiter(inquiry, rank);
    for (int node = inquiry->graph->count - 1; node >= inquiry->graph->job->size; node--)
        if (inquiry->waited_by[node])
            note_waiter(inquiry, node);
}

/* Causes of one kind are folded, unless they are about different collective calls. */
static const char *subject_of(const struct cause *cause)
{
    return cause->group && cause->kind != UNSET_PROMISE ? cause->group->wait->what : "";
}

static int likeliest_first(const void *a, const void *b)
{
    const struct cause *x = a;
    const struct cause *y = b;
    ORDER_BY(x->certainty, y->certainty);
    ORDER_BY(x->kind, y->kind);
    int order = strcmp(subject_of(x), subject_of(y));
    return order ? order : x->rank - y->rank;
}

static bool is_deadlock(const struct inquiry *inquiry, int rank)
{
    const struct component *component = component_of(inquiry, rank);
    if (!component->is_cycle || certainty_at(inquiry, rank) != STUCK)
        return false;
    for (int i = 0; i < component->nodes.count; i++) {
        int node = component->nodes.of[i];
        if (node < inquiry->graph->job->size && blocking_wait(&inquiry->ranks[node], PROMISE))
            return false; /* any thread may set it */
    }
    return true;
}

static cause_list fold_causes(struct inquiry *inquiry)
{
    cause_list folded = {0};
    SORT(inquiry->causes, likeliest_first);
    for (int i = 0; i < inquiry->causes.count; i++) {
        const struct cause *cause = &inquiry->causes.of[i];
        struct cause *last = folded.count ? &folded.of[folded.count - 1] : NULL;
        if (!last || last->certainty != cause->certainty || last->kind != cause->kind ||
            strcmp(subject_of(last), subject_of(cause)) != 0) {
            APPEND(folded, *cause);
            folded.of[folded.count - 1].is_deadlock = is_deadlock(inquiry, cause->rank);
            continue;
        }
        last->count++;
        blame_all(last, cause->ranks);
        for (int j = 0; j < cause->involved.count; j++)
            APPEND(last->involved, cause->involved.of[j]);
    }
    return folded;
}

/* What is stuck says more than what is under way. */
static const struct wait *most_telling_wait(const struct rank *rank)
{
    const struct wait *best = NULL;
    FOR_EACH_WAIT(wait, rank->report)
        if (wait->blocks && (!best || (best->match && !wait->match) ||
                             (best->kind >= THROTTLED && wait->kind < THROTTLED)))
            best = wait;
    return best;
}

static void mark_ranks(const struct inquiry *inquiry)
{
    for (int i = 0; i < inquiry->causes.count; i++) {
        const struct cause *cause = &inquiry->causes.of[i];
        struct rank *rank = &inquiry->ranks[cause->rank];
        if (!rank->shown && cause->wait && cause->wait->is_awaited && cause->kind != FULL_THROTTLE)
            rank->shown = cause->wait;
        for (int j = 0; cause->certainty != ASIDE && j < cause->involved.count; j++)
            inquiry->ranks[cause->involved.of[j]].is_cause = true;
    }
    for (int i = 0; i < inquiry->graph->job->size; i++)
        if (!inquiry->ranks[i].shown)
            inquiry->ranks[i].shown = most_telling_wait(&inquiry->ranks[i]);
}

cause_list find_causes(const struct graph *graph, near_miss_list misses)
{
    struct inquiry inquiry = {graph, graph->job->ranks, ALLOCATE(graph->count, const struct edge *),
                              ALLOCATE(graph->components.count, enum cause_kind), .causes = {0}};
    for (int i = 0; i < graph->components.count; i++)
        inquiry.best[i] = CYCLE;
    find_waiters(&inquiry);
    for (int node = graph->job->size; node < graph->count; node++)
        judge_group(&inquiry, graph->nodes[node].group);
    for (enum miss miss = MISS_TAG; miss < MISS_NONE; miss++)
        for (int i = 0; i < misses.count; i++)
            if (misses.of[i].miss == miss)
                judge_near_miss(&inquiry, misses.of[i]);
    for (int i = 0; i < graph->components.count; i++) {
        const struct component *component = &graph->components.of[i];
        if (component->is_cycle)
            judge_cycle(&inquiry, component);
        else if (component->is_sink && component->nodes.of[0] < graph->job->size)
            judge_end_of_chain(&inquiry, component->nodes.of[0]);
    }
    cause_list folded = fold_causes(&inquiry);
    mark_ranks(&inquiry);
    return folded;
}
