#include "rpc/rref.h"

#include "future/set.h"
#include "rpc/incoming.h"

static void tell_incoming(void *waiter)
{
    incoming_advance(waiter);
}

/* A promise of the library's has a handle, so that it is not abandoned before its call arrives. */
static void let_go(mfut_rref *rref)
{
    if (rref->lent)
        mfi_future_unref(rref->content);
    else
        mfut_release(rref->content);
}

const struct protocol_host mfi_rref_host = {tell_incoming, let_go};

mfut_future *mfi_rref_content(mfut_rref *rref)
{
    if (!rref->content)
        rref->content = mfi_promise_create();
    return rref->content;
}

int mfut_rref_create(mfut_rpc *rpc, mfut_future *value, mfut_rref **rref)
{
    if (!rref)
        return fail_null(__func__, "the place for the new reference");
    *rref = NULL;
    if (!rpc || !value)
        return fail_null(__func__, rpc ? "the value" : "the rpc");
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    int code = check_running(__func__);
    if (!code)
        code = rpc_check_state(__func__, rpc, ENDPOINT_CREATED);
    if (!code && !mfi_protocol_reserve(&rpc->protocol, 1))
        code = fail_nomem(__func__);
    if (!code) {
        future_ref(value);
        *rref = mfi_protocol_own(&rpc->protocol, value);
        (*rref)->lent = true;
    }
    rpc_unlock(rpc, &deferral);
    return code;
}

mfut_rref *mfut_rref_retain(mfut_rref *rref)
{
    if (rref) {
        struct dispatch_frame deferral;
        rpc_lock(rpc_of(rref), &deferral);
        rref->references++;
        rpc_unlock(rpc_of(rref), &deferral);
    }
    return rref;
}

/* On a thread that may not call MPI, the deletion goes out with the next progress. */
void mfut_rref_release(mfut_rref *rref)
{
    if (!rref)
        return;
    mfut_rpc *rpc = rpc_of(rref);
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    mfi_protocol_release(rref);
    if (rpc->protocol.first_control && may_run_callbacks())
        mfi_outbox_flush(&rpc->channel);
    rpc_unlock(rpc, &deferral);
}

int mfut_rref_owner(const mfut_rref *rref)
{
    return rref ? (int)rref->owner : fail_null(__func__, "the reference");
}

bool mfut_rref_confirmed(const mfut_rref *rref)
{
    return rref && atomic_load(&rref->confirmed);
}

int mfut_rref_local(mfut_rref *rref, mfut_future **value)
{
    if (!value)
        return fail_null(__func__, "the place for the value");
    *value = NULL;
    if (!rref)
        return fail_null(__func__, "the reference");
    mfut_rpc *rpc = rpc_of(rref);
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    int code = rpc_check_state(__func__, rpc, ENDPOINT_CREATED);
    if (!code && rref->owner != rpc->protocol.rank)
        code = fail(MFUT_ERR_STATE, "%s: the owner is rank %d, not this one; use mfut_rref_to_here",
                    __func__, (int)rref->owner);
    if (!code && !mfi_rref_content(rref))
        code = fail_nomem(__func__);
    if (!code)
        *value = mfut_retain(rref->content);
    rpc_unlock(rpc, &deferral);
    return code;
}
