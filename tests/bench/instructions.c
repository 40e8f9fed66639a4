/* One rank sends messages to itself, for instructions.sh to count what that takes.
 *
 * usage: instructions hand|futures|idle|halo-hand|halo COUNT
 *
 * Each message is received, and a function runs on it before MPI_Waitall returns: through a
 * generalized request that is written by hand, with mfut not started; through futures; or through
 * futures, beside receives on another communicator that never match. Or it makes rounds of a
 * persistent halo of six faces, with a function for each request: by MPI_Waitsome, or by
 * mfut_startall. */
#include "config.h"

#include <mfut.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { IDLE_RECEIVES = 64, WARM_UP = 100 };

static long sent, received, sum;

static int add_up(mfut_future *parent, mfut_future *result, void *unused)
{
    (void)parent, (void)result, (void)unused;
    sum += received;
    return 0;
}

static void start_with_futures(MPI_Request *request)
{
    mfut_future *f = NULL;
    mfut_irecv(&received, 1, MPI_LONG, 0, 0, MPI_COMM_WORLD, &f);
    mfut_chain(&f, add_up, NULL);
    mfut_into_request(&f, request);
}

#ifdef HAVE_MPIX_GREQUEST_START
struct by_hand {
    MPI_Request receive, generalized;
    MPI_Status status;
};

static int query(void *state, MPI_Status *status)
{
    *status = ((struct by_hand *)state)->status;
    return MPI_SUCCESS;
}

static int release(void *state)
{
    free(state);
    return MPI_SUCCESS;
}

static int cancel(void *state, int complete)
{
    (void)state, (void)complete;
    return MPI_SUCCESS;
}

static int poll_once(void *arg, MPI_Status *unused)
{
    struct by_hand *state = arg;
    int done = 0;
    (void)unused;
    if (state->receive != MPI_REQUEST_NULL)
        MPI_Test(&state->receive, &done, &state->status);
    if (done) {
        add_up(NULL, NULL, NULL);
        MPI_Grequest_complete(state->generalized);
    }
    return MPI_SUCCESS;
}

static int poll_until_done(int count, void **states, double timeout, MPI_Status *unused)
{
    (void)timeout;
    for (int i = 0; i < count; i++)
        while (((struct by_hand *)states[i])->receive != MPI_REQUEST_NULL)
            poll_once(states[i], unused);
    return MPI_SUCCESS;
}

static void start_by_hand(MPI_Request *request)
{
    struct by_hand *state = malloc(sizeof *state);
    if (!state)
        abort();
    MPI_Irecv(&received, 1, MPI_LONG, 0, 0, MPI_COMM_WORLD, &state->receive);
    MPIX_Grequest_start(query, release, cancel, poll_once, poll_until_done, state, request);
    state->generalized = *request;
}
#else
static void start_by_hand(MPI_Request *request)
{
    (void)request;
    abort(); /* instructions.sh does not ask for it */
}
#endif

static void send_messages(void (*start)(MPI_Request *), long count)
{
    for (long i = 0; i < count; i++) {
        MPI_Request request = MPI_REQUEST_NULL;
        sent++;
        start(&request);
        MPI_Send(&sent, 1, MPI_LONG, 0, 0, MPI_COMM_WORLD);
        MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    }
}

/* Callgrind counts inside this function alone. */
__attribute__((noinline)) static void measured(void (*start)(MPI_Request *), long count)
{
    send_messages(start, count);
}

enum { FACES = 6 };

static int count_face(int index, const MPI_Status *status, void *unused)
{
    (void)status, (void)unused;
    sum += index < FACES;
    return 0;
}

static void halo_by_hand(MPI_Request requests[])
{
    int indices[2 * FACES];
    MPI_Status statuses[2 * FACES];
    MPI_Startall(2 * FACES, requests);
    for (int left = 2 * FACES, ended = 0; left > 0; left -= ended) {
        MPI_Waitsome(2 * FACES, requests, &ended, indices, statuses);
        for (int i = 0; i < ended; i++)
            count_face(indices[i], &statuses[i], NULL);
    }
}

static void halo_with_futures(MPI_Request requests[])
{
    mfut_future *all = NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    mfut_startall(2 * FACES, requests, 0, count_face, NULL, &all);
    mfut_into_request(&all, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

__attribute__((noinline)) static void measured_rounds(void (*round)(MPI_Request[]),
                                                      MPI_Request requests[], long count)
{
    for (long i = 0; i < count; i++)
        round(requests);
}

static int run_halo(bool by_hand, long count)
{
    static long faces[2 * FACES];
    MPI_Request requests[2 * FACES];
    for (int i = 0; i < FACES; i++) {
        MPI_Recv_init(&faces[i], 1, MPI_LONG, 0, i, MPI_COMM_WORLD, &requests[i]);
        MPI_Send_init(&faces[FACES + i], 1, MPI_LONG, 0, i, MPI_COMM_WORLD, &requests[FACES + i]);
    }
    (by_hand ? halo_by_hand : halo_with_futures)(requests);
    measured_rounds(by_hand ? halo_by_hand : halo_with_futures, requests, count);
    for (int i = 0; i < 2 * FACES; i++)
        MPI_Request_free(&requests[i]);
    MPI_Finalize();
    return sum != (count + 1) * FACES;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    bool by_hand = strstr(argv[1], "hand") != NULL;
    MPI_Comm other = MPI_COMM_NULL;
    MPI_Init(NULL, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &other);
    if (!by_hand && mfut_init(NULL) != 0)
        return 1;
    if (strstr(argv[1], "halo"))
        return run_halo(by_hand, strtol(argv[2], NULL, 10));
    for (int i = 0; strcmp(argv[1], "idle") == 0 && i < IDLE_RECEIVES; i++)
        mfut_irecv(NULL, 0, MPI_LONG, 0, i, other, NULL);
    send_messages(by_hand ? start_by_hand : start_with_futures, WARM_UP);
    measured(by_hand ? start_by_hand : start_with_futures, strtol(argv[2], NULL, 10));
    MPI_Finalize();
    return sum != sent * (sent + 1) / 2;
}
