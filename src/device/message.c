#include "device/message.h"

#include <limits.h>

/* What a plain MPI program would call one element, or MPI_BYTE. */
static MPI_Datatype mpi_type_of(DLDataType type)
{
    const struct {
        uint8_t code, bits;
        MPI_Datatype type;
    } types[] = {{kDLFloat, 32, MPI_FLOAT},
                 {kDLFloat, 64, MPI_DOUBLE},
                 {kDLInt, 8, MPI_INT8_T},
                 {kDLInt, 16, MPI_INT16_T},
                 {kDLInt, 32, MPI_INT32_T},
                 {kDLInt, 64, MPI_INT64_T},
                 {kDLUInt, 8, MPI_UINT8_T},
                 {kDLUInt, 16, MPI_UINT16_T},
                 {kDLUInt, 32, MPI_UINT32_T},
                 {kDLUInt, 64, MPI_UINT64_T},
                 {kDLComplex, 64, MPI_C_FLOAT_COMPLEX},
                 {kDLComplex, 128, MPI_C_DOUBLE_COMPLEX}};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (types[i].code == type.code && types[i].bits == type.bits)
            return types[i].type;
    return MPI_BYTE;
}

int mfi_message_of(const char *call, const mfut_tensor *t, struct elements *elements)
{
    int code = t ? check_may_start_mpi(call) : fail_null(call, "the tensor");
    if (code)
        return code;
    MPI_Datatype type = mpi_type_of(t->view.dtype);
    size_t count = type == MPI_BYTE ? t->size : t->size / (t->view.dtype.bits / 8U);
    if (count > INT_MAX)
        return fail(MFUT_ERR_LIMIT, "%s: %zu elements; an MPI count is at most %d", call, count,
                    INT_MAX);
    *elements = (struct elements){(int)count, type};
    return 0;
}
