#include "progress/source.h"

#include <pthread.h>

_Atomic(struct progress_source *) mfi_sources;
_Atomic size_t mfi_started_sources;
bool (*mfi_nudge_mpi)(void);

void mfi_source_add(struct progress_source *added)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    bool known = false;
    pthread_mutex_lock(&mutex);
    FOR_EACH_SOURCE(source)
        known |= source == added;
    if (!known) {
        added->next = load_relaxed(&mfi_sources);
        store_release(&mfi_sources, added); /* pairs with FOR_EACH_SOURCE */
    }
    pthread_mutex_unlock(&mutex);
}

static void set_started(struct progress_source *source, bool started)
{
    spin_lock(&source->lock);
    store_relaxed(&source->pending, started);
    spin_unlock(&source->lock);
    counter_add(&mfi_started_sources, started ? 1 : -1);
    eventcount_notify(&mfi_progress_events);
}

void mfi_source_start(struct progress_source *source)
{
    set_started(source, true);
}

void mfi_source_stop(struct progress_source *source)
{
    set_started(source, false);
}

struct needs mfi_needs_before_sleep(void)
{
    FOR_EACH_SOURCE(source) {
        spin_lock(&source->lock);
        spin_unlock(&source->lock);
    }
    return needs_of_sources();
}
