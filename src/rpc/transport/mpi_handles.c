#include "rpc/transport/mpi_handles.h"

#include "mpi/quirks.h"

#include <pthread.h>
#include <stdlib.h>

struct communicator {
    struct communicator *next;
    MPI_Comm handle;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the next two */
static struct window *windows;                            /* the oldest first */
static struct communicator *communicators;                /* the newest first */

void mfi_window_free(struct window *window)
{
    pthread_mutex_lock(&mutex);
    struct window **link = &windows;
    while (*link != window)
        link = &(*link)->next;
    *link = window->next;
    pthread_mutex_unlock(&mutex);
    PMPI_Win_free(&window->handle);
    free(window);
}

void mfi_comm_free(MPI_Comm comm)
{
    pthread_mutex_lock(&mutex);
    struct communicator **link = &communicators;
    while (*link && (*link)->handle != comm)
        link = &(*link)->next;
    struct communicator *found = *link;
    if (found)
        *link = found->next;
    pthread_mutex_unlock(&mutex);
    PMPI_Comm_free(&comm);
    free(found);
}

/* Open MPI would free the windows itself, but in the order of its own table. That can differ
 * between the ranks, which then wait for each other for ever. No other thread is in MPI by now. */
static void free_what_is_left(void)
{
    while (windows)
        mfi_window_free(windows);
    while (communicators)
        mfi_comm_free(communicators->handle);
}

static struct stop_hook at_stop = {.run = free_what_is_left};

void mfi_window_remember(struct window *window)
{
    pthread_mutex_lock(&mutex);
    struct window **link = &windows;
    while (*link && (*link)->made_at <= window->made_at)
        link = &(*link)->next;
    window->next = *link;
    *link = window;
    pthread_mutex_unlock(&mutex);
    mfi_quirks_at_stop(&at_stop);
}

void mfi_comm_remember(MPI_Comm comm)
{
    struct communicator *added = mfi_must_free_busy_communicators() ? malloc(sizeof *added) : NULL;
    if (!added)
        return;
    pthread_mutex_lock(&mutex);
    *added = (struct communicator){communicators, comm};
    communicators = added;
    pthread_mutex_unlock(&mutex);
    mfi_quirks_at_stop(&at_stop);
}
