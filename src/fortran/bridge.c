/* The calls of bridge.inc. */
#include "base/error.h"
#include "fortran/arguments.h"
#include "fortran/ierror.h"
#include "fortran/prototypes.h"
#include "future/runtime.h"
#include "grequest/raise.h"
#include "intercept/bind.h"
#include "mpi/quirks.h"

/* C takes the wrappers of mfut-pmpi to drive a request, but Fortran's waits pass them by. This
 * fails as mfut_request does. */
static int check_waits_drive(const char *call, int flags)
{
    if (HAS_POLL_HOOK || mfi_calls_are_bound() || mfut_driven_by() & MFUT_DRIVEN_BY_THREAD)
        return 0;
    if (current_phase() == PHASE_STOPPED) /* the call will say that */
        return 0;
    int code = fail(MFUT_ERR_STATE,
                    "%s: nothing would drive the request, since this MPI has no poll hook, and its "
                    "Fortran calls are not bound to mfut and bypass mfut-pmpi; unset "
                    "MFUT_INTERCEPT and link MPI dynamically, or set MFUT_PROGRESS=thread",
                    call);
    if (!(flags & MFUT_REQUEST_QUIET))
        mfi_raise_last_error();
    return code;
}

/* A request that could not be made has met the handler already, unless it was to be quiet. */
static void finish_request(int code, int flags, MPI_Request made, MPI_Fint *request, int *ierror)
{
    *request = MPI_Request_c2f(made);
    if (ierror || flags & MFUT_REQUEST_QUIET)
        finish(code, ierror);
}

void mfut_f_request(mfut_future *const *f, int flags, MPI_Fint *request, int *ierror)
{
    MPI_Request made = MPI_REQUEST_NULL;
    int code = check_waits_drive("mfut_request", flags);
    if (!code)
        code = mfut_request(*f, (unsigned)flags, &made);
    finish_request(code, flags, made, request, ierror);
}
ALSO_FOR_MPI_F08(request);

void mfut_f_into_request(mfut_future **f, MPI_Fint *request, int *ierror)
{
    MPI_Request made = MPI_REQUEST_NULL;
    int code = check_waits_drive("mfut_into_request", 0);
    if (!code)
        code = mfut_into_request(f, &made);
    finish_request(code, 0, made, request, ierror);
}
ALSO_FOR_MPI_F08(into_request);

/* type(MPI_Status) is laid out as the array of integers is; configure compares their sizes. */
void mfut_f_mpi_status(mfut_future *const *f, MPI_Fint *status, int *ierror)
{
    MPI_Status found;
    int code = mfut_mpi_status(*f, &found);
    if (!code && !mfi_fortran_is_status_ignore(status))
        PMPI_Status_c2f(&found, status);
    finish(code, ierror);
}
ALSO_FOR_MPI_F08(mpi_status);

void mfut_f_from_request(MPI_Fint *request, int flags, mfut_future **f, int *ierror)
{
    MPI_Request given = MPI_Request_f2c(*request);
    int code = mfut_from_request(&given, (unsigned)flags, f);
    if (!code)
        *request = MPI_Request_c2f(MPI_REQUEST_NULL);
    finish_operation(code, ierror);
}
ALSO_FOR_MPI_F08(from_request);

void mfut_f_start(MPI_Fint *request, int flags, mfut_future **f, int *ierror)
{
    MPI_Request given = MPI_Request_f2c(*request);
    MPI_Request started = given;
    int code = mfut_start(&started, (unsigned)flags, f);
    if (started != given)
        *request = MPI_Request_c2f(started);
    finish_operation(code, ierror);
}
ALSO_FOR_MPI_F08(start);

typedef int send_fn(const void *buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm,
                    mfut_future **f);

static int start_send(const char *call, send_fn *send, const CFI_cdesc_t *buf, int count,
                      MPI_Fint datatype, int dest, int tag, MPI_Fint comm, mfut_future **f)
{
    MPI_Datatype type = MPI_Type_f2c(datatype);
    void *address = NULL;
    clear_future(f);
    int code = mfi_fortran_buffer(call, buf, count, type, &address);
    return code ? code : send(address, count, type, dest, tag, MPI_Comm_f2c(comm), f);
}

void mfut_f_isend(const CFI_cdesc_t *buf, int count, const MPI_Fint *datatype, int dest, int tag,
                  const MPI_Fint *comm, mfut_future **f, int *ierror)
{
    int code = start_send("mfut_isend", mfut_isend, buf, count, *datatype, dest, tag, *comm, f);
    finish_operation(code, ierror);
}
ALSO_FOR_MPI_F08(isend);

void mfut_f_issend(const CFI_cdesc_t *buf, int count, const MPI_Fint *datatype, int dest, int tag,
                   const MPI_Fint *comm, mfut_future **f, int *ierror)
{
    int code = start_send("mfut_issend", mfut_issend, buf, count, *datatype, dest, tag, *comm, f);
    finish_operation(code, ierror);
}
ALSO_FOR_MPI_F08(issend);

void mfut_f_irecv(const CFI_cdesc_t *buf, int count, const MPI_Fint *datatype, int source, int tag,
                  const MPI_Fint *comm, mfut_future **f, int *ierror)
{
    MPI_Datatype type = MPI_Type_f2c(*datatype);
    void *address = NULL;
    clear_future(f);
    int code = mfi_fortran_buffer("mfut_irecv", buf, count, type, &address);
    if (!code)
        code = mfut_irecv(address, count, type, source, tag, MPI_Comm_f2c(*comm), f);
    finish_operation(code, ierror);
}
ALSO_FOR_MPI_F08(irecv);

void mfut_f_probe_recv(int source, int tag, const MPI_Fint *comm, mfut_future **f, int *ierror)
{
    finish_operation(mfut_probe_recv(source, tag, MPI_Comm_f2c(*comm), f), ierror);
}
ALSO_FOR_MPI_F08(probe_recv);

void mfut_f_drive_collectives(const MPI_Fint *comm, int *ierror)
{
    finish(mfut_drive_collectives(MPI_Comm_f2c(*comm)), ierror);
}
ALSO_FOR_MPI_F08(drive_collectives);
