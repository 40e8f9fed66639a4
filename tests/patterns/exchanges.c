/* Sparse exchanges. */
#include "patterns.h"

#include <limits.h>
#include <string.h>

enum { MOST_RANKS = 4, MOST_MESSAGES = 600, AT_ONCE = 5 };

/* Every rank can work out what any other sends in a round. */
struct round {
    uint64_t seed;
    mfut_future *future;
    int *values;
    int next[MOST_RANKS]; /* in each sender's list */
    int taken, wrong;
    int code; /* of the function */
};

static int plan_messages(const struct round *round, int sender, mfut_outgoing messages[])
{
    uint64_t random = round->seed * MOST_RANKS + (uint64_t)sender;
    int count = (int)(next_random(&random) % 40 ? next_random(&random) % 4 : MOST_MESSAGES);
    for (int i = 0; i < count; i++) {
        size_t length = next_random(&random) % 30 ? next_random(&random) % 4 * 30 : LARGE / 8;
        messages[i] = (mfut_outgoing){(int)(next_random(&random) % (uint64_t)world_size),
                                      round->values + i, length * sizeof(int)};
    }
    return count;
}

static int take(const void *data, size_t size, int source, void *arg)
{
    struct round *round = arg;
    mfut_outgoing messages[MOST_MESSAGES];
    int count = plan_messages(round, source, messages);
    int *next = &round->next[source];
    while (*next < count && messages[*next].rank != world_rank)
        ++*next;
    round->wrong += *next >= count || size != messages[*next].size ||
                    memcmp(data, messages[*next].data, size) != 0;
    ++*next;
    round->taken++;
    return round->code;
}

static void start_round(struct round *round, uint64_t seed, int code, MPI_Comm comm)
{
    mfut_outgoing messages[MOST_MESSAGES];
    *round = (struct round){seed,
                            .values = new_sequence((int)(seed % 100000), LARGE / 8 + MOST_MESSAGES),
                            .code = code};
    int count = plan_messages(round, world_rank, messages);
    assert_ok(mfut_exchange(messages, (size_t)count, comm, take, round, &round->future));
    memset(messages, 0, sizeof messages);
}

static int expected_in(const struct round *round)
{
    mfut_outgoing messages[MOST_MESSAGES];
    int expected = 0;
    for (int sender = 0; sender < world_size; sender++)
        for (int i = plan_messages(round, sender, messages); i > 0; i--)
            expected += messages[i - 1].rank == world_rank;
    return expected;
}

static void finish_round(struct round *round)
{
    assert_code(finish(round->future), expected_in(round) ? round->code : 0);
    ck_assert_int_eq(round->taken, expected_in(round));
    ck_assert_int_eq(round->wrong, 0);
    free(round->values);
}

START_TEST(rounds_never_mix_with_each_other_or_with_the_programs_wildcard_receives)
{
    const uint64_t seed = test_seed();
    uint64_t own = seed + (uint64_t)world_rank;
    struct round rounds[AT_ONCE];
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int turn = 0; turn < 12; turn++) {
        int value = UNTOUCHED;
        mfut_future *wildcard;
        assert_ok(mfut_irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &wildcard));
        for (int i = 0; i < AT_ONCE; i++) {
            int code = next_random(&own) % 8 ? 0 : APP_ERROR;
            start_round(&rounds[i], seed + (uint64_t)turn * AT_ONCE + (uint64_t)i, code, comm);
            for (uint64_t delay = next_random(&own) % 4 * 5; delay > 0; delay--)
                take_a_turn();
        }
        for (int i = 0, first = (int)(next_random(&own) % AT_ONCE); i < AT_ONCE; i++)
            finish_round(&rounds[(first + i) % AT_ONCE]);
        MPI_Send(&turn, 1, MPI_INT, right(), 0, comm);
        assert_ok(finish(wildcard));
        ck_assert_int_eq(value, turn);
    }
    MPI_Comm_free(&comm);
}
END_TEST

