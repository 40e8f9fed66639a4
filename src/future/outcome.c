#include "future/outcome.h"

#include "base/memory.h"
#include "future/policy.h"
#include "future/unseen.h"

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
        *box = (struct box){.references = 1,
                            .data = box->payload,
                            .size = size,
                            .disposal = {.run = destroy_contents, .is_callback = true}};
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
    if (box->destroy || (box->failure && !load_relaxed(&box->seen)))
        mfi_job_run(&box->disposal);
    else
        free_box(box);
}

/* `message` may be NULL. */
static struct outcome outcome_of_message(int code, const char *message)
{
    struct box *box = message ? mfi_box_of_copy(message, strlen(message) + 1) : NULL;
    if (!box)
        return outcome_of_literal(code, mfut_strerror(code));
    bool is_intended = code == MFUT_ERR_CANCELLED ||
                       (code == MFUT_ERR_ABANDONED && current_phase() == PHASE_CLOSING);
    box->failure = is_intended ? 0 : code;
    return outcome_of_box(code, box);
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
