/* Ranks, communicators and waits in words. */
#ifndef MFUT_EXPLAIN_WORDS_H
#define MFUT_EXPLAIN_WORDS_H

#include "explain/job.h"

#include <stdio.h>

/* Where the words go. A failure to write is left in the stream's error flag. */
struct page {
    FILE *file;
    const struct job *job;
    bool shows_all; /* nothing is cut to fit a screen */
};

__attribute__((format(printf, 2, 3))) void say(const struct page *page, const char *format, ...);

/* Gives the ranks in order, and each once. */
rank_list sorted_ranks(rank_list ranks);

/* As in "ranks 0-3, 7". Tells whether they are more than one. */
bool say_ranks(const struct page *page, rank_list ranks);

void say_comm(const struct page *page, const struct comm *comm);

/* As in "receive from rank 1, tag 7, on MPI_COMM_WORLD". */
void say_wait(const struct page *page, const struct wait *wait);

typedef LIST(rank_list) fold_list;

/* Puts ranks that do the same together, the largest fold last. If that makes more than `most`
 * folds, it overlooks peers, tags and names. */
fold_list fold_ranks(const struct job *job, rank_list ranks, int most);

/* As in "ranks 2-3 are in MPI_Barrier on MPI_COMM_WORLD", for one fold. */
void say_activity(const struct page *page, rank_list fold);

#endif
