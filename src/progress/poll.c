#include "progress/poll.h"

#include "future/set.h"
#include "progress/pollable.h"

#include <mfut/work.h>

enum { MAX_NESTED_POLLS = 4 };

struct poll {
    struct pollable pollable;
    mfut_task_fn *fn;
    void *arg;
};
FITS_IN_CELL(struct poll);

static THREAD_LOCAL unsigned polls_on_stack;

static bool call_function(struct pollable *pollable)
{
    struct poll *poll = container_of(pollable, struct poll, pollable);
    mfut_future *result = pollable->producer.future;
    unsigned errors = result_open(result);
    polls_on_stack++;
    int code = poll->fn(result, poll->arg);
    polls_on_stack--;
    if (mfi_result_close(result))
        return true;
    if (code == MFUT_ERR_PENDING)
        return false;
    mfi_result_stage_code(result, code, NULL, errors);
    return true;
}

/* For a timed wait, which may stop anywhere, and so goes by the rotation alone. The first is called
 * in any case, or a flow of callbacks could keep short waits from ever polling. */
static size_t poll_while_there_is_time(struct scope *scope, size_t budget)
{
    size_t length = queue_length(QUEUE_POLLS);
    size_t ended = 0;
    for (size_t i = 0; i < length && i < budget + ended && (has_time_for_more() || i == 0); i++)
        ended += mfi_queue_poll_one(scope, QUEUE_POLLS);
    return ended;
}

/* If n poll functions each made progress, and each of those passes called all the others, one pass
 * would take n factorial calls. So a pass inside a poll function calls just one other. */
size_t mfi_poll_functions(struct scope *scope, const struct pass *pass)
{
    if (polls_on_stack == 0)
        return pass->limit ? poll_while_there_is_time(scope, pass->budget)
                           : mfi_queue_poll(scope, QUEUE_POLLS, pass->budget);
    if (polls_on_stack < MAX_NESTED_POLLS || pass->blocking)
        return mfi_queue_poll_one(scope, QUEUE_POLLS);
    return 0;
}

int mfut_from_poll(mfut_task_fn *poll, void *arg, mfut_future **f)
{
    static const struct pollable_type type = {
        POLLABLE_PRODUCER("poll function", NULL, NULL, mfi_pollable_free_cell), QUEUE_POLLS,
        call_function};
    clear_output(f);
    if (!poll)
        return fail_null(__func__, "the poll function");
    int code = check_running(__func__);
    if (code)
        return code;
    mfut_future *result = future_alloc(0);
    struct poll *state = result ? cell_alloc() : NULL;
    if (!state) {
        future_discard(result);
        return fail_nomem(__func__);
    }
    state->fn = poll;
    state->arg = arg;
    mfi_pollable_start(&state->pollable, &type, result, f);
    return 0;
}
