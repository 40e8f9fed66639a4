/* A thread that runs tasks in the order given. It is a stream of the cpu, and it is what runs
 * host functions for a backend that only has gates. */
#ifndef MFUT_DEVICE_WORKER_H
#define MFUT_DEVICE_WORKER_H

#include <sys/queue.h>

struct worker_task {
    STAILQ_ENTRY(worker_task) link;
    void (*run)(struct worker_task *task); /* may free it */
};

struct worker;

/* Gives 0, or a code from mfut_backend_fail. */
int mfi_worker_create(struct worker **worker);
void mfi_worker_add(struct worker *worker, struct worker_task *task);

/* Runs what is left first. The worker may be NULL. */
void mfi_worker_destroy(struct worker *worker);

#endif
