/* The MPI status that an outcome reports. */
#ifndef MFUT_GREQUEST_STATUS_H
#define MFUT_GREQUEST_STATUS_H

#include "future/outcome.h"
#include "mpi/quirks.h"

HOT_INLINE void status_of_outcome(const struct outcome *outcome, MPI_Status *status)
{
    const MPI_Status *of_operation = outcome_status(outcome);
    if (of_operation) {
        *status = *of_operation;
        return;
    }
    bool cancelled = outcome->code == MFUT_ERR_CANCELLED;
    status->MPI_SOURCE = MPI_UNDEFINED;
    status->MPI_TAG = MPI_UNDEFINED;
    status->MPI_ERROR = outcome->code == 0 || cancelled ? MPI_SUCCESS : MPI_ERR_OTHER;
    status_set_hidden(status, outcome->code == 0 ? outcome_size(outcome) : 0, cancelled);
}

#endif
