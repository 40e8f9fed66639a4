/* A program of its own, for what concerns a whole process.
 *
 * usage: process receive    on two ranks: block in MPI_Recv until a callback has run
 *        process busy       call MPI_Finalize while the progress thread is inside MPI
 *        process waiting    call MPI_Finalize while a callback on that thread waits for a promise
 *        process sessions   call mfut_init with a session, and no MPI_Init
 */
#include <mfut.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

static atomic_bool thread_is_there;

static int send_to_peer(mfut_future *result, void *peer)
{
    (void)result;
    return MPI_Send(peer, 1, MPI_INT, *(int *)peer, 0, MPI_COMM_WORLD);
}

static bool receive_from_callback(void)
{
    static int peer;
    int rank, got = -1;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    peer = 1 - rank;
    if (!(mfut_driven_by() & MFUT_DRIVEN_BY_POINT_TO_POINT) ||
        mfut_from_poll(send_to_peer, &peer, NULL))
        return false;
    MPI_Recv(&got, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return got == rank;
}

static int keep_mpi_busy(mfut_future *result, void *unused)
{
    (void)unused;
    thread_is_there = true;
    for (int i = 0, found; i < 1000; i++)
        MPI_Iprobe(0, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
    return mfut_cancel_requested(result) ? MFUT_ERR_ABANDONED : MFUT_ERR_PENDING;
}

static int wait_for_promise(mfut_future *result, void *promise)
{
    (void)result;
    thread_is_there = true;
    return mfut_wait(promise);
}

/* A library that tidies up from an attribute of MPI_COMM_SELF still finds mfut running. */
static int tidy_up(MPI_Comm comm, int key, void *code, void *state)
{
    (void)comm;
    (void)key;
    (void)state;
    *(int *)code = mfut_progress();
    return MPI_SUCCESS;
}

static bool finalize_with_thread(bool waiting)
{
    mfut_future *promise, *work;
    int key, code_in_attribute = MFUT_ERR_PENDING;
    if (mfut_create(&promise) ||
        mfut_from_poll(waiting ? wait_for_promise : keep_mpi_busy, promise, &work))
        return false;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, tidy_up, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, &code_in_attribute);
    MPI_Comm_free_keyval(&key);
    while (!thread_is_there)
        sched_yield();
    MPI_Finalize();
    int code = mfut_wait(work);
    mfut_release(work);
    mfut_release(promise);
    return code == MFUT_ERR_ABANDONED && code_in_attribute == MFUT_SUCCESS;
}

static bool init_with_only_a_session(void)
{
#if MPI_VERSION >= 4
    MPI_Session session;
    if (MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session) != MPI_SUCCESS)
        return false;
#endif
    int has_world = 0; /* Intel MPI starts MPI_COMM_WORLD with a session, and mfut then runs */
    MPI_Initialized(&has_world);
    int code = mfut_init(NULL);
    bool passed = has_world ? code == MFUT_SUCCESS && mfut_finalize() == MFUT_SUCCESS
                            : code == MFUT_ERR_STATE && strstr(mfut_last_error(), "Sessions") &&
                                  strstr(mfut_last_error(), "MPI_Init");
#if MPI_VERSION >= 4
    MPI_Session_finalize(&session);
#endif
    return passed;
}

int main(int argc, char **argv)
{
    int level;
    if (argc != 2)
        return 2;
    if (strcmp(argv[1], "sessions") == 0) {
        bool passed = init_with_only_a_session();
        puts(passed ? "passed" : "failed");
        return !passed;
    }
    bool receives = strcmp(argv[1], "receive") == 0;
    mfut_options options = {sizeof options, receives ? 0 : MFUT_PROGRESS_THREAD};
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    bool passed = mfut_init(&options) == MFUT_SUCCESS &&
                  (receives ? receive_from_callback()
                            : finalize_with_thread(strcmp(argv[1], "waiting") == 0));
    if (receives)
        MPI_Finalize();
    puts(passed ? "passed" : "failed");
    return !passed;
}
