/* The examples of posts, and their twins, which pack their items by hand for MPI_Alltoallv. Each
 * function takes the number of items, as a row's work does. */
#ifndef TESTS_BENCH_TWINS_H
#define TESTS_BENCH_TWINS_H

#include <stdint.h>

/* packing.c: what both twins need. Items have 8 bytes. Each rank has a share of one array, which is
 * large enough for the worst case, so that packing checks nothing and is the only copy. */

extern uint64_t *ends_of_shares[];

void packing_open(int most); /* items for one rank */
void packing_close(void);

static inline void pack(int rank, uint64_t item)
{
    *ends_of_shares[rank]++ = item;
}

/* Collective: empties the shares, and gives what came, which lasts until the next exchange. */
const uint64_t *exchange(int *count);

/* histogram_twin.c and bfs_twin.c. A check, which is for after a sample, ends the job if it fails.
 */

void histogram_open(void);
void histogram_with_posts(int count);
void histogram_by_hand(int count);
void histogram_check(int count);
void histogram_close(void);

void bfs_open(int scale);
void bfs_with_posts(int unused);
void bfs_by_hand(int unused);
void bfs_check(void);
void bfs_close(void);

#endif
