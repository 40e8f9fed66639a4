/* Whether the library is running, and which threads may call MPI and so run callbacks. */
#ifndef MFUT_FUTURE_RUNTIME_H
#define MFUT_FUTURE_RUNTIME_H

#include "base/error.h"

enum phase { PHASE_STOPPED, PHASE_RUNNING, PHASE_CLOSING };

/* What may start in PHASE_CLOSING, and the flags that its futures get. See future/closing.h. */
struct closing_rules {
    bool (*may_start)(void);
    unsigned (*flags_of_new_future)(void);
};

/* Written by mfut_init and mfut_finalize alone. The store of the phase publishes the rest. */
struct runtime_state {
    _Alignas(CACHE_LINE) _Atomic(enum phase) phase;
    atomic_bool callbacks_confined; /* to threads with mfi_mpi_grants; false while stopped */
    atomic_bool mpi_confined;       /* likewise, starting MPI work */
    _Atomic(const struct closing_rules *) closing_rules;
};

extern struct runtime_state mfi_runtime;

/* Nonzero on MPI's main thread, and on any thread while it is inside an MPI wait or test. */
extern THREAD_LOCAL unsigned mfi_mpi_grants;

HOT_INLINE enum phase current_phase(void)
{
    return load_acquire(&mfi_runtime.phase);
}

HOT_INLINE bool may_run_callbacks(void)
{
    return likely(mfi_mpi_grants) || !load_relaxed(&mfi_runtime.callbacks_confined);
}

/* These two are for calls made while the library is not running. The first records why it gives
 * false. */
COLD bool mfi_may_start_late(const char *call);
COLD unsigned mfi_flags_of_late_future(void);

/* For calls that start something. */
HOT_INLINE int check_running(const char *call)
{
    return likely(current_phase() == PHASE_RUNNING) || mfi_may_start_late(call) ? 0
                                                                                : MFUT_ERR_STATE;
}

/* For what is always allowed while the last mfut_finalize runs. */
HOT_INLINE int check_not_stopped(const char *call)
{
    return likely(current_phase() != PHASE_STOPPED) || mfi_may_start_late(call) ? 0
                                                                                : MFUT_ERR_STATE;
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
    if (code || likely(mfi_mpi_grants) || !load_relaxed(&mfi_runtime.mpi_confined))
        return code;
    return fail_wrong_thread(call);
}

#endif
