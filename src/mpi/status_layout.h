/* Writing the hidden part of a status. A future may be read on any thread and after MPI_Finalize,
 * so this avoids MPI's calls: the layout is known from <mpi.h>, or learned when mfut starts. */
#ifndef MFUT_MPI_STATUS_LAYOUT_H
#define MFUT_MPI_STATUS_LAYOUT_H

#include "base/compiler.h"

#include <mpi.h>

/* For the first mfut_init. */
void mfi_learn_status_layout(void);

/* By the learned layout, or through MPI if that could not be learned. */
void mfi_status_set_opaque(MPI_Status *status, size_t bytes, bool cancelled);

static inline void status_set_hidden(MPI_Status *status, size_t bytes, bool cancelled)
{
#if defined(HAVE_MPI_STATUS_COUNT_HI_AND_CANCELLED)
    status->count_lo = (int)(uint32_t)bytes;
    status->count_hi_and_cancelled = (int)(uint32_t)((uint64_t)bytes >> 32 << 1 | cancelled);
#elif defined(HAVE_MPI_STATUS__UCOUNT)
    status->_ucount = bytes;
    status->_cancelled = cancelled;
#else
    mfi_status_set_opaque(status, bytes, cancelled);
#endif
}

#endif
