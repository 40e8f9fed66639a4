#include "mpi/bytes.h"

#include "mpi/completion.h"

int mfi_make_large_type(size_t size, MPI_Datatype *type)
{
    const size_t piece = (size_t)1 << 30;
    MPI_Datatype types[] = {MPI_DATATYPE_NULL, MPI_BYTE};
    MPI_Datatype whole = MPI_DATATYPE_NULL;
    int error = MPI_Type_contiguous((int)piece, MPI_BYTE, &types[0]);
    if (error != MPI_SUCCESS)
        return error;
    error = MPI_Type_create_struct(2, (int[]){(int)(size / piece), (int)(size % piece)},
                                   (MPI_Aint[]){0, (MPI_Aint)(size - size % piece)}, types, &whole);
    MPI_Type_free(&types[0]);
    if (error != MPI_SUCCESS)
        return error;
    *type = whole;
    return MPI_Type_commit(type);
}

int mfi_receive_matched(void *data, size_t size, MPI_Message *message, MPI_Request *request)
{
    struct bytes bytes;
    int error = bytes_describe(size, &bytes);
    *request = MPI_REQUEST_NULL;
    if (error == MPI_SUCCESS)
        error = MPI_Imrecv(data, bytes.count, bytes.type, message, request);
    bytes_done(&bytes);
    return error_of_call(error, *request == MPI_REQUEST_NULL);
}
