/* Round trips of 8 bytes between two ranks. Each side answers with what it got plus one. */
#include "bench.h"

struct ball {
    int64_t in, out;
};

static void hit(struct ball *ball)
{
    ball->out = ball->in + 1;
}

/* Rank 0 sends before it waits, and rank 1 after. */
static void send_on_rank(int rank, const struct ball *ball, bool is_bound)
{
    if (world_rank == rank)
        (is_bound ? MPI_Send : unbound.send)(&ball->out, 1, MPI_INT64_T, 1 - rank, 0,
                                             MPI_COMM_WORLD);
}

void plain_pingpong(int items)
{
    struct ball ball = {0, 0};
    for (int i = 0; i < items; i++) {
        MPI_Request request;
        MPI_Irecv(&ball.in, 1, MPI_INT64_T, 1 - world_rank, 0, MPI_COMM_WORLD, &request);
        send_on_rank(0, &ball, false);
        unbound.wait(&request, MPI_STATUS_IGNORE);
        hit(&ball);
        send_on_rank(1, &ball, false);
    }
    check_answer(ball.out, 2L * items - world_rank);
}

static int hit_on_arrival(mfut_future *received, mfut_future *result, void *ball)
{
    (void)received;
    (void)result;
    hit(ball);
    return MFUT_SUCCESS;
}

void pingpong_with_futures(int items)
{
    struct ball ball = {0, 0};
    for (int i = 0; i < items; i++) {
        mfut_future *f;
        MPI_Request request;
        check(mfut_irecv(&ball.in, 1, MPI_INT64_T, 1 - world_rank, 0, MPI_COMM_WORLD, &f));
        check(mfut_chain(&f, hit_on_arrival, &ball));
        check(mfut_into_request(&f, &request));
        send_on_rank(0, &ball, true);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        send_on_rank(1, &ball, true);
    }
    check_answer(ball.out, 2L * items - world_rank);
}

#ifdef MPICH
/* The least that any library could do to run a function behind a request. */
struct by_hand {
    struct ball *ball;
    MPI_Request received, outer;
};

static int poll_by_hand(void *state, MPI_Status *unused)
{
    (void)unused;
    struct by_hand *hand = state;
    int done = 0;
    if (hand->received != MPI_REQUEST_NULL)
        unbound.test(&hand->received, &done, MPI_STATUS_IGNORE);
    if (!done)
        return MPI_SUCCESS;
    hit(hand->ball);
    return MPI_Grequest_complete(hand->outer);
}

static int wait_by_hand(int count, void **states, double timeout, MPI_Status *unused)
{
    (void)timeout;
    for (int i = 0; i < count; i++)
        while (((struct by_hand *)states[i])->received != MPI_REQUEST_NULL)
            poll_by_hand(states[i], unused);
    return MPI_SUCCESS;
}

static void pingpong_by_hand(int items)
{
    struct ball ball = {0, 0};
    for (int i = 0; i < items; i++) {
        struct by_hand hand = {.ball = &ball};
        MPI_Irecv(&ball.in, 1, MPI_INT64_T, 1 - world_rank, 0, MPI_COMM_WORLD, &hand.received);
        MPIX_Grequest_start(query_nothing, free_nothing, cancel_nothing, poll_by_hand, wait_by_hand,
                            &hand, &hand.outer);
        send_on_rank(0, &ball, false);
        unbound.wait(&hand.outer, MPI_STATUS_IGNORE);
        send_on_rank(1, &ball, false);
    }
    check_answer(ball.out, 2L * items - world_rank);
}
#endif

void run_pingpongs(void)
{
    struct row rows[2] = {{"8-byte ping-pong with futures", 1000, pingpong_with_futures,
                           plain_pingpong, "MPI_Irecv, MPI_Send, MPI_Wait", 1.5}};
#ifdef MPICH
    rows[1] = rows[0];
    rows[1].name = "8-byte ping-pong by hand, without mfut";
    rows[1].work = pingpong_by_hand;
    rows[1].target = NO_TARGET;
    run_rivals(rows);
#else
    run_row(rows, NULL);
#endif
}
