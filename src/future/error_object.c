/* Failures that carry an object of the application's, such as an exception. */
#include "future/read.h"
#include "future/set.h"

/* The object lies in a shared value of its own, whose bytes are its kind. */
int mfut_set_error_object(mfut_future *f, int code, const char *message, const char *kind,
                          void *object, mfut_destroy_fn *destroy)
{
    struct owned_value value = {.owned = object, .destroy = destroy};
    if (code == 0 || code == MFUT_ERR_PENDING || !kind) {
        mfi_destroy_unshared(&value);
        return kind ? fail_no_failure(__func__, code) : fail_null(__func__, "the kind");
    }
    struct outcome failure =
        mfi_outcome_format(code, "%s", message ? message : mfut_strerror(code));
    struct shared_value *carrier =
        outcome_shared(&failure) ? mfi_shared_of_copy(kind, strlen(kind) + 1) : NULL;
    if (carrier) {
        carrier->owned = object;
        carrier->destroy = destroy;
        failure.shared->error_object = carrier;
    } else {
        mfi_destroy_unshared(&value);
    }
    return mfi_set_outcome(__func__, f, failure);
}

int mfut_error_object(const mfut_future *f, const char *kind, void **object)
{
    if (!object)
        return fail_null(__func__, "the place for the object");
    *object = NULL;
    int code = kind ? check_ended("mfut_error_object", f) : fail_null(__func__, "the kind");
    if (code)
        return code;
    const struct shared_value *shared = outcome_shared(&f->outcome);
    const struct shared_value *carrier = shared ? shared->error_object : NULL;
    if (!carrier || strcmp(carrier->data, kind) != 0)
        return fail(MFUT_ERR_TYPE, "%s: the future has no error object of the kind \"%s\"",
                    __func__, kind);
    outcome_note_seen(&f->outcome);
    *object = carrier->owned;
    return 0;
}
