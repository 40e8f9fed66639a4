/* How a Fortran call ends: with its code in ierror, or else in MPI's error handler. */
#ifndef MFUT_FORTRAN_IERROR_H
#define MFUT_FORTRAN_IERROR_H

#include "base/compiler.h"

#include <mfut.h>

/* Takes this thread's last error to MPI's handler. While MPI is not running, that is fatal. */
COLD void mfi_fortran_raise(void);

static inline void finish(int code, int *ierror)
{
    if (ierror)
        *ierror = code;
    else if (code)
        mfi_fortran_raise();
}

/* For a call whose failure, if it has the code `raised`, has met the handler already. */
static inline void finish_unless(int raised, int code, int *ierror)
{
    if (ierror || code != raised)
        finish(code, ierror);
}

/* For a call that starts an MPI operation. */
static inline void finish_operation(int code, int *ierror)
{
    finish_unless(MFUT_ERR_MPI, code, ierror);
}

#endif
