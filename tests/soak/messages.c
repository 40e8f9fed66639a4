/* Messages and collectives as futures. */
#include "soak.h"

#include <stdlib.h>

/* Past the size at which MPI stops sending eagerly. */
enum { MAX_WORDS = 16384 };

static void send_words(int to, int tag, uint64_t first, size_t count)
{
    mfut_future *sent;
    uint64_t *words = new_words(first, count);
    must(mfut_isend(words, (int)count, MPI_UINT64_T, to, tag, MPI_COMM_WORLD, &sent));
    must(mfut_defer(sent, free, words));
    expect_empty("a send", sent);
}

static int take_what_arrived(mfut_future *received, mfut_future *result, void *buffer)
{
    MPI_Status status;
    int count;
    must(mfut_mpi_status(received, &status));
    MPI_Get_count(&status, MPI_UINT64_T, &count);
    return mfut_set_result(result, buffer, (size_t)count * sizeof(uint64_t));
}

static void exchange_into_buffer(void)
{
    static uint64_t buffer[MAX_WORDS];
    struct neighbours ranks = draw_neighbours();
    uint64_t key = draw();
    size_t count = draw_size(MAX_WORDS);
    mfut_future *f;
    must(mfut_irecv(buffer, MAX_WORDS, MPI_UINT64_T, ranks.from, TAG_SIZED, MPI_COMM_WORLD, &f));
    must(mfut_chain(&f, take_what_arrived, buffer));
    expect_words("a receive", f, key + ranks.from, count);
    send_words(ranks.to, TAG_SIZED, key + world_rank, count);
}

static void exchange_of_unknown_size(void)
{
    struct neighbours ranks = draw_neighbours();
    uint64_t key = draw();
    size_t count = draw_size(MAX_WORDS);
    mfut_future *f;
    send_words(ranks.to, TAG_PROBED, key + world_rank, count);
    must(mfut_probe_recv(ranks.from, TAG_PROBED, MPI_COMM_WORLD, &f));
    expect_words("a probed receive", f, key + ranks.from, count);
}

static int take_word(mfut_future *parent, mfut_future *result, void *word)
{
    (void)parent;
    return set_word(result, *(uint64_t *)word);
}

static void sum_over_ranks(void)
{
    static uint64_t sum;
    uint64_t key = draw() >> 32, ranks = world_size;
    MPI_Request request;
    mfut_future *f;
    sum = key + world_rank;
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD, &request);
    must(mfut_from_request(&request, 0, &f));
    must(mfut_chain(&f, take_word, &sum));
    expect_word("an allreduce", f, key * ranks + ranks * (ranks - 1) / 2);
}

static uint64_t around_in, around_out;
static MPI_Request persistent_receive;

static void open_ring(void)
{
    MPI_Recv_init(&around_in, 1, MPI_UINT64_T, (world_rank + world_size - 1) % world_size, TAG_RING,
                  MPI_COMM_WORLD, &persistent_receive);
}

static void close_ring(void)
{
    MPI_Request_free(&persistent_receive);
}

static void pass_around_ring(void)
{
    mfut_future *f;
    uint64_t key = draw();
    must(mfut_start(&persistent_receive, 0, &f));
    must(mfut_chain(&f, take_word, &around_in));
    expect_word("a persistent receive", f, key + world_rank);

    int next = (world_rank + 1) % world_size;
    around_out = key + next;
    must(mfut_isend(&around_out, 1, MPI_UINT64_T, next, TAG_RING, MPI_COMM_WORLD, &f));
    expect_empty("a send to a persistent receive", f);
}

static mfut_future *receive_in_vain(void)
{
    mfut_future *f;
    int from = draw_neighbours().from;
    if (draw_below(2))
        must(mfut_irecv(NULL, 0, MPI_BYTE, from, TAG_NEVER_SENT, MPI_COMM_WORLD, &f));
    else
        must(mfut_probe_recv(from, TAG_NEVER_SENT, MPI_COMM_WORLD, &f));
    return f;
}

static void give_up_on_receives(void)
{
    mfut_future *f = receive_in_vain();
    must(mfut_chain(&f, add_one, NULL));
    must(mfut_cancel(f));
    expect_failure("a receive cancelled through its child", f, MFUT_ERR_CANCELLED, "cancel");

    MPI_Cancel(expect_failure("a receive cancelled through its request", receive_in_vain(),
                              MFUT_ERR_CANCELLED, "cancel"));

    mfut_future *late = receive_in_vain();
    must(mfut_with_timeout(late, draw_delay(), &f));
    mfut_release(late);
    expect_failure("a receive with a deadline", f, MFUT_ERR_TIMEOUT, "time");
}

static void start(void)
{
    exchange_into_buffer();
    exchange_of_unknown_size();
    sum_over_ranks();
    pass_around_ring();
    give_up_on_receives();
}

static void forget_request(void)
{
    MPI_Request request;
    mfut_future *f;
    must(mfut_create(&f));
    must(mfut_set_result(f, NULL, 0));
    must(mfut_into_request(&f, &request));
}

const struct activity messages = {
    .open = open_ring, .start = start, .forget = forget_request, .close = close_ring};