enum { BY_CANCEL, BY_FREEING, BY_FINALIZE, WAYS };

enum { NONBLOCKING, UNEVEN, DUPLICATING, SPLITTING, WINDOW, DRIVEN, PERSISTENT, KINDS_OF_CALL };

/* Makes a call of that kind, and gives the sum over the ranks of rank + 1. */
static int sum_through(int kind, MPI_Comm comm)
{
    int own = world_rank + 1, sum = 0, all[4] = {0};
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm made = MPI_COMM_NULL;
    MPI_Win window = MPI_WIN_NULL;
    if (kind == NONBLOCKING)
        MPI_Iallreduce(&own, &sum, 1, MPI_INT, MPI_SUM, comm, &request);
    if (kind == UNEVEN)
        MPI_Iallgatherv(&own, 1, MPI_INT, all, (int[]){1, 1, 1, 1}, (int[]){0, 1, 2, 3}, MPI_INT,
                        comm, &request);
    if (kind == DUPLICATING)
        MPI_Comm_dup(comm, &made);
    if (kind == SPLITTING)
        MPI_Comm_split(comm, 0, 0, &made);
    if (kind == WINDOW) {
        MPI_Win_allocate_shared(8, 1, MPI_INFO_NULL, comm, &(void *){NULL}, &window);
        MPI_Win_free(&window);
    }
#if OMPI_MAJOR_VERSION >= 5
    if (kind == PERSISTENT) {
        MPI_Allreduce_init(&own, &sum, 1, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &request);
        MPI_Start(&request);
    }
#endif
    if (request == MPI_REQUEST_NULL)
        MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, made == MPI_COMM_NULL ? comm : made);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (request != MPI_REQUEST_NULL)
        MPI_Request_free(&request);
    if (made != MPI_COMM_NULL)
        MPI_Comm_free(&made);
    return sum + all[0] + all[1] + all[2] + all[3];
}

/* Open MPI starts the inner collectives of MPI_Comm_idup as it makes progress, which the odd ranks
 * do before the next call, and the even ones do not. */
START_TEST(collectives_may_follow_the_first_exchange_at_once)
{
    struct round round;
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (_i == DRIVEN)
        assert_ok(mfut_drive_collectives(comm));
    start_round(&round, 1, 0, comm);
    for (int i = 0; i < world_rank % 2 * 100; i++)
        mfut_progress();
    ck_assert_int_eq(sum_through(_i, comm), world_size * (world_size + 1) / 2);
    finish_round(&round);
    MPI_Comm_free(&comm);
}
END_TEST

#ifdef OPEN_MPI
static int let_others_start(mfut_future *parent, mfut_future *result, void *unused)
{
    (void)parent, (void)result, (void)unused;
    for (int rank = 1; rank < world_size; rank++)
        MPI_Send(NULL, 0, MPI_INT, rank, 0, MPI_COMM_WORLD);
    return 0;
}

/* Its components han and adapt start nonblocking collectives inside blocking ones. Only a barrier
 * that is held back runs the callback without which the others never start. */
START_TEST(a_blocking_collective_waits_for_the_duplicate_too)
{
    struct round round;
    mfut_future *timer = NULL;
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (world_rank != 0)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    start_round(&round, 1, 0, comm);
    if (world_rank == 0)
        assert_ok(mfut_after(0.001, &timer) || mfut_chain(&timer, let_others_start, NULL));
    MPI_Barrier(comm);
    if (timer)
        assert_ok(finish(timer));
    finish_round(&round);
    MPI_Comm_free(&comm);
}
END_TEST
#endif

