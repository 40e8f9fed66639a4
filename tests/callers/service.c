#include "service.h"

#include <mfut.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { POLLS_NEEDED = 5 };

static int polls, last_poll;
static atomic_bool task_runs;
static mfut_pool *pool;

int service_start(void)
{
    return mfut_init(NULL);
}

int service_stop(void)
{
    return mfut_finalize();
}

int service_claims_driving(void)
{
    return (mfut_driven_by() & MFUT_DRIVEN_BY_POINT_TO_POINT) != 0;
}

static int count_poll(mfut_future *result, void *sends)
{
    static const int answer = SERVICE_ANSWER;
    if (mfut_cancel_requested(result))
        return MFUT_SUCCESS;
    if (++polls < last_poll)
        return MFUT_ERR_PENDING;
    return sends ? mfut_isend(&answer, 1, MPI_INT, 0, SERVICE_TAG, MPI_COMM_SELF, NULL) : 0;
}

int service_send_later(void)
{
    last_poll = polls + POLLS_NEEDED;
    return mfut_from_poll(count_poll, &polls, NULL);
}

int service_polls(void)
{
    return polls;
}

int service_request(MPI_Request *request)
{
    mfut_future *f = NULL;
    last_poll = polls + POLLS_NEEDED;
    int code = mfut_from_poll(count_poll, NULL, &f);
    return code ? code : mfut_into_request(&f, request);
}

int service_fortran_request(MPI_Fint *request)
{
    MPI_Request made = MPI_REQUEST_NULL;
    int code = service_request(&made);
    *request = MPI_Request_c2f(made);
    return code;
}

static int stay_in_mpi(mfut_future *result, void *unused)
{
    (void)unused;
    task_runs = true;
    for (int found; !mfut_cancel_requested(result);)
        MPI_Iprobe(0, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
    task_runs = false;
    return MFUT_SUCCESS;
}

int service_start_task(void)
{
    int code = mfut_pool_create(1, &pool);
    if (!code)
        code = mfut_submit(pool, stay_in_mpi, NULL, NULL);
    while (!code && !task_runs)
        sched_yield();
    return code;
}

int service_task_runs(void)
{
    return task_runs;
}

#ifdef STARTS_AS_LOADED
static void *make_request(void *request)
{
    return service_request(request) == 0 ? request : NULL;
}

/* The loader's lock is held all through this, so the other thread must not need it. */
__attribute__((constructor)) static void start_as_loaded(void)
{
    pthread_t thread;
    MPI_Request request = MPI_REQUEST_NULL;
    void *made = NULL;
    if (service_start() || pthread_create(&thread, NULL, make_request, &request) ||
        pthread_join(thread, &made) || !made)
        abort();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}
#endif

const struct service *get_service(void)
{
    static const struct service service = {
        service_start, service_stop,    service_claims_driving, service_send_later,
        service_polls, service_request, service_start_task,     service_task_runs};
    return &service;
}
