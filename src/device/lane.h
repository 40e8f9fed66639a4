/* A thread that runs errands in the order given. It is a stream of the cpu, and it is what runs
 * host functions for a backend that only has gates. */
#ifndef MFUT_DEVICE_LANE_H
#define MFUT_DEVICE_LANE_H

#include <sys/queue.h>

struct errand {
    STAILQ_ENTRY(errand) link;
    void (*run)(struct errand *errand); /* may free it */
};

struct lane;

/* Gives 0, or a code from mfut_backend_fail. */
int mfi_lane_create(struct lane **lane);
void mfi_lane_add(struct lane *lane, struct errand *errand);

/* Runs what is left first. The lane may be NULL. */
void mfi_lane_destroy(struct lane *lane);

#endif
