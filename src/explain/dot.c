#include "explain/dot.h"

#include <stdlib.h>

/* Beyond these, ranks are folded, and the other groups share a box. */
enum { RANKS_APART = 16, GROUPS_APART = 16, LABEL_WIDTH = 36, TITLE_WIDTH = 80 };

/* A label is first said into memory, and then quoted. */
struct label {
    struct page page;
    char text[4096];
};

static const struct page *begin_label(struct label *label, const struct page *page)
{
    *label = (struct label){{.job = page->job}, ""};
    label->page.file = fmemopen(label->text, sizeof label->text - 1, "w");
    if (!label->page.file) {
        perror("mfut-explain");
        exit(EXIT_FAILURE);
    }
    return &label->page;
}

/* Graphviz reads both backslashes and HTML's entities in a quoted string. */
static void end_label(struct label *label, const struct page *page, int width)
{
    (void)fclose(label->page.file);
    say(page, "label=\"");
    int column = 0;
    for (const char *c = label->text; *c; c++) {
        column = *c == ' ' && column >= width ? 0 : column + 1;
        if (column == 0)
            say(page, "\\n");
        else if (*c == '&')
            say(page, "&amp;");
        else
            say(page, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    }
    say(page, "\"");
}

/* Each node of the graph is drawn as the one at its place in `drawn_as`. */
static void draw_fold(const struct page *page, rank_list fold, int drawn_as[])
{
    struct label label;
    for (int i = 0; i < fold.count; i++)
        drawn_as[fold.of[i]] = fold.of[0];
    say(page, "  n%d [", fold.of[0]);
    say_activity(begin_label(&label, page), fold);
    end_label(&label, page, LABEL_WIDTH);
    say(page, "%s];\n", page->job->ranks[fold.of[0]].is_cause ? ", color=red, penwidth=2" : "");
}

static void draw_ranks(const struct page *page, int drawn_as[])
{
    const struct job *job = page->job;
    rank_list ranks[2] = {0};
    for (int rank = 0; rank < job->size; rank++)
        APPEND(ranks[job->ranks[rank].is_cause], rank);
    for (int is_cause = 1; is_cause >= 0; is_cause--) {
        rank_list own = ranks[is_cause];
        if (page->shows_all || (is_cause ? own.count : job->size) <= RANKS_APART) {
            for (int i = 0; i < own.count; i++)
                draw_fold(page, (rank_list){&own.of[i], 1}, drawn_as);
            continue;
        }
        fold_list folds = fold_ranks(job, own, RANKS_APART);
        for (int i = 0; i < folds.count; i++)
            draw_fold(page, folds.of[i], drawn_as);
    }
}

static void draw_group(const struct page *page, const struct group *group, bool is_for_all_others)
{
    struct label label;
    const struct page *words = begin_label(&label, page);
    if (is_for_all_others) {
        say(words, "other collectives and wildcards");
    } else {
        say(words, "%s on ", group->wait ? group->wait->what : "any rank");
        say_comm(words, group->comm);
    }
    say(page, "  n%d [", group->node);
    end_label(&label, page, LABEL_WIDTH);
    say(page, ", shape=ellipse];\n");
}

/* A group that nothing waits for is drawn as -1, which is not at all. */
static void draw_groups(const struct page *page, const struct graph *graph, int drawn_as[])
{
    bool *is_awaited = ALLOCATE(graph->count, bool);
    int count = 0;
    int last = -1;
    for (int i = 0; i < graph->edges.count; i++)
        is_awaited[graph->edges.of[i].to] = true;
    for (int node = page->job->size; node < graph->count; node++) {
        if (is_awaited[node] && (page->shows_all || count++ <= GROUPS_APART)) {
            draw_group(page, graph->nodes[node].group, count > GROUPS_APART);
            last = node;
        }
        drawn_as[node] = is_awaited[node] ? last : -1;
    }
}

static int by_ends(const void *a, const void *b)
{
    const struct edge *x = a;
    const struct edge *y = b;
    ORDER_BY(x->from, y->from);
    ORDER_BY(x->to, y->to);
    return 0;
}

void print_dot(const struct page *page, const struct graph *graph, cause_list causes)
{
    struct label label;
    LIST(struct edge) edges = {0};
    int *drawn_as = ALLOCATE(graph->count, int);
    say(page, "digraph waits {\n  graph [labelloc=t, ");
    print_headline(begin_label(&label, page), causes);
    end_label(&label, page, TITLE_WIDTH);
    say(page, "];\n  node [shape=box];\n");
    draw_ranks(page, drawn_as);
    draw_groups(page, graph, drawn_as);
    for (int i = 0; i < graph->edges.count; i++)
        APPEND(edges, (struct edge){drawn_as[graph->edges.of[i].from],
                                    drawn_as[graph->edges.of[i].to], .wait = NULL});
    SORT(edges, by_ends);
    for (int i = 0; i < edges.count; i++)
        if (edges.of[i].from >= 0 && (i == 0 || by_ends(&edges.of[i - 1], &edges.of[i]) != 0))
            say(page, "  n%d -> n%d;\n", edges.of[i].from, edges.of[i].to);
    say(page, "}\n");
}