/* Rank 0 starts alone, on a new communicator, and the others only once it has said so. */
START_TEST(first_exchange_does_not_block_and_is_completed_whatever_happens)
{
    struct round round = {0};
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (world_rank == 0) {
        start_round(&round, 1, 0, comm);
        ck_assert(world_size == 1 ||
                  dump_has("exchange 0 on another communicator: waiting for other ranks"));
    }
    meet();
    if (world_rank != 0)
        start_round(&round, 1, 0, comm);
    if (_i == BY_CANCEL)
        assert_ok(mfut_cancel(round.future));
    if (_i == BY_FREEING)
        MPI_Comm_free(&comm);
    if (_i == BY_FINALIZE)
        assert_ok(mfut_finalize() || mfut_init(NULL));
    finish_round(&round);
    if (_i != BY_FREEING)
        MPI_Comm_free(&comm);
}
END_TEST

static int add_size(const void *data, size_t size, int source, void *total)
{
    (void)source;
    *(size_t *)total += size + (size ? ((const char *)data)[size - 1] : 0);
    return 0;
}

START_TEST(programs_collectives_overlap_with_an_exchange)
{
    for (int delay = 0; delay < 8; delay++) {
        struct round round;
        MPI_Comm comm, copy;
        MPI_Request request;
        int sum = 0;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        start_round(&round, 1, 0, comm);
        for (int i = 0; world_rank == 0 && i < delay; i++)
            take_a_turn();
        MPI_Iallreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Comm_idup(comm, &copy, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        finish_round(&round);
        ck_assert_int_eq(sum, world_size);
        MPI_Comm_free(&copy);
        MPI_Comm_free(&comm);
    }
}
END_TEST

START_TEST(refused_call_takes_no_part_and_a_dump_names_the_peers)
{
    size_t total = 0;
    mfut_future *f = stale_pointer();
    mfut_outgoing messages[] = {{right(), "abc", 4}, {world_size, "", 0}};
    assert_fails(mfut_exchange(messages, 2, MPI_COMM_WORLD, add_size, &total, &f), MFUT_ERR_ARG,
                 "message 1 is for rank");
    ck_assert_ptr_null(f);
    assert_fails(mfut_exchange(&(mfut_outgoing){0, NULL, 1}, 1, MPI_COMM_WORLD, add_size, NULL, &f),
                 MFUT_ERR_ARG, "NULL");
    assert_fails(mfut_exchange(NULL, 0, MPI_COMM_NULL, add_size, NULL, &f), MFUT_ERR_ARG,
                 "MPI_COMM_NULL");
    assert_ok(mfut_exchange(NULL, 0, MPI_COMM_WORLD, add_size, &total, &f) || finish(f));
    messages[1].rank = MPI_PROC_NULL;
    for (int turn = 0; turn < 2; turn++) {
        if ((world_rank == 0) == (turn == 0))
            assert_ok(mfut_exchange(messages, 2, MPI_COMM_WORLD, add_size, &total, &f));
        if (world_rank == 0 && turn == 0 && world_size > 1)
            ck_assert(dump_has("on MPI_COMM_WORLD: sending to rank 1"));
        meet();
    }
    assert_ok(finish(f));
    ck_assert_uint_eq(total, 4);
}
END_TEST

/* More than MPICH has communicators. */
START_TEST(private_communicator_goes_with_the_programs)
{
    int code = 0;
    size_t total = 0;
    for (int i = 0; i < 2100 && !code; i++) {
        MPI_Comm comm;
        mfut_future *f;
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        code =
            mfut_exchange(&(mfut_outgoing){0, "", 1}, 1, comm, add_size, &total, &f) || finish(f);
        MPI_Comm_free(&comm);
    }
    ck_assert(code == 0 && total == 2100);
}
END_TEST

/* The first exchanges must give all their room back. */
START_TEST(exchanges_and_sends_of_futures_count_against_the_limit_on_requests)
{
    enum { MESSAGES = 256, ROUNDS = 3, SENDS = MFUT_MAX_MPI_REQUESTS };
    mfut_outgoing messages[MESSAGES];
    size_t total = 0;
    for (int i = 0; i < MESSAGES; i++)
        messages[i] = (mfut_outgoing){0, "", 1};
    mfut_future *f, *value = new_promise();
    for (int i = 0; i < ROUNDS; i++)
        assert_ok(mfut_exchange(messages, MESSAGES, MPI_COMM_WORLD, add_size, &total, &f) ||
                  finish(f));
    int sends = 0;
    while (sends <= SENDS && !mfut_send_future(value, MPI_PROC_NULL, TAG, MPI_COMM_WORLD, NULL))
        sends++;
    ck_assert_int_eq(sends, SENDS);
    assert_fails(mfut_exchange(messages, MESSAGES, MPI_COMM_WORLD, add_size, &total, &f),
                 MFUT_ERR_LIMIT, "MPI requests");
    assert_ok(set_int(value, 1));
    mfut_release(value);
    assert_ok(mfut_finalize() || mfut_init(NULL));
    assert_ok(mfut_exchange(messages, MESSAGES, MPI_COMM_WORLD, add_size, &total, &f) || finish(f));
    ck_assert_uint_eq(total, (size_t)(ROUNDS + 1) * MESSAGES);
}
END_TEST

START_TEST(message_may_be_larger_than_two_gibibytes)
{
    const size_t size = (size_t)INT_MAX + 100;
    char *bytes = calloc(1, size);
    size_t total = 0;
    mfut_future *f;
    ck_assert_ptr_nonnull(bytes);
    bytes[size - 1] = 7;
    assert_ok(mfut_exchange(&(mfut_outgoing){1, bytes, size}, world_rank == 0, MPI_COMM_WORLD,
                            add_size, &total, &f) ||
              finish(f));
    ck_assert_uint_eq(total, world_rank == 1 ? size + 7 : 0);
    free(bytes);
}
END_TEST

/* An attribute that is older than mfut's is deleted after it. Without binding, mfut has stopped. */
static int exchange_inside_mpi_finalize(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    size_t total = 0;
    mfut_future *f;
    if (!mfut_driven_by())
        return MPI_SUCCESS;
    if (mfut_exchange(&(mfut_outgoing){right(), "abc", 4}, 1, MPI_COMM_WORLD, add_size, &total,
                      &f) ||
        finish(f) || total != 4)
        abort();
    return MPI_SUCCESS;
}

/* The last test, which leaves mfut running. */
START_TEST(exchange_works_in_an_attribute_that_mpi_finalize_deletes_after_mfuts)
{
    size_t total = 0;
    mfut_future *f;
    assert_ok(mfut_exchange(NULL, 0, MPI_COMM_WORLD, add_size, &total, &f) || finish(f));
    assert_ok(mfut_init(NULL));
}
END_TEST

void add_tests_of_exchanges(TCase *tests)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, exchange_inside_mpi_finalize, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Comm_free_keyval(&key);
    tcase_add_test(tests, rounds_never_mix_with_each_other_or_with_the_programs_wildcard_receives);
    tcase_add_loop_test(tests, first_exchange_does_not_block_and_is_completed_whatever_happens, 0,
                        WAYS);
    tcase_add_loop_test(tests, collectives_may_follow_the_first_exchange_at_once, 0, KINDS_OF_CALL);
#ifdef OPEN_MPI
    tcase_add_test(tests, a_blocking_collective_waits_for_the_duplicate_too);
#endif
    tcase_add_test(tests, programs_collectives_overlap_with_an_exchange);
    tcase_add_test(tests, refused_call_takes_no_part_and_a_dump_names_the_peers);
    if (world_size == 1) {
        tcase_add_test(tests, private_communicator_goes_with_the_programs);
        tcase_add_test(tests, exchanges_and_sends_of_futures_count_against_the_limit_on_requests);
    }
    if (getenv("TEST_HUGE") && world_size == 2)
        tcase_add_test(tests, message_may_be_larger_than_two_gibibytes);
    tcase_add_test(tests, exchange_works_in_an_attribute_that_mpi_finalize_deletes_after_mfuts);
}
