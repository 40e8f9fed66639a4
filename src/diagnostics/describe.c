#include "diagnostics/describe.h"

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
    description->detail[0] = '\0';
    if (producer && producer->type->describe)
        producer->type->describe(producer, description);
}
