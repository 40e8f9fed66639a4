#include "future/outcome.h"

#include "base/alloc.h"
#include "future/observer.h"
#include "future/runtime.h"

#include <pthread.h>
#include <stdio.h>

const struct value_kind mfi_object_kind = {.name = "an object"};

struct shared_value *mfi_shared_create(size_t size)
{
    struct shared_value *shared = heap_alloc_array(sizeof *shared, size, 1);
    if (shared)
        *shared = (struct shared_value){.references = 1, .data = shared->payload, .size = size};
    return shared;
}

struct shared_value *mfi_shared_of_copy(const void *data, size_t size)
{
    struct shared_value *shared = mfi_shared_create(size);
    if (shared)
        memcpy(shared->payload, data, size);
    return shared;
}

struct shared_value *mfi_shared_of_owned(const struct owned_value *value)
{
    struct shared_value *shared = mfi_shared_create(0);
    if (!shared)
        return NULL;
    shared->kind = value->kind;
    shared->pending_count = value->kind && value->kind->pending_work;
    shared->owned = value->owned;
    shared->destroy = value->destroy;
    shared->size = value->size;
    if (value->data)
        shared->data = value->data;
    return shared;
}

static struct outcome outcome_of_value(struct shared_value *shared)
{
    return shared ? outcome_of_shared(0, shared)
                  : outcome_of_literal(MFUT_ERR_NOMEM, "out of memory for the future's value");
}

struct outcome mfi_outcome_of_copy(const void *data, size_t size)
{
    if (size > INLINE_CAPACITY)
        return outcome_of_value(mfi_shared_of_copy(data, size));
    struct outcome outcome;
    outcome_put_inline(&outcome, data, size);
    return outcome;
}

struct outcome mfi_outcome_of_owned(const struct owned_value *value)
{
    return outcome_of_value(mfi_shared_of_owned(value));
}

/* `message` may be NULL. */
static struct outcome outcome_of_message(int code, const char *message)
{
    struct shared_value *shared = message ? mfi_shared_of_copy(message, strlen(message) + 1) : NULL;
    bool is_intended = code == MFUT_ERR_CANCELLED ||
                       (code == MFUT_ERR_ABANDONED && current_phase() == PHASE_CLOSING);
    if (!is_intended)
        mfi_observer->failed(shared, code);
    return shared ? outcome_of_shared(code, shared) : outcome_of_literal(code, mfut_strerror(code));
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

void mfi_inherit_error_object(struct shared_value *heir, const struct outcome *failure)
{
    heir->error_object = outcome_shared(failure) ? failure->shared->error_object : NULL;
    if (heir->error_object)
        counter_add(&heir->error_object->references, 1);
}

struct outcome mfi_outcome_pass_failure(const struct outcome *failure)
{
    struct shared_value *shared = outcome_shared(failure);
    if (!shared)
        return outcome_of_literal(failure->code, mfi_outcome_message(failure));
    if (shared->kind)
        return mfi_outcome_renew_failure(failure);
    counter_add(&shared->references, 1);
    return outcome_of_shared(failure->code, shared);
}

struct outcome mfi_outcome_renew_failure(const struct outcome *failure)
{
    outcome_note_seen(failure);
    if (!outcome_shared(failure))
        return outcome_of_literal(failure->code, mfi_outcome_message(failure));
    struct outcome renewed = outcome_of_message(failure->code, mfi_outcome_message(failure));
    if (outcome_shared(&renewed))
        mfi_inherit_error_object(renewed.shared, failure);
    return renewed;
}

struct outcome mfi_outcome_of_quiet_failure(const struct outcome *failure)
{
    const char *message = mfi_outcome_message(failure);
    struct shared_value *shared = mfi_shared_of_copy(message, strlen(message) + 1);
    if (!shared)
        return *failure;
    shared->failure = failure->code;
    store_relaxed(&shared->seen, true);
    return outcome_of_shared(failure->code, shared);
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
    if (outcome_shared(outcome))
        return outcome->shared->data;
    return outcome->form == FORM_LITERAL ? outcome->literal : mfut_strerror(outcome->code);
}
