/* Whether the library is running, and which threads may call MPI and so run callbacks. */
#ifndef MFUT_FUTURE_POLICY_H
#define MFUT_FUTURE_POLICY_H

#include "base/error.h"

enum phase { PHASE_STOPPED, PHASE_RUNNING, PHASE_CLOSING };

/* Written by mfut_init and mfut_finalize alone. The store of the phase publishes the rest. */
struct policy {
    _Alignas(CACHE_LINE) _Atomic(enum phase) phase;
    atomic_bool callbacks_confined; /* to threads with mfi_mpi_grants; false while stopped */
    atomic_bool mpi_confined;       /* likewise, starting MPI work */
};

INTERNAL struct policy mfi_policy;

/* Nonzero on MPI's main thread, and on any thread while it is inside an MPI wait or test. */
INTERNAL THREAD_LOCAL unsigned mfi_mpi_grants;

HOT_INLINE enum phase current_phase(void)
{
    return load_acquire(&mfi_policy.phase);
}

HOT_INLINE bool may_run_callbacks(void)
{
    return likely(mfi_mpi_grants) || !load_relaxed(&mfi_policy.callbacks_confined);
}

COLD void mfi_explain_not_running(const char *call);

HOT_INLINE int check_running(const char *call)
{
    if (likely(current_phase() == PHASE_RUNNING))
        return 0;
    mfi_explain_not_running(call);
    return MFUT_ERR_STATE;
}

/* For what is still allowed while the last mfut_finalize runs. */
HOT_INLINE int check_not_stopped(const char *call)
{
    return likely(current_phase() != PHASE_STOPPED) ? 0 : check_running(call);
}

static inline int fail_wrong_thread(const char *call)
{
    return fail(MFUT_ERR_THREAD,
                "%s: this thread may not call MPI; use MPI's main thread, or ask MPI_Init_thread "
                "for MPI_THREAD_MULTIPLE",
                call);
}

HOT_INLINE int check_may_start_mpi(const char *call)
{
    int code = check_running(call);
    if (code || likely(mfi_mpi_grants) || !load_relaxed(&mfi_policy.mpi_confined))
        return code;
    return fail_wrong_thread(call);
}

#endif
