/* What futures cost in one process, against the cheapest thing that MPI has for the same job. */
#include "bench.h"
#include "resident.h"

const char memory_row_name[] = "memory of a pending promise, bytes";

int query_nothing(void *state, MPI_Status *status)
{
    (void)state;
    (void)status;
    return MPI_SUCCESS;
}

int free_nothing(void *state)
{
    (void)state;
    return MPI_SUCCESS;
}

int cancel_nothing(void *state, int complete)
{
    (void)state;
    (void)complete;
    return MPI_SUCCESS;
}

static void bare_request(int items)
{
    for (int i = 0; i < items; i++) {
        MPI_Request request;
        MPI_Grequest_start(query_nothing, free_nothing, cancel_nothing, NULL, &request);
        MPI_Grequest_complete(request);
        unbound.wait(&request, MPI_STATUS_IGNORE);
    }
}

static void set_long(mfut_future *f, long value)
{
    check(mfut_set_result(f, &value, sizeof value));
}

static long read_long(const mfut_future *f)
{
    const void *data;
    check(mfut_value(f, &data, NULL));
    return *(const long *)data;
}

static void promise(int items)
{
    for (int i = 0; i < items; i++) {
        mfut_future *f;
        check(mfut_create(&f));
        set_long(f, i);
        check_answer(read_long(f), i);
        mfut_release(f);
    }
}

static int add_one(mfut_future *parent, mfut_future *result, void *arg)
{
    (void)arg;
    set_long(result, read_long(parent) + 1);
    return MFUT_SUCCESS;
}

void one_chain(int links)
{
    mfut_future *head;
    check(mfut_create(&head));
    mfut_future *tail = mfut_retain(head);
    for (int i = 0; i < links; i++)
        check(mfut_chain(&tail, add_one, NULL));
    set_long(head, 0);
    check_answer(read_long(tail), links);
    mfut_release(head);
    mfut_release(tail);
}

static void chain(int items)
{
    for (int done = 0; done < items; done += LINKS)
        one_chain(LINKS);
}

void one_collection(int inputs)
{
    static mfut_future *futures[MOST_AT_ONCE];
    mfut_future *all;
    for (int i = 0; i < inputs; i++)
        check(mfut_create(&futures[i]));
    check(mfut_collect_all(futures, (size_t)inputs, &all));
    for (int i = 0; i < inputs; i++) {
        set_long(futures[i], i);
        mfut_release(futures[i]);
    }
    check(mfut_value(all, NULL, NULL));
    mfut_release(all);
}

static void collection(int items)
{
    for (int done = 0; done < items; done += INPUTS)
        one_collection(INPUTS);
}

static void promise_as_request(int items)
{
    for (int i = 0; i < items; i++) {
        mfut_future *f;
        MPI_Request request;
        check(mfut_create(&f));
        check(mfut_request(f, 0, &request));
        set_long(f, i);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        mfut_release(f);
    }
}

static const char bare[] = "a bare generalized request";

const struct row local_rows[] = {
    [PROMISE_ROW] = {"create, set, read, release", 20000, promise, bare_request, bare, 0.28},
    [CHAIN_ROW] = {"a link of a 1,000-link chain", 20 * LINKS, chain, bare_request, bare, 0.4},
    [COLLECTION_ROW] = {"one of 10,000 inputs to collect_all", 2 * INPUTS, collection, bare_request,
                        bare, 0.5},
    [REQUEST_ROW] = {"create, request, set, wait, release", 20000, promise_as_request, bare_request,
                     bare, 1.4},
    {0},
};

double bytes_per_promise(void)
{
    /* The handles are not the library's memory, so their pages are touched before counting. */
    static mfut_future *volatile promises[PROMISES];
    for (int i = 0; i < PROMISES; i++)
        promises[i] = NULL;

    double before = resident_bytes();
    for (int i = 0; i < PROMISES; i++) {
        mfut_future *f;
        check(mfut_create(&f));
        promises[i] = f;
    }
    double after = resident_bytes();

    for (int i = 0; i < PROMISES; i++)
        mfut_release(promises[i]);
    return (after - before) / PROMISES;
}
