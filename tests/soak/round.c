/* One round: start everything, wait for it in MPI, and check how each future ended. */
#include "soak.h"

#include <stdatomic.h>
#include <string.h>

enum { MAX_EXPECTATIONS = 128 };

struct expectation {
    const char *what;
    mfut_future *future;
    int code;
    const char *in_message; /* of a failure */
    uint64_t first;         /* this and the next: the words of a success */
    size_t count;
};

static struct expectation expectations[MAX_EXPECTATIONS];
static size_t expected, checked;
static atomic_size_t rounds;

/* One for each expectation, and then the vote's. */
static MPI_Request requests[MAX_EXPECTATIONS + 1];
static MPI_Status statuses[MAX_EXPECTATIONS + 1];

static MPI_Request *expect(struct expectation expectation)
{
    require(expected < MAX_EXPECTATIONS);
    bool is_mpi_error = expectation.code && expectation.code != MFUT_ERR_CANCELLED;
    must(mfut_request(expectation.future, is_mpi_error ? MFUT_REQUEST_QUIET : 0,
                      &requests[expected]));
    expectations[expected] = expectation;
    return &requests[expected++];
}

MPI_Request *expect_words(const char *what, mfut_future *f, uint64_t first, size_t count)
{
    return expect((struct expectation){.what = what, .future = f, .first = first, .count = count});
}

MPI_Request *expect_word(const char *what, mfut_future *f, uint64_t word)
{
    return expect_words(what, f, word, 1);
}

MPI_Request *expect_empty(const char *what, mfut_future *f)
{
    return expect_words(what, f, 0, 0);
}

MPI_Request *expect_failure(const char *what, mfut_future *f, int code, const char *in_message)
{
    return expect(
        (struct expectation){.what = what, .future = f, .code = code, .in_message = in_message});
}

static void check(const struct expectation *wanted, const MPI_Status *status)
{
    const void *data;
    size_t size;
    int code = mfut_value(wanted->future, &data, &size);
    const char *message = mfut_error_message(wanted->future);
    if (code != wanted->code)
        give_up("%s ended with %d (%s), not %d", wanted->what, code, message, wanted->code);
    if (code && !strstr(message, wanted->in_message))
        give_up("%s failed with \"%s\", which lacks \"%s\"", wanted->what, message,
                wanted->in_message);
    if (!code && !are_words(data, size, wanted->first, wanted->count))
        give_up("%s has a wrong value, of %zu bytes", wanted->what, size);

    int cancelled;
    MPI_Test_cancelled(status, &cancelled);
    if (!cancelled != (code != MFUT_ERR_CANCELLED))
        give_up("%s ended with %d, but MPI_Test_cancelled gives %d", wanted->what, code, cancelled);
    checked++;
}

static void wait_one_by_one(int count)
{
    for (int left = count; left > 0; left--) {
        int index;
        MPI_Status status;
        MPI_Waitany(count, requests, &index, &status);
        require(index != MPI_UNDEFINED);
        statuses[index] = status;
    }
}

/* A rank may be a round ahead of one whose calls it must serve. It then waits for the futures of
 * that round's collective, and so keeps driving. */
bool run_round(bool wants_another)
{
    int vote = wants_another, all_want_another;
    start_activities();
    MPI_Iallreduce(&vote, &all_want_another, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD,
                   &requests[expected]);
    if (draw_below(4) > 0)
        MPI_Waitall((int)expected + 1, requests, statuses);
    else
        wait_one_by_one((int)expected + 1);

    for (size_t i = 0; i < expected; i++) {
        check(&expectations[i], &statuses[i]);
        mfut_release(expectations[i].future);
    }
    expected = 0;
    rounds++;
    return all_want_another;
}

size_t rounds_done(void)
{
    return rounds;
}

size_t answers_checked(void)
{
    return checked;
}

void meet(void)
{
    MPI_Request request;
    mfut_future *barrier;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    must(mfut_from_request(&request, 0, &barrier));
    must(mfut_wait(barrier));
    mfut_release(barrier);
}
