/* A manager hands numbers to workers, which answer with each number's Collatz path: halve it if it
 * is even, or else triple it and add one, until it is 1. Nobody knows beforehand how long an answer
 * is. The path of 0 never ends, so that job shows a deadline at work.
 *
 * usage: mpiexec -n RANKS farm, with at least 2 ranks */
#include <inttypes.h>
#include <mfut.h>
#include <stdio.h>
#include <stdlib.h>

enum { MANAGER = 0, JOBS = 200, ENDLESS_START = 0 };
enum { TAG_JOB, TAG_STOP, TAG_PATH, TAG_GAVE_UP };

/* Seconds. An overloaded machine must not miss the long ones. */
static const double short_deadline = 0.05, long_deadline = 30, silence_of_a_lost_worker = 60;

struct job {
    uint64_t start;
    double seconds; /* that the worker may spend on it */
};

static _Noreturn void die(const char *reason)
{
    fprintf(stderr, "farm: %s\n", reason);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

static void check(int code)
{
    if (code != MFUT_SUCCESS)
        die(mfut_last_error());
}

static uint64_t successor(uint64_t n)
{
    return n % 2 ? 3 * n + 1 : n / 2;
}

static int tag_of(const mfut_future *received)
{
    MPI_Status status;
    check(mfut_mpi_status(received, &status));
    return status.MPI_TAG;
}

/* A worker. It computes on a pool, which leaves its main thread free to watch the clock. */

static int find_path(mfut_future *result, void *arg)
{
    const struct job *job = arg;
    size_t length = 1;
    for (uint64_t n = job->start; n != 1; n = successor(n), length++)
        if (mfut_cancel_requested(result)) /* nothing else can stop a running task */
            return MFUT_ERR_CANCELLED;

    uint64_t *path = malloc(length * sizeof *path);
    if (!path)
        return MFUT_ERR_NOMEM;
    path[0] = job->start;
    for (size_t i = 1; i < length; i++)
        path[i] = successor(path[i - 1]);
    return mfut_set_result_owned(result, path, length * sizeof *path, free);
}

static void do_job(mfut_pool *pool, struct job *job)
{
    mfut_future *task, *limited;
    check(mfut_submit(pool, find_path, job, &task));
    check(mfut_with_timeout(task, job->seconds, &limited));
    mfut_release(task);

    /* Even after a timeout the task has ended by now, and no longer reads the job. */
    if (mfut_wait(limited) == MFUT_ERR_TIMEOUT) {
        MPI_Send(NULL, 0, MPI_BYTE, MANAGER, TAG_GAVE_UP, MPI_COMM_WORLD);
    } else {
        const void *path;
        size_t size;
        check(mfut_value(limited, &path, &size));
        MPI_Send(path, (int)size, MPI_BYTE, MANAGER, TAG_PATH, MPI_COMM_WORLD);
    }
    mfut_release(limited);
}

static void work(void)
{
    mfut_pool *pool;
    check(mfut_pool_create(1, &pool));
    for (bool stop = false; !stop;) {
        struct job job;
        mfut_future *order;
        check(mfut_irecv(&job, sizeof job, MPI_BYTE, MANAGER, MPI_ANY_TAG, MPI_COMM_WORLD, &order));
        check(mfut_wait(order));
        stop = tag_of(order) == TAG_STOP;
        mfut_release(order);
        if (!stop)
            do_job(pool, &job);
    }
    check(mfut_pool_destroy(pool));
}

/* The manager. */

struct farm {
    mfut_future **answers; /* by rank; NULL where none is expected */
    uint64_t *starts;      /* by rank, of the job that it has */
    uint64_t next_start;
    int busy_workers, timeouts;
    size_t lengths[JOBS]; /* by start; 0 for no path */
};

static void give_job_or_stop(struct farm *farm, int worker)
{
    if (farm->next_start == JOBS) {
        MPI_Send(NULL, 0, MPI_BYTE, worker, TAG_STOP, MPI_COMM_WORLD);
        return;
    }
    uint64_t start = farm->starts[worker] = farm->next_start++;
    struct job job = {start, start == ENDLESS_START ? short_deadline : long_deadline};
    MPI_Send(&job, sizeof job, MPI_BYTE, worker, TAG_JOB, MPI_COMM_WORLD);

    mfut_future *answer;
    check(mfut_probe_recv(worker, MPI_ANY_TAG, MPI_COMM_WORLD, &answer));
    check(mfut_with_timeout(answer, silence_of_a_lost_worker, &farm->answers[worker]));
    mfut_release(answer);
    farm->busy_workers++;
}

/* Returns the length of the path. */
static size_t verify_path(const mfut_future *answer, uint64_t start)
{
    const void *data;
    size_t size;
    check(mfut_value(answer, &data, &size));
    const uint64_t *path = data;
    size_t length = size / sizeof *path;
    if (length == 0 || path[0] != start || path[length - 1] != 1)
        die("a path has the wrong ends");
    for (size_t i = 1; i < length; i++)
        if (path[i] != successor(path[i - 1]))
            die("a path has a wrong step");
    return length;
}

static void take_answer(struct farm *farm, int worker)
{
    uint64_t start = farm->starts[worker];
    if (tag_of(farm->answers[worker]) == TAG_GAVE_UP) {
        printf("farm: rank %d gave up on %" PRIu64 " at its deadline\n", worker, start);
        farm->timeouts++;
    } else {
        farm->lengths[start] = verify_path(farm->answers[worker], start);
    }
    mfut_release(farm->answers[worker]);
    farm->answers[worker] = NULL;
    farm->busy_workers--;
}

static void verify_and_report(const struct farm *farm)
{
    int longest = 0;
    for (int start = 0; start < JOBS; start++) {
        if ((farm->lengths[start] == 0) != (start == ENDLESS_START))
            die("a job has no answer");
        if (farm->lengths[start] > farm->lengths[longest])
            longest = start;
    }
    if (farm->timeouts != 1)
        die("the endless job should have timed out, and no other");
    printf("farm: of %d jobs, %d has the longest path, with %zu numbers\n", JOBS, longest,
           farm->lengths[longest]);
}

static void manage(int ranks)
{
    struct farm farm = {.answers = calloc((size_t)ranks, sizeof(mfut_future *)),
                        .starts = calloc((size_t)ranks, sizeof(uint64_t))};
    if (!farm.answers || !farm.starts)
        die("out of memory");

    for (int worker = 1; worker < ranks; worker++)
        give_job_or_stop(&farm, worker);
    while (farm.busy_workers > 0) {
        size_t worker;
        int code = mfut_wait_any(farm.answers, (size_t)ranks, &worker);
        if (code == MFUT_ERR_TIMEOUT)
            die("a worker has stopped answering");
        check(code);
        take_answer(&farm, (int)worker);
        give_job_or_stop(&farm, (int)worker);
    }
    verify_and_report(&farm);
    free(farm.answers);
    free(farm.starts);
}

int main(int argc, char **argv)
{
    int level, rank, ranks;
    /* Tasks never call MPI, but a progress thread would. */
    int needed = getenv("MFUT_PROGRESS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED;
    MPI_Init_thread(&argc, &argv, needed, &level);
    if (level < MPI_THREAD_FUNNELED)
        die("this MPI allows no threads");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks < 2)
        die("it takes at least 2 ranks: a manager and a worker");
    check(mfut_init(NULL));

    if (rank == MANAGER)
        manage(ranks);
    else
        work();

    /* Before mfut_finalize, which would cancel a forgotten receive or timer and so hide it. */
    mfut_stats stats = {.struct_size = sizeof stats};
    double give_up = MPI_Wtime() + 1; /* a progress thread may be about to let go of one */
    do {
        check(mfut_progress());
        check(mfut_get_stats(&stats));
    } while (stats.live_futures != 0 && MPI_Wtime() < give_up);
    if (stats.live_futures != 0)
        die("a future was left behind");

    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == MANAGER)
        printf("farm: ok on %d ranks\n", ranks);
    check(mfut_finalize());
    MPI_Finalize();
    return EXIT_SUCCESS;
}
