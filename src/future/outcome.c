#include "future/outcome.h"

#include "base/memory.h"
#include "future/policy.h"
#include "future/unseen.h"

#include <pthread.h>
#include <stdio.h>

const mfut_ext_kind mfi_object_kind = {.name = "an object"};

static void free_box(struct box *box)
{
    free(box->name);
    free(box);
}

static void destroy_contents(struct job *job)
{
    struct box *box = container_of(job, struct box, disposal);
    if (box->destroy)
        box->destroy(box->owned);
    else
        mfi_report_unseen(box);
    free_box(box);
}

struct box *mfi_box_create(size_t size)
{
    struct box *box = heap_alloc_array(sizeof *box, size, 1);
    if (box)
        *box = (struct box){
            .references = 1,
            .data = box->payload,
            .size = size,
            .disposal = {.run = destroy_contents, .is_callback = true, .frees_memory = true}};
    return box;
}

struct box *mfi_box_of_copy(const void *data, size_t size)
{
    struct box *box = mfi_box_create(size);
    if (box)
        memcpy(box->payload, data, size);
    return box;
}

struct box *mfi_box_of_value(const mfut_ext_value *value)
{
    struct box *box = mfi_box_create(0);
    if (!box)
        return NULL;
    box->kind = value->kind;
    box->fence_count = value->kind && value->kind->fence;
    box->owned = value->owned;
    box->destroy = value->destroy;
    box->size = value->size;
    if (value->data)
        box->data = value->data;
    return box;
}

void mfi_box_dispose(struct box *box)
{
    if (unlikely(box->failure))
        mfi_untrack_failure(box);
    if (box->destroy || (box->failure && !load_relaxed(&box->seen)))
        mfi_job_run(&box->disposal);
    else
        free_box(box);
}

/* `message` may be NULL. */
static struct outcome outcome_of_message(int code, const char *message)
{
    struct box *box = message ? mfi_box_of_copy(message, strlen(message) + 1) : NULL;
    bool is_intended = code == MFUT_ERR_CANCELLED ||
                       (code == MFUT_ERR_ABANDONED && current_phase() == PHASE_CLOSING);
    if (!is_intended)
        mfi_track_failure(box, code);
    return box ? outcome_of_box(code, box) : outcome_of_literal(code, mfut_strerror(code));
}

struct outcome mfi_outcome_vformat(int code, const char *format, va_list arguments)
{
    char *text = format ? mfi_vformat(format, arguments) : NULL;
    struct outcome outcome = outcome_of_message(code, format ? text : mfut_strerror(code));
    free(text);
    return outcome;
}

struct outcome mfi_outcome_format(int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct outcome outcome = mfi_outcome_vformat(code, format, arguments);
    va_end(arguments);
    return outcome;
}

struct outcome mfi_outcome_pass_failure(const struct outcome *failure)
{
    struct box *box = outcome_box(failure);
    if (!box)
        return outcome_of_literal(failure->code, mfi_outcome_message(failure));
    if (box->kind)
        return mfi_outcome_renew_failure(failure);
    counter_add(&box->references, 1);
    return outcome_of_box(failure->code, box);
}

struct outcome mfi_outcome_renew_failure(const struct outcome *failure)
{
    outcome_note_seen(failure);
    return outcome_box(failure) ? outcome_of_message(failure->code, mfi_outcome_message(failure))
                                : outcome_of_literal(failure->code, mfi_outcome_message(failure));
}

struct outcome mfi_outcome_of_quiet_failure(const struct outcome *failure)
{
    const char *message = mfi_outcome_message(failure);
    struct box *box = mfi_box_of_copy(message, strlen(message) + 1);
    if (!box)
        return *failure;
    box->failure = failure->code;
    store_relaxed(&box->seen, true);
    return outcome_of_box(failure->code, box);
}

/* Once the library has stopped, all failures have been reported. */
void mfi_failure_release_later(struct box *box)
{
    if (counter_add(&box->references, -1) != 0)
        return;
    mfi_untrack_failure(box);
    if (!box->failure || load_relaxed(&box->seen) || !mfi_backlog_add_job(&box->disposal))
        free_box(box);
}

/* A future has no room for a cause, and there may be no memory, so only the latest is kept. */
static pthread_mutex_t lost_step_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct cause {
    int code;
    char text[256];
} lost_step;

void mfi_note_why_step_was_lost(void)
{
    pthread_mutex_lock(&lost_step_mutex);
    lost_step.code = mfi_last_error.code;
    (void)snprintf(lost_step.text, sizeof lost_step.text, "%s", mfut_last_error());
    pthread_mutex_unlock(&lost_step_mutex);
}

struct outcome mfi_outcome_of_lost_step(void)
{
    pthread_mutex_lock(&lost_step_mutex);
    struct cause cause = lost_step;
    pthread_mutex_unlock(&lost_step_mutex);
    return mfi_outcome_format(cause.code, "the chain lost a step: %s", cause.text);
}

void mfi_outcome_report_failure(const struct outcome *failure)
{
    outcome_note_seen(failure);
    mfi_record_error(failure->code, "%s", mfi_outcome_message(failure));
}

const char *mfi_outcome_message(const struct outcome *outcome)
{
    if (outcome->code == 0)
        return "";
    if (outcome_box(outcome))
        return outcome->box->data;
    return outcome->form == FORM_LITERAL ? outcome->literal : mfut_strerror(outcome->code);
}
