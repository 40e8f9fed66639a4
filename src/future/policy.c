#include "future/policy.h"

struct policy mfi_policy;
THREAD_LOCAL unsigned mfi_mpi_grants;

void mfi_explain_not_running(const char *call)
{
    mfi_record_error(MFUT_ERR_STATE, "%s: %s", call,
                     current_phase() == PHASE_CLOSING
                         ? "the last mfut_finalize has begun"
                         : "mfut_init was not called, or the last mfut_finalize was");
}
