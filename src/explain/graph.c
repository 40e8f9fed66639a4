#include "explain/graph.h"

#include "explain/activity.h"

static void add_edge(struct graph *graph, struct edge edge)
{
    if (graph->nodes[edge.from].edge_count++ == 0)
        graph->nodes[edge.from].first_edge = graph->edges.count;
    APPEND(graph->edges, edge);
}

/* A callee that drives progress and has no work of its own pending is about to answer. */
static bool is_under_way(const struct job *job, const struct wait *wait)
{
    if (wait->match)
        return wait->match->has_arrived || is_attended(job, wait->match);
    if (wait->kind != CALL || wait->peer == ANY)
        return false;
    const struct report *callee = job->ranks[wait->peer].report;
    FOR_EACH_WAIT(work, callee)
        if (!work->is_awaited || work->kind == CALL || work->kind == PROMISE)
            return false;
    return callee && callee->is_driven && job->ranks[wait->peer].activity == BLOCKED;
}

static void add_rank(struct graph *graph, int index)
{
    const struct job *job = graph->job;
    const struct rank *rank = &job->ranks[index];
    struct node *node = &graph->nodes[index];
    node->may_go_on = may_act_by_itself(rank);
    if (rank->activity < POLLING)
        return;
    FOR_EACH_WAIT(wait, rank->report) {
        if (wait->kind > MEETING || !is_attended(job, wait))
            continue;
        int to = wait->match ? wait->match->rank : wait->group ? wait->group->node : wait->peer;
        if (is_under_way(job, wait))
            node->may_go_on = true;
        else
            add_edge(graph, (struct edge){index, to, wait, wait->blocks});
    }
    if (rank->report->is_serving && rank->report->is_driven) /* any rank may call it */
        add_edge(graph, (struct edge){index, job->size, NULL, false});
}

static void add_edges_to(struct graph *graph, int from, rank_list ranks)
{
    for (int i = 0; i < ranks.count; i++)
        add_edge(graph, (struct edge){from, ranks.of[i], NULL, true});
}

static void add_group(struct graph *graph, const struct group *group)
{
    graph->nodes[group->node].group = group;
    add_edges_to(graph, group->node, group->absent);
    add_edges_to(graph, group->node, group->odd.count ? group->waiters : group->slow);
    if (group->earlier)
        add_edge(graph, (struct edge){group->node, group->earlier->node, NULL, true});
    graph->nodes[group->node].may_go_on = graph->nodes[group->node].edge_count == 0;
}

/* A collective needs all that it waits for. A rank is taken to need just one, since a wait may be
 * for any of its requests, and any future's callback may send what the others lack. So no job that
 * could go on is called deadlocked. */
static void find_who_may_go_on(struct graph *graph)
{
    rank_list *waiters = ALLOCATE(graph->count, rank_list);
    int *lacking = ALLOCATE(graph->count, int);
    rank_list found = {0};
    for (int i = 0; i < graph->edges.count; i++)
        APPEND(waiters[graph->edges.of[i].to], graph->edges.of[i].from);
    for (int i = 0; i < graph->count; i++) {
        const struct node *node = &graph->nodes[i];
        lacking[i] = node->group && node->group->wait ? node->edge_count : 1;
        if (node->may_go_on)
            APPEND(found, i);
    }
    for (int i = 0; i < found.count; i++)
        for (int j = 0; j < waiters[found.of[i]].count; j++) {
            int waiter = waiters[found.of[i]].of[j];
            if (!graph->nodes[waiter].may_go_on && --lacking[waiter] == 0) {
                graph->nodes[waiter].may_go_on = true;
                APPEND(found, waiter);
            }
        }
}

/* A collective that can never end is not held up by the ranks that are merely late for it. */
static void keep_edges_that_block(struct graph *graph)
{
    int kept = 0;
    for (int i = 0; i < graph->count; i++) {
        struct node *node = &graph->nodes[i];
        int first = kept;
        for (int j = 0; j < node->edge_count; j++) {
            struct edge edge = graph->edges.of[node->first_edge + j];
            if (edge.blocks && (node->may_go_on || !graph->nodes[edge.to].may_go_on))
                graph->edges.of[kept++] = edge;
        }
        node->first_edge = first;
        node->edge_count = kept - first;
    }
    graph->edges.count = kept;
}

