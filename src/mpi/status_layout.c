/* The standard ABI leaves the hidden part of a status to each library. They all keep each bit of
 * the count, and the cancelled flag, in a bit of its own, so any status is a union of samples. */
#include "mpi/status_layout.h"

enum { COUNT_BITS = 62 };

/* Written before the library first runs. */
static MPI_Status count_samples[COUNT_BITS], cancelled_sample;
static bool is_learned;

static void set_through_mpi(MPI_Status *status, uint64_t bytes, bool cancelled)
{
    PMPI_Status_set_elements_x(status, MPI_BYTE, (MPI_Count)bytes);
    PMPI_Status_set_cancelled(status, cancelled);
}

static void add_sample(MPI_Status *status, const MPI_Status *sample)
{
    for (size_t i = 0; i < sizeof *status; i++)
        ((unsigned char *)status)[i] |= ((const unsigned char *)sample)[i];
}

static void set_from_samples(MPI_Status *status, uint64_t bytes, bool cancelled)
{
    *status = (MPI_Status){.MPI_SOURCE = status->MPI_SOURCE,
                           .MPI_TAG = status->MPI_TAG,
                           .MPI_ERROR = status->MPI_ERROR};
    for (int bit = 0; bit < COUNT_BITS && bytes >> bit; bit++)
        if (bytes >> bit & 1)
            add_sample(status, &count_samples[bit]);
    if (cancelled)
        add_sample(status, &cancelled_sample);
}

static bool mpi_reads_back(uint64_t bytes, bool cancelled)
{
    MPI_Status status = {0};
    MPI_Count count = -1;
    int flag = -1;
    set_from_samples(&status, bytes, cancelled);
    PMPI_Get_elements_x(&status, MPI_BYTE, &count);
    PMPI_Test_cancelled(&status, &flag);
    return (uint64_t)count == bytes && flag == cancelled;
}

void mfi_learn_status_layout(void)
{
#if defined(HAVE_MPI_STATUS_COUNT_HI_AND_CANCELLED) || defined(HAVE_MPI_STATUS__UCOUNT)
    const bool is_known = true;
#else
    const bool is_known = false;
#endif
    if (is_known)
        return;
    for (int bit = 0; bit < COUNT_BITS; bit++)
        set_through_mpi(&count_samples[bit], (uint64_t)1 << bit, false);
    set_through_mpi(&cancelled_sample, 0, true);
    is_learned = mpi_reads_back(0, false) && mpi_reads_back(0x123456789ab, true);
}

void mfi_status_set_opaque(MPI_Status *status, size_t bytes, bool cancelled)
{
    if (is_learned)
        set_from_samples(status, bytes, cancelled);
    else
        set_through_mpi(status, bytes, cancelled);
}
