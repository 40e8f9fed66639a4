#include "grequest/raise.h"

#include "base/clock.h"
#include "base/errhandler.h"
#include "base/notice.h"
#include "future/dispatch.h"
#include "mpi/quirks.h"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* A launcher drops the output that it has not read by the time it hears of an abort. */
static void let_launcher_read(void)
{
    struct stat file;
    int unread = 0;
    (void)fflush(stderr);
    if (fstat(STDERR_FILENO, &file) != 0 || !S_ISFIFO(file.st_mode))
        return;
    for (int64_t end = clock_now() + SECOND;
         ioctl(STDERR_FILENO, FIONREAD, &unread) == 0 && unread > 0 && clock_now() < end;)
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
}

/* MPI may ask for a request's status several times on its way to the handler. */
void mfi_explain_if_fatal(int code, const char *message)
{
    static _Atomic(const char *) explained;
    if (!mfi_request_errors_are_fatal() || atomic_exchange(&explained, message) == message)
        return;
    notice("the future of an MPI request failed with code %d: %s", code, message);
    let_launcher_read();
}

static void call_handler(const char *message)
{
    int rank = 0;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    store_relaxed(&mfi_world_rank, rank); /* mfut_init may not have run */
    bool fatal = mfi_request_errors_are_fatal();
    if (fatal) {
        notice("%s", message);
        let_launcher_read();
    }
    bool only_self_returns = !fatal && handler_is_fatal(handler_of(MPI_COMM_WORLD));
    PMPI_Comm_call_errhandler(only_self_returns ? MPI_COMM_SELF : MPI_COMM_WORLD, MPI_ERR_OTHER);
}

struct deferred_error {
    struct deferred_call deferred;
    char message[];
};

static void raise_deferred(struct deferred_call *deferred)
{
    struct deferred_error *error = container_of(deferred, struct deferred_error, deferred);
    call_handler(error->message);
    free(error);
}

static bool defer(const char *message)
{
    struct deferred_error *error = heap_alloc(sizeof *error + strlen(message) + 1);
    if (!error)
        return false;
    error->deferred = (struct deferred_call){.run = raise_deferred, .is_callback = true};
    (void)stpcpy(error->message, message);
    bool added = mfi_defer_call(&error->deferred);
    if (!added)
        free(error);
    return added;
}

void mfi_raise_last_error(void)
{
    int started = 0;
    int finished = 0;
    int level = MPI_THREAD_SINGLE;
    int is_main = 0;
    PMPI_Initialized(&started);
    PMPI_Finalized(&finished);
    bool mpi_runs = started && !finished && mfi_runs_on_own_mpi();
    if (mpi_runs) {
        PMPI_Query_thread(&level);
        PMPI_Is_thread_main(&is_main);
    }
    if (is_main || level >= MPI_THREAD_SERIALIZED)
        call_handler(mfut_last_error());
    else if (!mpi_runs || !defer(mfut_last_error()))
        (void)fprintf(stderr, "%s\n", mfut_last_error());
}
