/* Receives of unknown size.
 *
 * Probes are polled in any order, so one that sees a message leaves it alone if an earlier probe
 * could match it too. */
#ifndef MFUT_MPI_PROBE_H
#define MFUT_MPI_PROBE_H

#include "progress/pollable.h"

INTERNAL struct queue mfi_probes;

#endif
