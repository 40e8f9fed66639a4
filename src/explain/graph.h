/* Who waits for whom. The nodes are the ranks, and after them the groups. */
#ifndef MFUT_EXPLAIN_GRAPH_H
#define MFUT_EXPLAIN_GRAPH_H

#include "explain/groups.h"

struct edge {
    int from, to;
    const struct wait *wait; /* NULL from a group */
    bool blocks; /* or else its end would only run a callback, which could do anything */
};

struct node {
    int first_edge, edge_count;
    const struct group *group; /* NULL for a rank */
    bool may_go_on;            /* for all that the files tell */
    int component;
};

/* Nodes that all wait for each other, or a single node. */
struct component {
    rank_list nodes;
    bool is_cycle;
    bool is_sink; /* it waits for no other */
};

struct graph {
    const struct job *job;
    int count;
    struct node *nodes;
    LIST(struct edge) edges; /* in the order of the nodes that they come from */
    LIST(struct component) components;
};

/* Only the edges that block are left in it. */
struct graph build_graph(const struct job *job, group_list groups);

/* The nodes of a shortest cycle that begins with this one; none if there is no such cycle. */
rank_list cycle_through(const struct graph *graph, int node);

#define FOR_EACH_EDGE(each, graph, node)                                                           \
    for (const struct edge *(each) = (graph)->edges.of + (graph)->nodes[node].first_edge,          \
                           *end_of_edges = (each) + (graph)->nodes[node].edge_count;               \
         (each) < end_of_edges; (each)++)

#endif
