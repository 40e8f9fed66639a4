/* Receives of unknown size.
 *
 * Probes are polled in any order, so one that sees a message leaves it alone if an earlier probe
 * could match it too. */
#ifndef MFUT_MPI_PROBE_H
#define MFUT_MPI_PROBE_H

#include "progress/pollable.h"

INTERNAL struct queue mfi_probes;

/* What a receive of unknown size is for. */
struct probe_use {
    const char *call, *direction; /* for messages, and for mfi_describe_envelope */
    /* Gives the future's outcome. The message, which has its status, is freed unless that has it.
     */
    struct outcome (*read)(struct shared_value *message);
};

int mfi_probe_start(const struct probe_use *use, int source, int tag, MPI_Comm comm,
                    mfut_future **f);

/* Has MPI check the arguments of a receive, and of a send that will start later. */
int mfi_check_envelope(const char *call, int source, int tag, MPI_Comm comm);
int mfi_check_destination(const char *call, int dest, int tag, MPI_Comm comm);

#endif
