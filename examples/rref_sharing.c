/* The four ways in which a remote reference comes to be shared. Rank 0 plays A, rank 1 the owner B,
 * and rank 2 the third party C; with fewer ranks, the roles fall together. Every handle is released
 * as early as can be, and B still frees each value once, after its last use.
 *
 * usage: mpiexec -n RANKS rref_sharing */
#include <mfut/rpc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { BAD_ARGUMENTS = 1, CASES = 4 };

static int rank_a, rank_b, rank_c;
static atomic_int values_freed;

static _Noreturn void die(const char *reason)
{
    fprintf(stderr, "rref_sharing: %s\n", reason);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

static void check(int code)
{
    if (code != MFUT_SUCCESS)
        die(mfut_last_error());
}

static void free_value(void *value)
{
    free(value);
    values_freed++;
}

/* The functions that ranks offer each other. None of them waits. */

static int square(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    (void)arg;
    if (call->args->size != sizeof(int))
        return mfut_set_error(result, BAD_ARGUMENTS, "expected one int");
    const int *x = call->args->data;
    int *value = malloc(sizeof *value);
    if (!value)
        return MFUT_ERR_NOMEM;
    *value = *x * *x;
    return mfut_set_result_owned(result, value, sizeof *value, free_value);
}

/* Answers with the value behind a reference, wherever that is. */
static int read_value(const mfut_rpc_call *call, mfut_future *result, void *my_rank)
{
    if (call->args->rref_count != 1)
        return mfut_set_error(result, BAD_ARGUMENTS, "expected one reference");
    mfut_rref *rref = call->args->rrefs[0];
    mfut_future *value;
    int code = mfut_rref_owner(rref) == *(const int *)my_rank ? mfut_rref_local(rref, &value)
                                                              : mfut_rref_to_here(rref, &value);
    return code ? code : mfut_forward(result, &value);
}

/* Lets go of the handle at once, while the call is still on its way. */
static int hand_over(mfut_rpc *rpc, mfut_rref *rref, int rank, mfut_future **reply)
{
    mfut_rpc_message args = {.rrefs = &rref, .rref_count = 1};
    int code = mfut_rpc_async(rpc, rank, "read", &args, NULL, reply);
    mfut_rref_release(rref);
    return code;
}

/* Makes a square here, and has C read it. */
static int square_for_c(const mfut_rpc_call *call, mfut_future *result, void *arg)
{
    mfut_future *value, *reply;
    mfut_rref *rref;
    int code = mfut_create(&value);
    if (code)
        return code;
    code = square(call, value, arg);
    if (!code)
        code = mfut_rref_create(call->rpc, value, &rref);
    mfut_release(value);
    if (!code)
        code = hand_over(call->rpc, rref, rank_c, &reply);
    return code ? code : mfut_forward(result, &reply);
}

/* A's part. */

static mfut_rref *square_on_b(mfut_rpc *rpc, int x)
{
    mfut_rref *rref;
    mfut_rpc_message args = {.data = &x, .size = sizeof x};
    check(mfut_rpc_remote(rpc, rank_b, "square", &args, NULL, &rref));
    return rref;
}

static void expect(const char *story, mfut_future *answer, int expected)
{
    int value;
    check(mfut_get(answer, &value, sizeof value));
    mfut_release(answer);
    printf("rref_sharing: %s: %d\n", story, value);
    if (value != expected)
        die("that is the wrong value");
}

static void share(mfut_rpc *rpc)
{
    mfut_future *answer;
    mfut_rref *rref = square_on_b(rpc, 2);
    check(mfut_rref_to_here(rref, &answer));
    mfut_rref_release(rref);
    expect("A creates a value on B and fetches it", answer, 4);

    check(hand_over(rpc, square_on_b(rpc, 3), rank_b, &answer));
    expect("A passes its reference to the owner", answer, 9);

    mfut_rpc_message four = {.data = &(int){4}, .size = sizeof(int)};
    check(mfut_rpc_async(rpc, rank_b, "square for C", &four, NULL, &answer));
    expect("the owner passes a reference to C", answer, 16);

    check(hand_over(rpc, square_on_b(rpc, 5), rank_c, &answer));
    expect("A passes its reference to C", answer, 25);
}

int main(int argc, char **argv)
{
    int level, rank, ranks;
    int needed = getenv("MFUT_PROGRESS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    MPI_Init_thread(&argc, &argv, needed, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    rank_b = 1 % ranks;
    rank_c = 2 % ranks;
    check(mfut_init(NULL));

    mfut_rpc *rpc;
    check(mfut_rpc_create(MPI_COMM_WORLD, NULL, &rpc));
    check(mfut_rpc_register(rpc, "square", square, NULL, NULL));
    check(mfut_rpc_register(rpc, "square for C", square_for_c, NULL, NULL));
    check(mfut_rpc_register(rpc, "read", read_value, &rank, NULL));
    check(mfut_rpc_start(rpc));

    if (rank == rank_a)
        share(rpc);

    /* The other ranks serve from inside this. */
    mfut_rpc_stats stats = {.struct_size = sizeof stats};
    check(mfut_rpc_shutdown_with_stats(rpc, &stats));
    check(mfut_finalize());
    if (stats.values_let_go != 0 || stats.handles_let_go != 0)
        die("a reference was left behind");
    if (values_freed != (rank == rank_b ? CASES : 0))
        die("the owner should have freed each value once");

    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == rank_a)
        printf("rref_sharing: ok on %d ranks\n", ranks);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