/* Tarjan's algorithm, with a stack of its own, since a chain of waits may be as long as the job. */
struct search {
    struct visit {
        int order, lowest, next_edge; /* the order is 0 until it is visited */
        bool is_open;
    } * visits;
    int *path, *open;
    int depth, open_count, visited;
};

static void close_component(struct graph *graph, struct search *search, int root)
{
    struct component component = {.is_sink = true};
    int index = graph->components.count;
    for (int node = -1; node != root;) {
        node = search->open[--search->open_count];
        search->visits[node].is_open = false;
        graph->nodes[node].component = index;
        APPEND(component.nodes, node);
    }
    for (int i = 0; i < component.nodes.count; i++)
        FOR_EACH_EDGE(edge, graph, component.nodes.of[i]) {
            component.is_cycle |= graph->nodes[edge->to].component == index;
            component.is_sink &= graph->nodes[edge->to].component == index;
        }
    APPEND(graph->components, component);
}

static void begin_visit(struct search *search, int node)
{
    search->visited++;
    search->visits[node] = (struct visit){search->visited, search->visited, 0, true};
    search->path[search->depth++] = search->open[search->open_count++] = node;
}

static void take_step(struct graph *graph, struct search *search)
{
    int node = search->path[search->depth - 1];
    struct visit *visit = &search->visits[node];
    if (visit->next_edge == graph->nodes[node].edge_count) {
        search->depth--;
        if (visit->lowest == visit->order)
            close_component(graph, search, node);
        return;
    }
    int to = graph->edges.of[graph->nodes[node].first_edge + visit->next_edge].to;
    if (!search->visits[to].order) {
        begin_visit(search, to);
        return;
    }
    if (search->visits[to].is_open && search->visits[to].lowest < visit->lowest)
        visit->lowest = search->visits[to].lowest;
    visit->next_edge++;
}

static void find_components(struct graph *graph)
{
    struct search search = {ALLOCATE(graph->count, struct visit), ALLOCATE(graph->count, int),
                            ALLOCATE(graph->count, int), .depth = 0};
    for (int node = 0; node < graph->count; node++) {
        if (!search.visits[node].order)
            begin_visit(&search, node);
        while (search.depth > 0)
            take_step(graph, &search);
    }
}

struct graph build_graph(const struct job *job, group_list groups)
{
    struct graph graph = {job, job->size + groups.count, .edges.of = ALLOCATE(1, struct edge)};
    graph.nodes = ALLOCATE(graph.count, struct node);
    for (int rank = 0; rank < job->size; rank++)
        add_rank(&graph, rank);
    for (int i = 0; i < groups.count; i++)
        add_group(&graph, groups.of[i]);
    find_who_may_go_on(&graph);
    keep_edges_that_block(&graph);
    find_components(&graph);
    return graph;
}

rank_list cycle_through(const struct graph *graph, int node)
{
    int *reached_from = ALLOCATE(graph->count, int); /* plus 1 */
    rank_list queue = {0};
    rank_list cycle = {0};
    APPEND(queue, node);
    for (int i = 0; i < queue.count && !reached_from[node]; i++)
        FOR_EACH_EDGE(edge, graph, queue.of[i])
            if (!reached_from[edge->to]) {
                reached_from[edge->to] = edge->from + 1;
                APPEND(queue, edge->to);
            }
    for (int at = node; reached_from[node] && (cycle.count == 0 || at != node);) {
        at = reached_from[at] - 1;
        APPEND(cycle, at);
    }
    for (int i = 0, j = cycle.count - 1; i < j; i++, j--) {
        int swapped = cycle.of[i];
        cycle.of[i] = cycle.of[j];
        cycle.of[j] = swapped;
    }
    return cycle;
}
