/* A small MPI library with one nonblocking collective: every rank gives a list of any length, and
 * gets all the values in order. Nothing here shows that it is built on futures.
 *
 * The functions return 0, or print why they failed and return another value. */
#ifndef MERGE_H
#define MERGE_H

#include <mpi.h>

typedef struct merger merger;

typedef struct {
    int *values; /* the caller frees it */
    int count;
} merged_list;

/* Collective. */
int merger_create(MPI_Comm comm, merger **m);

/* Collective, and like MPI's own: all ranks start their merges in the same order, and the values
 * and the result belong to the library until the request has completed. */
int merger_imerge(merger *m, const int values[], int count, merged_list *result,
                  MPI_Request *request);

/* Collective. It waits for the merges that are still running. */
int merger_free(merger *m);

#endif
