#include "device/lane.h"

#include "base/thread.h"
#include "device/device.h"

struct lane {
    pthread_mutex_t mutex; /* guards the next two */
    STAILQ_HEAD(, errand) errands;
    bool closing;
    pthread_cond_t changed;
    pthread_t thread;
};

static struct errand *next_errand(struct lane *lane)
{
    pthread_mutex_lock(&lane->mutex);
    while (STAILQ_EMPTY(&lane->errands) && !lane->closing)
        pthread_cond_wait(&lane->changed, &lane->mutex);
    struct errand *errand = STAILQ_FIRST(&lane->errands);
    if (errand)
        STAILQ_REMOVE_HEAD(&lane->errands, link);
    pthread_mutex_unlock(&lane->mutex);
    return errand;
}

static void *run_errands(void *lane)
{
    for (struct errand *errand; (errand = next_errand(lane));)
        errand->run(errand);
    return NULL;
}

int mfi_lane_create(struct lane **lane)
{
    struct lane *made = malloc(sizeof *made);
    if (!made)
        return MFUT_ERR_NOMEM;
    *made = (struct lane){.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    STAILQ_INIT(&made->errands);
    int error = mfi_start_thread(&made->thread, NULL, "mfut stream", run_errands, made);
    if (error) {
        free(made);
        return mfut_backend_fail(MFUT_ERR_LIMIT, "the system refused a thread: %s",
                                 strerror(error));
    }
    *lane = made;
    return 0;
}

void mfi_lane_add(struct lane *lane, struct errand *errand)
{
    pthread_mutex_lock(&lane->mutex);
    STAILQ_INSERT_TAIL(&lane->errands, errand, link);
    pthread_mutex_unlock(&lane->mutex);
    pthread_cond_signal(&lane->changed);
}

void mfi_lane_destroy(struct lane *lane)
{
    if (!lane)
        return;
    pthread_mutex_lock(&lane->mutex);
    lane->closing = true;
    pthread_cond_signal(&lane->changed);
    pthread_mutex_unlock(&lane->mutex);
    pthread_join(lane->thread, NULL);
    pthread_cond_destroy(&lane->changed);
    pthread_mutex_destroy(&lane->mutex);
    free(lane);
}
