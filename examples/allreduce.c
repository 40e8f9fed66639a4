/* A nonblocking collective of several rounds, built from chained futures. Its caller gets one
 * MPI_Request, and need not know that there are futures behind it.
 *
 * usage: mpiexec -n RANKS allreduce */
#include <limits.h>
#include <mfut.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_ROUNDS = sizeof(int) * CHAR_BIT + 2 };

struct round {
    int to, from;  /* either may be MPI_PROC_NULL */
    bool is_total; /* what arrives replaces the values, and is not added to them */
};

struct reduction {
    long *values;
    int count, tag;
    MPI_Comm comm;
    struct round rounds[MAX_ROUNDS];
    int rounds_done;
    long incoming[];
};

/* Recursive doubling among the largest power of two of ranks. Each rank beyond that hands its
 * values to a partner first, and gets the total back last. Returns the number of rounds. */
static int plan_rounds(MPI_Comm comm, struct round rounds[MAX_ROUNDS])
{
    int rank, size, core = 1, count = 0;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    while (core <= size / 2)
        core *= 2;

    if (rank >= core) {
        rounds[count++] = (struct round){.to = rank - core, .from = rank - core, .is_total = true};
        return count;
    }
    bool has_partner = rank + core < size;
    if (has_partner)
        rounds[count++] = (struct round){.to = MPI_PROC_NULL, .from = rank + core};
    for (int bit = 1; bit < core; bit *= 2)
        rounds[count++] = (struct round){.to = rank ^ bit, .from = rank ^ bit};
    if (has_partner)
        rounds[count++] = (struct round){.to = rank + core, .from = MPI_PROC_NULL};
    return count;
}

/* Starts a round's messages, and links result to them so that the next link waits for both. */
static int exchange(mfut_future *parent, mfut_future *result, void *arg)
{
    (void)parent;
    struct reduction *r = arg;
    const struct round *round = &r->rounds[r->rounds_done];
    mfut_future *messages[2] = {NULL, NULL}, *both = NULL;

    int code =
        mfut_irecv(r->incoming, r->count, MPI_LONG, round->from, r->tag, r->comm, &messages[0]);
    if (!code)
        code = mfut_isend(r->values, r->count, MPI_LONG, round->to, r->tag, r->comm, &messages[1]);
    if (!code)
        code = mfut_collect_all(messages, 2, &both);
    if (!code)
        code = mfut_set_from(result, both);

    for (int i = 0; i < 2; i++) {
        if (code && messages[i]) { /* the buffers must be out of use before the failure is known */
            mfut_cancel(messages[i]);
            mfut_wait(messages[i]);
        }
        mfut_release(messages[i]);
    }
    mfut_release(both);
    return code;
}

static int combine(mfut_future *parent, mfut_future *result, void *arg)
{
    (void)parent;
    (void)result;
    struct reduction *r = arg;
    const struct round *round = &r->rounds[r->rounds_done++];
    if (round->from != MPI_PROC_NULL)
        for (int i = 0; i < r->count; i++)
            r->values[i] = r->incoming[i] + (round->is_total ? 0 : r->values[i]);
    return MFUT_SUCCESS;
}

/* Sums values over comm, in place. Sums that run at the same time need different tags.
 *
 * The whole chain hangs from a promise that is set last. If building it fails, the promise is
 * abandoned, every link is skipped, and no message has been sent. */
static int start_sum(long *values, int count, int tag, MPI_Comm comm, MPI_Request *request)
{
    struct reduction *r = malloc(sizeof *r + (size_t)count * sizeof *r->incoming);
    if (!r)
        return MFUT_ERR_NOMEM;
    *r = (struct reduction){.count = count, .tag = tag, .comm = comm};
    r->values = values;
    int rounds = plan_rounds(comm, r->rounds);

    mfut_future *start;
    int code = mfut_create(&start);
    mfut_future *last = mfut_retain(start);
    for (int i = 0; i < rounds && !code; i++) {
        code = mfut_chain(&last, exchange, r);
        if (!code)
            code = mfut_chain(&last, combine, r);
    }
    if (!code)
        code = mfut_defer(last, free, r);
    if (code)
        free(r);
    if (!code)
        code = mfut_into_request(&last, request);
    if (!code)
        code = mfut_set_result(start, NULL, 0);
    mfut_release(last);
    mfut_release(start);
    return code;
}

static _Noreturn void die(const char *reason)
{
    fprintf(stderr, "allreduce: %s\n", reason);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

int main(int argc, char **argv)
{
    int rank, ranks;
    if (getenv("MFUT_PROGRESS")) /* which may ask for the progress thread */
        MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    else
        MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (mfut_init(NULL) != MFUT_SUCCESS)
        die(mfut_last_error());

    enum { SUMS = 2, COUNT = 5000 };
    static long ours[SUMS][COUNT], expected[SUMS][COUNT];
    for (int sum = 0; sum < SUMS; sum++)
        for (int i = 0; i < COUNT; i++)
            ours[sum][i] = expected[sum][i] = (rank + 1L) * (i + 1) + sum;

    /* Two sums of ours and MPI's own advance together, under one ordinary wait. */
    MPI_Request requests[SUMS + 1];
    for (int sum = 0; sum < SUMS; sum++) {
        int code = start_sum(ours[sum], COUNT, sum, MPI_COMM_WORLD, &requests[sum]);
        if (code)
            die(mfut_strerror(code));
    }
    MPI_Iallreduce(MPI_IN_PLACE, expected, SUMS * COUNT, MPI_LONG, MPI_SUM, MPI_COMM_WORLD,
                   &requests[SUMS]);
    MPI_Waitall(SUMS + 1, requests, MPI_STATUSES_IGNORE);

    for (int sum = 0; sum < SUMS; sum++)
        for (int i = 0; i < COUNT; i++)
            if (ours[sum][i] != expected[sum][i])
                die("the sum differs from MPI_Iallreduce's");

    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("allreduce: ok on %d rank%s: the sums equal MPI_Iallreduce's\n", ranks,
               ranks == 1 ? "" : "s");
    MPI_Finalize(); /* which also finalizes mfut */
    return EXIT_SUCCESS;
}
