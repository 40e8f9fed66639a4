#include "peers.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>

int left(void)
{
    return (world_rank + world_size - 1) % world_size;
}

int right(void)
{
    return (world_rank + 1) % world_size;
}

void meet(void)
{
    MPI_Request barrier;
    MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    for (int done = 0; !done; sched_yield())
        unbound.test(&barrier, &done, MPI_STATUS_IGNORE);
}

int next_pmpi_test(MPI_Request *request, int *flag, MPI_Status *status)
{
    typedef int test_fn(MPI_Request *, int *, MPI_Status *);
    static _Atomic(test_fn *) next;
    if (!next)
        next = (test_fn *)dlsym(RTLD_NEXT, "PMPI_Test");
    return next(request, flag, status);
}

void drive_until_nothing_lives(void)
{
    /* Only a leak reaches the deadline, which turns a hang into a failed assertion. */
    const time_t deadline = time(NULL) + 10;
    while (live_futures() + live_requests() > 0 && time(NULL) < deadline) {
        mfut_progress();
        sched_yield();
    }
    ck_assert_uint_eq(live_futures(), 0);
    ck_assert_uint_eq(live_requests(), 0);
}

MPI_Request request_for(mfut_future *f)
{
    MPI_Request request;
    assert_ok(mfut_request(f, 0, &request));
    return request;
}

MPI_Request quiet_request_for(mfut_future *f)
{
    MPI_Request request;
    assert_ok(mfut_request(f, MFUT_REQUEST_QUIET, &request));
    return request;
}

MPI_Request into_request(mfut_future *f)
{
    MPI_Request request;
    assert_ok(mfut_into_request(&f, &request));
    ck_assert_ptr_null(f);
    return request;
}

mfut_future *taken_over(MPI_Request *request, unsigned flags)
{
    mfut_future *f;
    assert_ok(mfut_from_request(request, flags, &f));
    ck_assert(*request == MPI_REQUEST_NULL);
    return f;
}

mfut_future *receiving(int *buffer, int count, int source, int tag)
{
    mfut_future *f;
    assert_ok(mfut_irecv(buffer, count, MPI_INT, source, tag, MPI_COMM_WORLD, &f));
    return f;
}

mfut_future *sending(const int *buffer, int count, int dest, int tag)
{
    mfut_future *f;
    assert_ok(mfut_isend(buffer, count, MPI_INT, dest, tag, MPI_COMM_WORLD, &f));
    return f;
}

mfut_future *probing(int source, int tag)
{
    mfut_future *f;
    assert_ok(mfut_probe_recv(source, tag, MPI_COMM_WORLD, &f));
    return f;
}

MPI_Status status_of(const mfut_future *f)
{
    MPI_Status status;
    assert_ok(mfut_mpi_status(f, &status));
    return status;
}

MPI_Status wait_on(MPI_Request request)
{
    MPI_Status status;
    assert_ok(MPI_Wait(&request, &status));
    return status;
}

bool completes_now(MPI_Request *request)
{
    int done;
    assert_ok(MPI_Test(request, &done, MPI_STATUS_IGNORE));
    return done;
}

int finish(mfut_future *f)
{
    int code = mfut_wait(f);
    mfut_release(f);
    return code;
}

void send_int(int value, int dest, int tag)
{
    MPI_Request request;
    MPI_Isend(&value, 1, MPI_INT, dest, tag, MPI_COMM_WORLD, &request);
    complete_with(TEST, 1, &request, NULL);
}

int receive_int(int source, int tag)
{
    int value = UNTOUCHED;
    MPI_Request request;
    MPI_Irecv(&value, 1, MPI_INT, source, tag, MPI_COMM_WORLD, &request);
    complete_with(TEST, 1, &request, NULL);
    return value;
}

int *new_sequence(int first, int count)
{
    int *values = malloc((size_t)count * sizeof *values);
    ck_assert_ptr_nonnull(values);
    for (int i = 0; i < count; i++)
        values[i] = first + i;
    return values;
}

bool is_sequence(const int *values, int first, int count)
{
    for (int i = 0; i < count; i++)
        if (values[i] != first + i)
            return false;
    return true;
}

bool was_cancelled(const MPI_Status *status)
{
    int cancelled;
    MPI_Test_cancelled(status, &cancelled);
    return cancelled;
}

int count_of(const MPI_Status *status, MPI_Datatype type)
{
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}

int read_int(mfut_future *parent, mfut_future *result, void *buffer)
{
    int code = mfut_value(parent, NULL, NULL);
    return code ? code : set_int(result, *(int *)buffer);
}

int send_right(mfut_future *parent, mfut_future *result, void *buffer)
{
    (void)parent;
    mfut_future *send;
    int code = mfut_isend(buffer, 1, MPI_INT, right(), TAG, MPI_COMM_WORLD, &send);
    return code ? code : mfut_forward(result, &send);
}

static void ignore_error(MPI_Comm *comm, int *code, ...)
{
    (void)comm, (void)code;
}

bool user_handlers_hide_errors(void)
{
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Comm_create_errhandler(ignore_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    int error = MPI_Send(NULL, 0, MPI_BYTE, 0, MPI_ANY_TAG, comm);
    MPI_Comm_free(&comm);
    return error == MPI_SUCCESS;
}
