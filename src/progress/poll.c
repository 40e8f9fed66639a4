#include "progress/poll.h"

#include "future/result.h"

#include <mfut/work.h>

enum { MAX_NESTED_POLLS = 4 };

struct poll {
    struct pollable pollable;
    mfut_task_fn *fn;
    void *arg;
};
FITS_IN_CELL(struct poll);

static const struct pollable_type poll_type = {
    {.kind = "poll function", .dispose = mfi_producer_free, .is_polled = true},
    &mfi_poll_functions};

static bool call_function(struct pollable *pollable)
{
    struct poll *poll = container_of(pollable, struct poll, pollable);
    mfut_future *result = pollable->producer.future;
    unsigned errors = result_open(result);
    int code = NO_UNWIND_VALUE("a poll function", poll->fn(result, poll->arg));
    if (mfi_result_close(result))
        return true;
    if (code == MFUT_ERR_PENDING)
        return false;
    mfi_result_stage_code(result, code, NULL, errors);
    return true;
}

static unsigned count_polls_on_stack(void)
{
    unsigned count = 0;
    for (const struct dispatch_frame *frame = mfi_frame; frame; frame = frame->outer) {
        const struct producer *producer = frame->producing ? frame->producing->producer : NULL;
        count += producer && producer->type == &poll_type.producer;
    }
    return count;
}

/* If n poll functions each made progress, and each of those passes called all the others, one pass
 * would take n factorial calls. So a pass inside a poll function calls just one other.
 *
 * A timed wait may stop anywhere, and so goes by the rotation alone. It calls the first in any
 * case, or a flow of callbacks could keep short waits from ever polling. */
static bool poll_functions(struct progress_source *source, const struct pass *pass, size_t budget)
{
    unsigned nested = count_polls_on_stack();
    if (nested)
        return (nested < MAX_NESTED_POLLS || pass->blocking) &&
               mfi_queue_poll_next(&mfi_poll_functions);
    if (!pass->limit)
        return mfi_queue_poll(source, pass, budget);
    size_t length = load_relaxed(&source->pending);
    size_t ended = 0;
    for (size_t i = 0; i < length && i - ended < budget && (has_time_for_more() || i == 0); i++)
        ended += mfi_queue_poll_next(&mfi_poll_functions);
    return ended > 0;
}

struct queue mfi_poll_functions = {{poll_functions, .urgency = POLL_FOR_MESSAGE},
                                   .poll = call_function};

int mfut_from_poll(mfut_task_fn *poll, void *arg, mfut_future **f)
{
    clear_output(f);
    int code = poll ? check_running(__func__) : fail_null(__func__, "the poll function");
    if (code)
        return code;
    struct poll *made = producer_create(&poll_type.producer, 0);
    if (!made)
        return fail_nomem(__func__);
    made->fn = poll;
    made->arg = arg;
    mfi_pollable_start(&made->pollable, f);
    return 0;
}
