/* A merge is two of MPI's collectives and a sort. The second collective needs the result of the
 * first, so it is started by a callback, inside whichever MPI call the application is making. */
#include "merge.h"

#include <limits.h>
#include <mfut.h>
#include <stdio.h>
#include <stdlib.h>

struct merger {
    MPI_Comm
        comm; /* a duplicate, so that callbacks never start a collective on the application's */
    int ranks;
    mfut_future
        *last; /* each merge follows the last, so all ranks start collectives in one order */
};

struct merge {
    const merger *owner;
    const int *values;
    int count;
    merged_list *result;
    int layout[]; /* each rank's count, and then each rank's offset */
};

static int reported(int code)
{
    if (code)
        fprintf(stderr, "merger: %s\n", mfut_last_error());
    return code;
}

static int out_of_memory(void)
{
    fputs("merger: out of memory\n", stderr);
    return MFUT_ERR_NOMEM;
}

/* Makes a step end when its collective does. */
static int end_with(MPI_Request *request, mfut_future *step)
{
    mfut_future *f = NULL;
    int code = mfut_from_request(request, 0, &f);
    if (!code)
        code = mfut_forward(step, &f);
    mfut_release(f);
    return code;
}

static int gather_counts(mfut_future *previous, mfut_future *step, void *arg)
{
    (void)previous;
    struct merge *merge = arg;
    MPI_Request request;
    MPI_Iallgather(&merge->count, 1, MPI_INT, merge->layout, 1, MPI_INT, merge->owner->comm,
                   &request);
    return end_with(&request, step);
}

static int gather_values(mfut_future *previous, mfut_future *step, void *arg)
{
    (void)previous;
    struct merge *merge = arg;
    merged_list *all = merge->result;
    int *counts = merge->layout, *offsets = counts + merge->owner->ranks;
    for (int rank = 0; rank < merge->owner->ranks; rank++) {
        if (counts[rank] > INT_MAX - all->count)
            return mfut_set_error(step, MFUT_ERR_LIMIT, "a merge has over %d values", INT_MAX);
        offsets[rank] = all->count;
        all->count += counts[rank];
    }
    all->values = calloc((size_t)all->count + 1, sizeof *all->values);
    if (!all->values)
        return MFUT_ERR_NOMEM;
    MPI_Request request;
    MPI_Iallgatherv(merge->values, merge->count, MPI_INT, all->values, counts, offsets, MPI_INT,
                    merge->owner->comm, &request);
    return end_with(&request, step);
}

static int by_value(const void *a, const void *b)
{
    int x = *(const int *)a, y = *(const int *)b;
    return (x > y) - (x < y);
}

static int sort(mfut_future *previous, mfut_future *step, void *arg)
{
    (void)previous;
    (void)step;
    merged_list *all = arg;
    qsort(all->values, (size_t)all->count, sizeof *all->values, by_value);
    return MFUT_SUCCESS;
}

int merger_create(MPI_Comm comm, merger **m)
{
    int code = reported(mfut_init(NULL));
    if (code)
        return code;
    merger *made = calloc(1, sizeof *made);
    code = made ? reported(mfut_create(&made->last)) : out_of_memory();
    if (code) {
        free(made);
        mfut_finalize();
        return code;
    }
    mfut_set_result(made->last, NULL, 0);
    MPI_Comm_dup(comm, &made->comm);
    MPI_Comm_size(comm, &made->ranks);
    *m = made;
    return 0;
}

int merger_imerge(merger *m, const int values[], int count, merged_list *result,
                  MPI_Request *request)
{
    struct merge *merge = malloc(sizeof *merge + 2 * (size_t)m->ranks * sizeof *merge->layout);
    if (!merge)
        return out_of_memory();
    *merge = (struct merge){.owner = m, .values = values, .count = count, .result = result};
    *result = (merged_list){NULL, 0};

    /* A chain that has lost a step fails, and its request with it, so these need no checks. */
    mfut_chain(&m->last, gather_counts, merge);
    mfut_chain(&m->last, gather_values, merge);
    mfut_chain(&m->last, sort, result);
    int code = mfut_defer(m->last, free, merge);
    return reported(code ? code : mfut_request(m->last, 0, request));
}

int merger_free(merger *m)
{
    int code = reported(mfut_wait(m->last));
    mfut_release(m->last);
    MPI_Comm_free(&m->comm);
    free(m);
    return reported(mfut_finalize()) || code;
}
