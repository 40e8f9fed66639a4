#include "future/read.h"

bool mfut_done(const mfut_future *f)
{
    return f && future_has_ended(f);
}

const char *mfut_error_message(const mfut_future *f)
{
    if (!mfut_done(f))
        return "";
    outcome_note_seen(&f->outcome);
    return mfi_outcome_message(&f->outcome);
}

static int fail_kind(const char *call, const mfut_future *f, const char *wanted)
{
    const struct shared_value *shared = outcome_shared(&f->outcome);
    return fail(MFUT_ERR_TYPE, "%s: the future holds %s, not %s", call,
                shared && shared->kind ? shared->kind->name : "bytes", wanted);
}

int mfi_read_bytes(const char *call, const mfut_future *f, const void **data, size_t *size)
{
    int code = outcome_report(&f->outcome);
    if (code)
        return code;
    const struct shared_value *shared = outcome_shared(&f->outcome);
    if (shared && shared->kind && !shared->kind->has_bytes)
        return fail_kind(call, f, "bytes");
    if (data)
        *data = shared ? shared->data : f->outcome.bytes;
    if (size)
        *size = outcome_size(&f->outcome);
    return 0;
}

static NOINLINE int read_any_value(const mfut_future *f, const void **data, size_t *size)
{
    if (data)
        *data = NULL;
    if (size)
        *size = 0;
    int code = check_ended("mfut_value", f);
    return code ? code : mfi_read_bytes("mfut_value", f, data, size);
}

int mfut_value(const mfut_future *f, const void **data, size_t *size)
{
    if (unlikely(!f || !future_has_ended(f) || f->outcome.form != FORM_INLINE))
        return read_any_value(f, data, size);
    if (data)
        *data = f->outcome.bytes;
    if (size)
        *size = f->outcome.size;
    return 0;
}

void *mfi_owned_of(const mfut_future *f, const struct value_kind *kind)
{
    const struct shared_value *shared = mfut_done(f) ? outcome_shared(&f->outcome) : NULL;
    return shared && shared->kind == kind ? shared->owned : NULL;
}

int mfut_object(const mfut_future *f, void **object)
{
    if (!object)
        return fail_null(__func__, "the place for the object");
    *object = NULL;
    int code = check_ended("mfut_object", f);
    if (!code)
        code = outcome_report(&f->outcome);
    if (code)
        return code;
    const struct shared_value *shared = outcome_shared(&f->outcome);
    if (!shared || shared->kind != &mfi_object_kind)
        return fail_kind(__func__, f, mfi_object_kind.name);
    *object = shared->owned;
    return 0;
}
