#include "future/runtime.h"

struct runtime_state mfi_runtime;
THREAD_LOCAL unsigned mfi_mpi_grants;

bool mfi_may_start_late(const char *call)
{
    bool is_closing = current_phase() == PHASE_CLOSING;
    if (is_closing && atomic_load(&mfi_runtime.closing_rules)->may_start())
        return true;
    mfi_record_error(MFUT_ERR_STATE, "%s: %s", call,
                     is_closing ? "the last mfut_finalize has begun"
                                : "mfut_init was not called, or the last mfut_finalize was");
    return false;
}

unsigned mfi_flags_of_late_future(void)
{
    return current_phase() == PHASE_CLOSING
               ? atomic_load(&mfi_runtime.closing_rules)->flags_of_new_future()
               : 0;
}
