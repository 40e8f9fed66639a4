#include "patterns/pattern.h"

#include "mpi/completion.h"
#include "mpi/operation.h"

static bool poll_pattern(struct pollable *pollable)
{
    struct pattern *pattern = container_of(pollable, struct pattern, pollable);
    if (!((const struct pattern_type *)(const void *)pollable->producer.type)->poll(pattern))
        return false;
    pollable->producer.future->outcome = pattern->outcome;
    return true;
}

struct queue mfi_patterns = {{mfi_queue_poll, .urgency = POLL_IN_MPI}, .poll = poll_pattern};

static bool has_failed(const struct pattern *pattern)
{
    return outcome_shared(&pattern->outcome) ||
           (pattern->outcome.code && pattern->outcome.code != MFUT_ERR_CANCELLED);
}

void mfi_pattern_fail_with_code(struct pattern *pattern, int code, unsigned errors_before)
{
    if (!has_failed(pattern))
        pattern->outcome = mfi_outcome_of_code(code, NULL, errors_before);
}

void mfi_pattern_fail_in_mpi(struct pattern *pattern, const char *what, const MPI_Status *status)
{
    if (!has_failed(pattern))
        pattern->outcome = mfi_outcome_of_mpi_failure(what, status);
}

void mfi_pattern_fail_with_error(struct pattern *pattern, const char *what, int error)
{
    MPI_Status status = mfi_empty_status;
    status.MPI_ERROR = error;
    mfi_pattern_fail_in_mpi(pattern, what, &status);
}

void mfi_pattern_note_cancelled(struct pattern *pattern)
{
    if (!has_failed(pattern))
        pattern->outcome = outcome_cancelled();
}
