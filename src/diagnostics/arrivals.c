#include "diagnostics/arrivals.h"

#include "mpi/comm_info.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the next two */
static struct arrivals latest;
static int64_t found_at;
static atomic_bool is_asked;

static bool probe(int source, MPI_Comm comm, MPI_Status *status)
{
    int found = 0;
    return PMPI_Iprobe(source, MPI_ANY_TAG, comm, &found, status) == MPI_SUCCESS && found;
}

static void probe_comm(MPI_Comm comm, int peers, void *arg)
{
    struct arrivals *found = arg;
    MPI_Status status;
    if (!probe(MPI_ANY_SOURCE, comm, &status))
        return;
    for (int rank = 0; rank < peers && found->count < MOST_ARRIVALS; rank++)
        if (probe(rank, comm, &status))
            found->of[found->count++] =
                (struct peer_wait){"a message", comm, rank, {status.MPI_TAG}, WAIT_RECEIVE};
}

/* Under MPI_THREAD_SERIALIZED another thread may be in MPI, unless this one is. A pass that an MPI
 * call makes has a grant beside the main thread's own. */
static bool may_probe(void)
{
    return load_relaxed(&mfi_runtime.mpi_confined) ||
           !load_relaxed(&mfi_runtime.callbacks_confined) || mfi_mpi_grants > 1;
}

static void answer(struct deferred_call *unused)
{
    (void)unused;
    struct arrivals found = {0};
    int64_t now = clock_now();
    bool was_polling = mfi_frame->is_polling;
    mfi_frame->is_polling = true;
    if (may_probe())
        mfi_comm_visit_live(probe_comm, &found);
    mfi_frame->is_polling = was_polling;
    pthread_mutex_lock(&mutex);
    latest = found;
    found_at = now;
    pthread_mutex_unlock(&mutex);
    atomic_store(&is_asked, false);
}

void mfi_arrivals_ask(void)
{
    static struct deferred_call question = {.run = answer, .is_callback = true};
    if (!atomic_exchange(&is_asked, true) && !mfi_defer_call(&question))
        atomic_store(&is_asked, false);
}

void mfi_arrivals_read(int64_t since, struct arrivals *arrivals)
{
    pthread_mutex_lock(&mutex);
    *arrivals = latest;
    if (found_at < since)
        arrivals->count = 0;
    pthread_mutex_unlock(&mutex);
}
