/* The explanation, as text or as a graph. */
#ifndef MFUT_EXPLAIN_PRINT_H
#define MFUT_EXPLAIN_PRINT_H

#include "explain/causes.h"
#include "explain/words.h"

void print_text(const struct page *page, const struct graph *graph, cause_list causes);

/* Its first line alone, without the newline. */
void print_headline(const struct page *page, cause_list causes);

#endif
