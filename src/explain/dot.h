/* The graph of waits, for Graphviz. */
#ifndef MFUT_EXPLAIN_DOT_H
#define MFUT_EXPLAIN_DOT_H

#include "explain/print.h"

void print_dot(const struct page *page, const struct graph *graph, cause_list causes);

#endif
