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
static void send_on_rank(int rank, const struct ball *ball)
{
    if (world_rank == rank)
        MPI_Send(&ball->out, 1, MPI_INT64_T, 1 - rank, 0, MPI_COMM_WORLD);
}

void plain_pingpong(int items)
{
    struct ball ball = {0, 0};
    for (int i = 0; i < items; i++) {
        MPI_Request request;
        MPI_Irecv(&ball.in, 1, MPI_INT64_T, 1 - world_rank, 0, MPI_COMM_WORLD, &request);
        send_on_rank(0, &ball);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        hit(&ball);
        send_on_rank(1, &ball);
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
        send_on_rank(0, &ball);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        send_on_rank(1, &ball);
    }
    check_answer(ball.out, 2L * items - world_rank);
}

const struct row pingpong_rows[] = {
    {"8-byte ping-pong with futures", 1000, pingpong_with_futures, plain_pingpong,
     "MPI_Irecv, MPI_Send, MPI_Wait", 1.7},
    {0},
};
