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
    const struct box *box = outcome_box(&f->outcome);
    return fail(MFUT_ERR_TYPE, "%s: the future holds %s, not %s", call,
                box && box->kind ? box->kind->name : "bytes", wanted);
}

int mfi_read_bytes(const char *call, const mfut_future *f, const void **data, size_t *size)
{
    int code = outcome_report(&f->outcome);
    if (code)
        return code;
    const struct box *box = outcome_box(&f->outcome);
    if (box && box->kind && !box->kind->has_bytes)
        return fail_kind(call, f, "bytes");
    if (data)
        *data = box ? box->data : f->outcome.bytes;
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

void *mfut_ext_owned(const mfut_future *f, const mfut_ext_kind *kind)
{
    const struct box *box = mfut_done(f) ? outcome_box(&f->outcome) : NULL;
    return box && box->kind == kind ? box->owned : NULL;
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
    const struct box *box = outcome_box(&f->outcome);
    if (!box || box->kind != &mfi_object_kind)
        return fail_kind(__func__, f, mfi_object_kind.name);
    *object = box->owned;
    return 0;
}
