/* What futures cost in one process, against the cheapest thing that MPI has for the same job. */
#include "bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { LINKS = 1000, INPUTS = 10000, PROMISES = 1000000 };

static int query_nothing(void *state, MPI_Status *status)
{
    (void)state;
    (void)status;
    return MPI_SUCCESS;
}

static int free_nothing(void *state)
{
    (void)state;
    return MPI_SUCCESS;
}

static int cancel_nothing(void *state, int complete)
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
        MPI_Wait(&request, MPI_STATUS_IGNORE);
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

static void chain(int items)
{
    for (int done = 0; done < items; done += LINKS) {
        mfut_future *head;
        check(mfut_create(&head));
        mfut_future *tail = mfut_retain(head);
        for (int i = 0; i < LINKS; i++)
            check(mfut_chain(&tail, add_one, NULL));
        set_long(head, 0);
        check_answer(read_long(tail), LINKS);
        mfut_release(head);
        mfut_release(tail);
    }
}

static void collection(int items)
{
    static mfut_future *inputs[INPUTS];
    for (int done = 0; done < items; done += INPUTS) {
        mfut_future *all;
        for (int i = 0; i < INPUTS; i++)
            check(mfut_create(&inputs[i]));
        check(mfut_collect_all(inputs, INPUTS, &all));
        for (int i = 0; i < INPUTS; i++) {
            set_long(inputs[i], i);
            mfut_release(inputs[i]);
        }
        check(mfut_value(all, NULL, NULL));
        mfut_release(all);
    }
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
    {"create, set, read, release", 1, 20000, promise, bare_request, bare, 0.45},
    {"a link of a 1,000-link chain", 1, 20 * LINKS, chain, bare_request, bare, 0.6},
    {"one of 10,000 inputs to collect_all", 1, 2 * INPUTS, collection, bare_request, bare, 0.65},
    {"create, request, set, wait, release", 1, 20000, promise_as_request, bare_request, bare, 1.9},
    {0},
};

static double resident_bytes(void)
{
    char line[128], *second_field;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof line, file))
        die("cannot read /proc/self/statm");
    fclose(file);
    (void)strtol(line, &second_field, 10);
    return strtod(second_field, NULL) * (double)sysconf(_SC_PAGESIZE);
}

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
