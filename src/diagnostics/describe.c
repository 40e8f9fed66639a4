#include "diagnostics/describe.h"

#include "base/notice.h"
#include "diagnostics/debug_info.h"

/* Under the lock. */
static const char *kind_without_producer(const mfut_future *f)
{
    if (has_flag(f, FLAG_PROMISE))
        return "promise";
    if (has_flag(f, FLAG_SHIELD))
        return "shield";
    return "then function";
}

void mfi_describe(mfut_future *f, struct description *description)
{
    spin_lock(&f->lock);
    const struct producer *producer = f->producer;
    const char *kind = kind_without_producer(f);
    spin_unlock(&f->lock);
    description->kind = producer && producer->type->kind ? producer->type->kind : kind;
    description->category = "future";
    description->hint = NULL;
    description->wait = (struct peer_wait){.kind = WAIT_NONE};
    description->next_wait = NULL;
    description->detail[0] = '\0';
    if (producer && producer->type->describe)
        producer->type->describe(producer, description);
}

static void word_failure(mfut_future *f, char text[FAILURE_WORDS])
{
    struct description description;
    char name[NAME_SHOWN] = "";
    char raw[2 * FAILURE_WORDS];
    mfi_describe(f, &description);
    bool named = mfi_copy_name(f, name, sizeof name);
    (void)snprintf(raw, sizeof raw, "%s%s%s%.48s%s: failed with code %d: %.256s", named ? "\"" : "",
                   name, named ? "\", " : "", description.kind, description.detail, f->outcome.code,
                   mfi_outcome_message(&f->outcome));
    mfi_copy_printable(text, FAILURE_WORDS, raw);
}

bool mfi_next_failed_input(mfut_future *f, size_t *index, char text[FAILURE_WORDS])
{
    spin_lock(&f->lock);
    struct producer *producer = future_has_ended(f) ? NULL : f->producer;
    spin_unlock(&f->lock);
    size_t count = 0;
    mfut_future *const *inputs =
        producer && producer->type->inputs ? producer->type->inputs(producer, &count) : NULL;
    while (*index < count) {
        mfut_future *input = inputs[(*index)++];
        if (!future_has_ended(input) || input->outcome.code == 0)
            continue;
        if (text)
            word_failure(input, text);
        return true;
    }
    return false;
}
