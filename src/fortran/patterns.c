/* The calls of patterns.inc. */
#include "base/error.h"
#include "fortran/arguments.h"
#include "fortran/ierror.h"
#include "fortran/prototypes.h"

#include <limits.h>
#include <stdlib.h>

/* A set of requests that the program has given. It lasts until the set's future has ended. */
struct set {
    fortran_each_fn *each;
    void *arg;
    MPI_Request requests[];
};

static int call_each(int index, const MPI_Status *status, void *arg)
{
    const struct set *set = arg;
    _Alignas(MPI_Status) MPI_Fint converted[2 * sizeof(MPI_Status) / sizeof(MPI_Fint)] = {0};
    PMPI_Status_c2f(status, converted);
    return set->each(index + 1, converted, set->arg);
}

typedef int set_fn(int count, MPI_Request requests[], unsigned flags, mfut_each_fn *each, void *arg,
                   mfut_future **all);

static int start_set(const char *call, set_fn *start, const CFI_cdesc_t *requests, int flags,
                     fortran_each_fn *each, void *arg, mfut_future **all)
{
    MPI_Fint *handles = requests->base_addr;
    size_t count = length_of(requests);
    clear_future(all);
    struct set *set = malloc(sizeof *set + count * sizeof(MPI_Request));
    if (!set)
        return fail_nomem(call);
    set->each = each;
    set->arg = arg;
    for (size_t i = 0; i < count; i++)
        set->requests[i] = MPI_Request_f2c(handles[i]);

    mfut_future *f = NULL;
    int code = start((int)count, set->requests, (unsigned)flags, each ? call_each : NULL, set, &f);
    for (size_t i = 0; i < count; i++)
        if (!code || set->requests[i] != MPI_Request_f2c(handles[i]))
            handles[i] = MPI_Request_c2f(set->requests[i]);

    /* The requests are under way, so with no memory for mfut_defer the set is leaked. */
    if (code || !each)
        free(set);
    else
        (void)mfut_defer(f, free, set);
    if (all)
        *all = f;
    else
        mfut_release(f);
    return code;
}

void mfut_f_from_requests(const CFI_cdesc_t *requests, int flags, fortran_each_fn *each,
                          void *const *arg, mfut_future **all, int *ierror)
{
    int code = start_set("mfut_from_requests", mfut_from_requests, requests, flags, each,
                         argument_of(arg), all);
    finish_operation(code, ierror);
}
ALSO_FOR_MPI_F08(from_requests);

void mfut_f_startall(const CFI_cdesc_t *requests, int flags, fortran_each_fn *each,
                     void *const *arg, mfut_future **all, int *ierror)
{
    int code =
        start_set("mfut_startall", mfut_startall, requests, flags, each, argument_of(arg), all);
    finish_operation(code, ierror);
}
ALSO_FOR_MPI_F08(startall);

void mfut_f_recv_each(int source, int tag, const MPI_Fint *comm, mfut_message_fn *fn,
                      void *const *arg, mfut_future **f, int *ierror)
{
    int code = mfut_recv_each(source, tag, MPI_Comm_f2c(*comm), fn, argument_of(arg), f);
    finish_operation(code, ierror);
}
ALSO_FOR_MPI_F08(recv_each);

void mfut_f_exchange(const CFI_cdesc_t *messages, const MPI_Fint *comm, mfut_message_fn *fn,
                     void *const *arg, mfut_future **f, int *ierror)
{
    int code = mfut_exchange(messages->base_addr, length_of(messages), MPI_Comm_f2c(*comm), fn,
                             argument_of(arg), f);
    finish_operation(code, ierror);
}
ALSO_FOR_MPI_F08(exchange);

void mfut_f_send_future(mfut_future *const *value, int dest, int tag, const MPI_Fint *comm,
                        mfut_future **sent, int *ierror)
{
    finish_operation(mfut_send_future(*value, dest, tag, MPI_Comm_f2c(*comm), sent), ierror);
}
ALSO_FOR_MPI_F08(send_future);

void mfut_f_recv_future(int source, int tag, const MPI_Fint *comm, mfut_future **f, int *ierror)
{
    finish_operation(mfut_recv_future(source, tag, MPI_Comm_f2c(*comm), f), ierror);
}
ALSO_FOR_MPI_F08(recv_future);

/* A message that is refused gets a rank that mfut_exchange refuses in turn. That cannot be -1,
 * which is MPI_PROC_NULL in MPICH. */
void mfut_f_set_outgoing(mfut_outgoing *message, int rank, const CFI_cdesc_t *data, int *ierror)
{
    size_t size = 0;
    int code = mfi_fortran_measure("mfut_set_outgoing", data, &size);
    *message =
        code ? (mfut_outgoing){.rank = -INT_MAX} : (mfut_outgoing){rank, data->base_addr, size};
    finish(code, ierror);
}

void mfut_f_parrived(mfut_future *const *round, int partition, mfut_future **f, int *ierror)
{
    finish(mfut_parrived(*round, partition, f), ierror);
}
