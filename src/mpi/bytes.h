/* Messages of any number of bytes, though MPI's counts are ints. */
#ifndef MFUT_MPI_BYTES_H
#define MFUT_MPI_BYTES_H

#include "base/compiler.h"

#include <limits.h>
#include <mpi.h>

struct bytes {
    int count;
    MPI_Datatype type;
};

int mfi_make_large_type(size_t size, MPI_Datatype *type);

/* Gives MPI's error. The second follows the call that has used them. */
HOT_INLINE int bytes_describe(size_t size, struct bytes *bytes)
{
    *bytes = (struct bytes){size > INT_MAX ? 1 : (int)size, MPI_BYTE};
    return unlikely(size > INT_MAX) ? mfi_make_large_type(size, &bytes->type) : MPI_SUCCESS;
}

HOT_INLINE void bytes_done(struct bytes *bytes)
{
    if (unlikely(bytes->type != MPI_BYTE))
        MPI_Type_free(&bytes->type);
}

HOT_INLINE size_t size_of_message(const MPI_Status *status)
{
    int count = MPI_UNDEFINED;
    MPI_Count size = 0;
    PMPI_Get_count(status, MPI_BYTE, &count);
    if (likely(count >= 0))
        return (size_t)count;
    PMPI_Get_elements_x(status, MPI_BYTE, &size);
    return (size_t)size;
}

/* MPI_Imrecv, which gives its error under any handler that returns. */
int mfi_receive_matched(void *data, size_t size, MPI_Message *message, MPI_Request *request);

#endif
