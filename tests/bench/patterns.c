/* The patterns against the loops that they replace, at ten times the size, and over a million
 * rounds. */
#include "bench.h"
#include "resident.h"

#include <stdlib.h>

enum { FEW = 26, MANY = 10 * FEW, LARGE_SET = 10000, MILLION = 1000000 };

static MPI_Comm by_hand;
static int64_t values[LARGE_SET], sum;
static long left;

static int add(const void *data, size_t size, int source, void *unused)
{
    (void)size, (void)source, (void)unused;
    sum += *(const int64_t *)data;
    return --left == 0;
}

/* Matches one message and handles it, if one has come. */
static void probe_by_hand(int tag)
{
    int found = 0, size = 0;
    int64_t buffer[32];
    MPI_Message message;
    MPI_Status status;
    unbound.improbe(MPI_ANY_SOURCE, tag, by_hand, &found, &message, &status);
    if (!found)
        return;
    MPI_Get_count(&status, MPI_BYTE, &size);
    unbound.mrecv(buffer, size, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    add(buffer, (size_t)size, status.MPI_SOURCE, NULL);
}

static void exchange_in_rounds(int items, int each, bool with_mfut)
{
    static mfut_outgoing messages[MANY];
    static MPI_Request requests[MANY];
    static int round;
    sum = left = 0;
    for (int done = 0; done < items; done += each) {
        for (int i = 0; i < each; i++)
            messages[i] = (mfut_outgoing){1 - world_rank, &values[i], sizeof values[i]};
        if (with_mfut) {
            mfut_future *f = NULL;
            check(mfut_exchange(messages, (size_t)each, MPI_COMM_WORLD, add, NULL, &f));
            check(mfut_wait(f));
            mfut_release(f);
            continue;
        }
        MPI_Request barrier = MPI_REQUEST_NULL;
        round = !round;
        for (int i = 0; i < each; i++)
            MPI_Issend(messages[i].data, (int)messages[i].size, MPI_BYTE, messages[i].rank, round,
                       by_hand, &requests[i]);
        for (int sent = 0, over = 0; !over;) {
            probe_by_hand(round);
            if (sent)
                unbound.test(&barrier, &over, MPI_STATUS_IGNORE);
            else if (unbound.testall(each, requests, &sent, MPI_STATUSES_IGNORE) == MPI_SUCCESS &&
                     sent)
                MPI_Ibarrier(by_hand, &barrier);
        }
    }
    check_answer(sum, items);
}

#define EXCHANGE(name, each, with_mfut)                                                            \
    static void name(int items)                                                                    \
    {                                                                                              \
        exchange_in_rounds(items, each, with_mfut);                                                \
    }
EXCHANGE(exchange_two, 2, true)
EXCHANGE(exchange_two_by_hand, 2, false)
EXCHANGE(exchange_few, FEW, true)
EXCHANGE(exchange_few_by_hand, FEW, false)
EXCHANGE(exchange_many, MANY, true)

/* Rank 1 sends, and waits for rank 0 to catch up after each window. */
static bool sends(int items)
{
    for (int i = 1; world_rank == 1 && i <= items; i++)
        (i % WINDOW && i < items ? unbound.send : unbound.ssend)(values, 1, MPI_INT64_T, 0, 2,
                                                                 by_hand);
    sum = 0;
    left = items;
    return world_rank == 1;
}

static void receive_each(int items)
{
    mfut_future *f = NULL;
    if (sends(items))
        return;
    check(mfut_recv_each(MPI_ANY_SOURCE, 2, by_hand, add, NULL, &f));
    check_answer(mfut_wait(f), 1);
    mfut_release(f);
    check_answer(sum, items);
}

static void receive_in_ten_parts(int items)
{
    for (int i = 0; i < 10; i++)
        receive_each(items / 10);
}

static void receive_by_hand(int items)
{
    if (sends(items))
        return;
    while (left > 0)
        probe_by_hand(2);
    check_answer(sum, items);
}

static int count_request(int index, const MPI_Status *status, void *unused)
{
    (void)index, (void)status, (void)unused;
    sum++;
    return MFUT_SUCCESS;
}

static void take_over_sets(int items, int each)
{
    static MPI_Request requests[LARGE_SET];
    static int64_t in[LARGE_SET];
    sum = 0;
    for (int done = 0; done < items; done += each) {
        mfut_future *all = NULL;
        for (int i = 0; i < each; i++)
            MPI_Irecv(&in[i], 1, MPI_INT64_T, 0, 0, MPI_COMM_SELF, &requests[i]);
        check(mfut_from_requests(each, requests, 0, count_request, NULL, &all));
        for (int i = 0; i < each; i++)
            unbound.send(values, 1, MPI_INT64_T, 0, 0, MPI_COMM_SELF);
        wait_and_release(&all, 1);
    }
    check_answer(sum, items);
}

static void large_sets(int items)
{
    take_over_sets(items, LARGE_SET);
}

static void small_sets(int items)
{
    take_over_sets(items, LARGE_SET / 10);
}

static void run_each_pattern(int count)
{
    MPI_Request requests[2];
    int64_t in = 0;
    MPI_Recv_init(&in, 1, MPI_INT64_T, 1 - world_rank, 3, by_hand, &requests[0]);
    MPI_Send_init(values, 1, MPI_INT64_T, 1 - world_rank, 3, by_hand, &requests[1]);
    for (int i = 0; i < count; i++) {
        mfut_future *all = NULL;
        check(mfut_startall(2, requests, 0, count_request, NULL, &all));
        wait_and_release(&all, 1);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    exchange_in_rounds(count, 1, true);
    receive_each(count);
}

static double growth_over_a_million(void)
{
    run_each_pattern(MILLION / 20);
    double before = resident_bytes();
    run_each_pattern(MILLION);
    double growth = (resident_bytes() - before) / 1024;
    MPI_Allreduce(MPI_IN_PLACE, &growth, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return growth;
}

void run_patterns(void)
{
    static const struct row rows[] = {{"a message of mfut_exchange, 2 each way", 1000, exchange_two,
                                       exchange_two_by_hand, "the consensus by hand", 1.15},
                                      {"a message of mfut_exchange, 26 each way", 10 * MANY,
                                       exchange_few, exchange_few_by_hand, "the consensus by hand",
                                       1.15},
                                      {"a message of mfut_exchange, 260 each way", 10 * MANY,
                                       exchange_many, exchange_few, "26 each way", 1.5},
                                      {"a message of mfut_recv_each", 6400, receive_each,
                                       receive_by_hand, "a loop of matched probes", 1.3},
                                      {"a message of mfut_recv_each, of 64,000", 64000,
                                       receive_each, receive_in_ten_parts, "of 6,400", 1.5},
                                      {"a request of mfut_from_requests, of 10,000", LARGE_SET,
                                       large_sets, small_sets, "of 1,000", 1.5},
                                      {0}};
    for (int i = 0; i < LARGE_SET; i++)
        values[i] = 1;
    MPI_Comm_dup(MPI_COMM_WORLD, &by_hand);
    run_table(rows);
    run_figure("a million rounds of each pattern, KiB", growth_over_a_million, 512);
    MPI_Comm_free(&by_hand);
}
