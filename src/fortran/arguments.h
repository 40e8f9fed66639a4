/* Fortran's arrays, strings and special variables, as C needs them. A function that takes `call`
 * gives a code, and records a failure under that name. */
#ifndef MFUT_FORTRAN_ARGUMENTS_H
#define MFUT_FORTRAN_ARGUMENTS_H

#include <ISO_Fortran_binding.h>
#include <mfut.h>

/* A handle of mpi_f08 is a type with one integer, which is the handle of the module mpi. So the
 * function for one serves the other, under a second name. */
#define ALSO_FOR_MPI_F08(name)                                                                     \
    extern __typeof__(mfut_f_##name) mfut_f08_##name __attribute__((alias("mfut_f_" #name)))

/* A callback's argument, which is optional. */
static inline void *argument_of(void *const *arg)
{
    return arg ? *arg : NULL;
}

static inline void clear_future(mfut_future **f)
{
    if (f)
        *f = NULL;
}

/* The number of elements of a list, which the module declares CONTIGUOUS. */
static inline size_t length_of(const CFI_cdesc_t *list)
{
    return list->dim[0].extent > 0 ? (size_t)list->dim[0].extent : 0;
}

/* The size in bytes of a scalar or a contiguous array. Refuses one of assumed size. */
int mfi_fortran_measure(const char *call, const CFI_cdesc_t *data, size_t *size);

/* The address for a send or a receive. Refuses an array that is not contiguous, or that is known to
 * be too short. */
int mfi_fortran_buffer(const char *call, const CFI_cdesc_t *buffer, int count, MPI_Datatype type,
                       void **address);

/* A C string on the heap, without the trailing blanks. An absent string gives NULL. */
int mfi_fortran_string(const char *call, const CFI_cdesc_t *string, char **copy);

bool mfi_fortran_is_status_ignore(const MPI_Fint *status);

#endif
