/* The calls of posts.inc. */
#include "fortran/arguments.h"
#include "fortran/ierror.h"
#include "fortran/prototypes.h"

#include <stdlib.h>

void mfut_f_rpc_create(const MPI_Fint *comm, const mfut_rpc_options *options, mfut_rpc **rpc,
                       int *ierror)
{
    finish(mfut_rpc_create(MPI_Comm_f2c(*comm), options, rpc), ierror);
}
ALSO_FOR_MPI_F08(rpc_create);

void mfut_f_rpc_open_mailbox(mfut_rpc *const *rpc, const CFI_cdesc_t *name, mfut_rpc_item_fn *fn,
                             void *const *arg, mfut_rpc_mailbox **mailbox, int *ierror)
{
    char *text = NULL;
    int code = mfi_fortran_string("mfut_rpc_open_mailbox", name, &text);
    if (!code)
        code = mfut_rpc_open_mailbox(*rpc, text, fn, argument_of(arg), mailbox);
    else if (mailbox)
        *mailbox = NULL;
    free(text);
    finish(code, ierror);
}

void mfut_f_rpc_start(mfut_rpc *const *rpc, int *ierror)
{
    finish(mfut_rpc_start(*rpc), ierror);
}

void mfut_f_rpc_post(mfut_rpc_mailbox *const *mailbox, int rank, const CFI_cdesc_t *item,
                     int *ierror)
{
    size_t size = 0;
    int code = mfi_fortran_measure("mfut_rpc_post", item, &size);
    finish(code ? code : mfut_rpc_post(*mailbox, rank, item->base_addr, size), ierror);
}

void mfut_f_rpc_fence(mfut_rpc *const *rpc, mfut_future **f, int *ierror)
{
    finish(mfut_rpc_fence(*rpc, f), ierror);
}

void mfut_f_rpc_resume(mfut_rpc *const *rpc, int *ierror)
{
    finish(mfut_rpc_resume(*rpc), ierror);
}

void mfut_f_rpc_get_stats(mfut_rpc *const *rpc, mfut_rpc_stats *stats, int *ierror)
{
    finish(mfut_rpc_get_stats(*rpc, stats), ierror);
}

/* These two codes may be refusals, which free nothing, so the handle then stays. */
void mfut_f_rpc_shutdown(mfut_rpc **rpc, int *ierror)
{
    int code = mfut_rpc_shutdown(*rpc);
    if (code != MFUT_ERR_STATE && code != MFUT_ERR_THREAD)
        *rpc = NULL;
    finish(code, ierror);
}
