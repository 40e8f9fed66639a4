#include "fortran/arguments.h"

#include "base/error.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum sentinel { BOTTOM, IN_PLACE, STATUS_IGNORE, SENTINELS };

/* Of the module mpi, and of mpi_f08 or else NULL. Written under `sentinels_known`. */
static const void *sentinels[2][SENTINELS];
static pthread_once_t sentinels_known = PTHREAD_ONCE_INIT;

/* mpi.F90 defines the first, and calls the second. */
INTERNAL void mfi_fortran_show_sentinels(void);
void mfi_fortran_note_sentinels(int which, const CFI_cdesc_t *bottom, const CFI_cdesc_t *in_place,
                                const CFI_cdesc_t *ignore);

void mfi_fortran_note_sentinels(int which, const CFI_cdesc_t *bottom, const CFI_cdesc_t *in_place,
                                const CFI_cdesc_t *ignore)
{
    sentinels[which][BOTTOM] = bottom->base_addr;
    sentinels[which][IN_PLACE] = in_place->base_addr;
    sentinels[which][STATUS_IGNORE] = ignore->base_addr;
}

static bool is_sentinel(const void *address, enum sentinel kind)
{
    pthread_once(&sentinels_known, mfi_fortran_show_sentinels);
    return address && (address == sentinels[0][kind] || address == sentinels[1][kind]);
}

bool mfi_fortran_is_status_ignore(const MPI_Fint *status)
{
    return is_sentinel(status, STATUS_IGNORE);
}

#define ASSUMED_SIZE SIZE_MAX

/* An extent of -1 in the last dimension marks an assumed size. gfortran also gives that to an empty
 * section such as a(3:1), which can be told from it only if it has gaps. */
static bool has_assumed_size(const CFI_cdesc_t *array)
{
    CFI_index_t bytes = (CFI_index_t)array->elem_len;
    for (int i = 0; i < array->rank; i++) {
        if (array->dim[i].sm != bytes)
            return false;
        bytes *= array->dim[i].extent;
    }
    return array->rank > 0 && array->dim[array->rank - 1].extent == -1;
}

static bool is_empty(const CFI_cdesc_t *array)
{
    for (int i = 0; i < array->rank - has_assumed_size(array); i++)
        if (array->dim[i].extent <= 0)
            return true;
    return array->elem_len == 0;
}

/* Unlike CFI_is_contiguous, this ignores the stride of a dimension with one element, so that a
 * section such as a(i:i, j:j) passes. */
static int measure(const char *call, const CFI_cdesc_t *array, size_t *size)
{
    *size = 0;
    if (is_empty(array))
        return 0;
    if (!array->base_addr)
        return fail(MFUT_ERR_ARG, "%s: the buffer is not allocated", call);
    CFI_index_t bytes = (CFI_index_t)array->elem_len;
    for (int i = 0; i < array->rank; i++) {
        const CFI_dim_t *dim = &array->dim[i];
        if (dim->extent != 1 && dim->sm != bytes)
            return fail(MFUT_ERR_ARG,
                        "%s: the array section is not contiguous: dimension %d has a stride of %td "
                        "bytes, and not %td; pack it into a contiguous array",
                        call, i + 1, (ptrdiff_t)dim->sm, (ptrdiff_t)bytes);
        bytes *= dim->extent;
    }
    *size = has_assumed_size(array) ? ASSUMED_SIZE : (size_t)bytes;
    return 0;
}

int mfi_fortran_measure(const char *call, const CFI_cdesc_t *data, size_t *size)
{
    int code = measure(call, data, size);
    if (code || *size != ASSUMED_SIZE)
        return code;
    *size = 0;
    return fail(MFUT_ERR_ARG,
                "%s: the array has an assumed size, or an extent of -1; give a section such as "
                "a(1:n), with n at least 0",
                call);
}

/* 0 for a derived datatype, which may reach past the array that it starts in. */
static size_t bytes_of(int count, MPI_Datatype type)
{
    int unused[3];
    int combiner = MPI_UNDEFINED;
    int size = 0;
    if (count <= 0 || type == MPI_DATATYPE_NULL)
        return 0;
    PMPI_Type_get_envelope(type, &unused[0], &unused[1], &unused[2], &combiner);
    if (combiner == MPI_COMBINER_NAMED)
        PMPI_Type_size(type, &size);
    return size > 0 ? (size_t)count * (size_t)size : 0;
}

int mfi_fortran_buffer(const char *call, const CFI_cdesc_t *buffer, int count, MPI_Datatype type,
                       void **address)
{
    *address = is_sentinel(buffer->base_addr, BOTTOM) ? MPI_BOTTOM : buffer->base_addr;
    if (is_sentinel(buffer->base_addr, IN_PLACE))
        return fail(MFUT_ERR_ARG, "%s: the buffer is MPI_IN_PLACE, which is for collectives", call);
    /* A scalar may be an array's element, at which a longer message starts. */
    if (buffer->rank == 0)
        return 0;
    size_t size = 0;
    int code = measure(call, buffer, &size);
    if (code || !mfut_driven_by()) /* the call will say that mfut is not running */
        return code;
    size_t needed = bytes_of(count, type);
    if (needed > size)
        return fail(MFUT_ERR_ARG, "%s: a count of %d needs %zu bytes, and the array has %zu", call,
                    count, needed, size);
    return 0;
}

int mfi_fortran_string(const char *call, const CFI_cdesc_t *string, char **copy)
{
    *copy = NULL;
    if (!string)
        return 0;
    const char *text = string->base_addr;
    size_t length = string->elem_len;
    while (length > 0 && text[length - 1] == ' ')
        length--;
    *copy = strndup(length ? text : "", length);
    return *copy ? 0 : fail_nomem(call);
}
