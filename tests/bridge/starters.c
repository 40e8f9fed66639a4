#include "starters.h"

#include <stdio.h>

static const char *const names[STARTER_COUNT] = {
    "mfut_isend",   "mfut_irecv",        "mfut_from_request", "mfut_start",
    "mfut_request", "mfut_into_request", "mfut_probe_recv"};

enum { ATTEMPT_TAG = 99 };

void prepare_attempt(struct attempt *attempt, enum starter starter, mfut_future *subject)
{
    *attempt = (struct attempt){.starter = starter, .subject = subject, .output = stale_pointer()};
    MPI_Irecv(&attempt->buffers[0], 1, MPI_INT, 0, ATTEMPT_TAG, MPI_COMM_SELF, &attempt->receive);
    MPI_Recv_init(&attempt->buffers[1], 1, MPI_INT, 0, ATTEMPT_TAG, MPI_COMM_SELF,
                  &attempt->persistent);
    attempt->request = attempt->receive; /* not null, to show that the call writes it */
    count_raised_errors();
}

static int start(struct attempt *attempt)
{
    int *buffer = &attempt->buffers[2];
    switch (attempt->starter) {
    case ISEND:
        return mfut_isend(buffer, 1, MPI_INT, 0, ATTEMPT_TAG, MPI_COMM_SELF, &attempt->output);
    case IRECV:
        return mfut_irecv(buffer, 1, MPI_INT, 0, ATTEMPT_TAG, MPI_COMM_SELF, &attempt->output);
    case FROM_REQUEST:
        return mfut_from_request(&attempt->receive, MFUT_CANCELLABLE, &attempt->output);
    case START_PERSISTENT:
        return mfut_start(&attempt->persistent, MFUT_CANCELLABLE, &attempt->output);
    case REQUEST:
        return mfut_request(attempt->subject, 0, &attempt->request);
    case INTO_REQUEST:
        return mfut_into_request(&attempt->subject, &attempt->request);
    default:
        return mfut_probe_recv(0, ATTEMPT_TAG, MPI_COMM_SELF, &attempt->output);
    }
}

int try_start(void *arg)
{
    struct attempt *attempt = arg;
    attempt->code = start(attempt);
    snprintf(attempt->message, sizeof attempt->message, "%s", mfut_last_error());
    return attempt->code;
}

void assert_refused(struct attempt *attempt, int code, const char *cause)
{
    ck_assert_msg(attempt->code == code, "%s gave %d, not %d", names[attempt->starter],
                  attempt->code, code);
    assert_contains(attempt->message, names[attempt->starter]);
    assert_contains(attempt->message, cause);
    bool gives_request = attempt->starter == REQUEST || attempt->starter == INTO_REQUEST;
    mfut_progress(); /* which raises the error of a thread that may not call MPI */
    ck_assert_int_eq(stop_counting_raised_errors(), gives_request);
    if (gives_request)
        ck_assert(attempt->request == MPI_REQUEST_NULL && attempt->subject);
    else
        ck_assert_ptr_null(attempt->output);

    /* Nothing was sent, the receive is still ours, and the persistent request was not started. */
    MPI_Cancel(&attempt->receive);
    assert_cancelled_status(wait_on(attempt->receive));
    ck_assert(completes_now(&attempt->persistent));
    MPI_Request_free(&attempt->persistent);
}
