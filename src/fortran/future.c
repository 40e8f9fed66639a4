/* The calls of future.inc. */
#include "base/error.h"
#include "fortran/arguments.h"
#include "fortran/ierror.h"
#include "fortran/prototypes.h"

#include <stdlib.h>

/* A c_ptr has no const. */
static void *without_const(const void *pointer)
{
    union {
        const void *given;
        void *taken;
    } both = {pointer};
    return both.taken;
}

void mfut_f_create(mfut_future **f, int *ierror)
{
    finish(mfut_create(f), ierror);
}

void mfut_f_retain(mfut_future *const *f, mfut_future **copy, int *ierror)
{
    *copy = mfut_retain(*f);
    finish(0, ierror);
}

void mfut_f_release(const CFI_cdesc_t *f, int *ierror)
{
    size_t size = 0;
    int code = mfi_fortran_measure("mfut_release", f, &size);
    mfut_future **handles = f->base_addr;
    for (size_t i = 0; i < size / sizeof(void *); i++) {
        mfut_future *released = handles[i];
        handles[i] = NULL; /* first, because a callback may use the variable again */
        mfut_release(released);
    }
    finish(code, ierror);
}

void mfut_f_set_name(mfut_future *const *f, const CFI_cdesc_t *name, int *ierror)
{
    char *text = NULL;
    int code = mfi_fortran_string("mfut_set_name", name, &text);
    if (!code)
        code = mfut_set_name(*f, text);
    free(text);
    finish(code, ierror);
}

void mfut_f_set_result(mfut_future *const *f, const CFI_cdesc_t *data, int *ierror)
{
    size_t size = 0;
    int code = mfi_fortran_measure("mfut_set_result", data, &size);
    finish(code ? code : mfut_set_result(*f, data->base_addr, size), ierror);
}

void mfut_f_set_result_owned(mfut_future *const *f, void *data, size_t size,
                             mfut_destroy_fn *destroy, int *ierror)
{
    finish(mfut_set_result_owned(*f, data, size, destroy), ierror);
}

void mfut_f_set_object(mfut_future *const *f, void *object, mfut_destroy_fn *destroy, int *ierror)
{
    finish(mfut_set_object(*f, object, destroy), ierror);
}

/* As in C, the future still fails if there is no memory for the message. */
void mfut_f_set_error(mfut_future *const *f, int code, const CFI_cdesc_t *message, int *ierror)
{
    char *text = NULL;
    (void)mfi_fortran_string("mfut_set_error", message, &text);
    int outcome = mfut_set_error(*f, code, "%s", text ? text : mfut_strerror(code));
    free(text);
    finish(outcome, ierror);
}

void mfut_f_set_from(mfut_future *const *f, mfut_future *const *source, int *ierror)
{
    finish(mfut_set_from(*f, *source), ierror);
}

bool mfut_f_done(mfut_future *const *f)
{
    return mfut_done(*f);
}

void mfut_f_wait(mfut_future *const *f, int *ierror)
{
    finish(mfut_wait(*f), ierror);
}

/* Running out of time is an answer, and no failure. */
void mfut_f_wait_for(mfut_future *const *f, double seconds, int *ierror)
{
    finish_unless(MFUT_ERR_PENDING, mfut_wait_for(*f, seconds), ierror);
}

void mfut_f_wait_all(const CFI_cdesc_t *futures, int *ierror)
{
    finish(mfut_wait_all(futures->base_addr, length_of(futures)), ierror);
}

void mfut_f_wait_any(const CFI_cdesc_t *futures, int *index, int *ierror)
{
    size_t position = SIZE_MAX;
    int code = mfut_wait_any(futures->base_addr, length_of(futures), &position);
    *index = position == SIZE_MAX ? 0 : (int)position + 1;
    finish(code, ierror);
}

void mfut_f_value(mfut_future *const *f, void **data, size_t *size, int *ierror)
{
    const void *bytes = NULL;
    int code = mfut_value(*f, &bytes, size);
    *data = without_const(bytes);
    finish(code, ierror);
}

void mfut_f_object(mfut_future *const *f, void **object, int *ierror)
{
    finish(mfut_object(*f, object), ierror);
}

void mfut_f_get(mfut_future *const *f, const CFI_cdesc_t *out, int *ierror)
{
    size_t size = 0;
    int code = mfi_fortran_measure("mfut_get", out, &size);
    finish(code ? code : mfut_get(*f, out->base_addr, size), ierror);
}

static int get_position(mfut_future *any, size_t *position)
{
    size_t count = 0;
    int code = mfut_get(any, position, sizeof *position);
    if (!code && (mfut_inputs(any, NULL, &count) || *position >= count))
        return fail(MFUT_ERR_TYPE, "mfut_get_index: the future is not from mfut_collect_any");
    return code;
}

void mfut_f_get_index(mfut_future *const *any, int *index, int *ierror)
{
    size_t position = 0;
    int code = get_position(*any, &position);
    *index = code ? 0 : (int)position + 1;
    finish(code, ierror);
}

void mfut_f_then(mfut_future *const *parent, mfut_then_fn *fn, void *const *arg,
                 mfut_future **child, int *ierror)
{
    finish(mfut_then(*parent, fn, argument_of(arg), child), ierror);
}

void mfut_f_add_done_callback(mfut_future *const *f, mfut_callback_fn *fn, void *const *arg,
                              int *ierror)
{
    finish(mfut_add_done_callback(*f, fn, argument_of(arg)), ierror);
}

void mfut_f_collect_all(const CFI_cdesc_t *futures, mfut_future **all, int *ierror)
{
    finish(mfut_collect_all(futures->base_addr, length_of(futures), all), ierror);
}

void mfut_f_collect_any(const CFI_cdesc_t *futures, mfut_future **any, int *ierror)
{
    finish(mfut_collect_any(futures->base_addr, length_of(futures), any), ierror);
}

void mfut_f_list_inputs(mfut_future *const *collected, void **list, int *count, int *ierror)
{
    mfut_future *const *inputs = NULL;
    size_t length = 0;
    int code = mfut_inputs(*collected, &inputs, &length);
    *list = without_const(inputs);
    *count = (int)length;
    finish(code, ierror);
}

void mfut_f_cancel(mfut_future *const *f, int *ierror)
{
    finish(mfut_cancel(*f), ierror);
}

bool mfut_f_cancel_requested(mfut_future *const *f)
{
    return mfut_cancel_requested(*f);
}

void mfut_f_on_cancel(mfut_future *const *promise, mfut_callback_fn *fn, void *const *arg,
                      int *ierror)
{
    finish(mfut_on_cancel(*promise, fn, argument_of(arg)), ierror);
}

void mfut_f_shield(mfut_future *const *source, mfut_future **f, int *ierror)
{
    finish(mfut_shield(*source, f), ierror);
}

void mfut_f_chain(mfut_future **f, mfut_then_fn *fn, void *const *arg, int *ierror)
{
    finish(mfut_chain(f, fn, argument_of(arg)), ierror);
}

void mfut_f_forward(mfut_future *const *f, mfut_future **source, int *ierror)
{
    finish(mfut_forward(*f, source), ierror);
}

void mfut_f_defer(mfut_future *const *f, mfut_destroy_fn *destroy, void *pointer, int *ierror)
{
    finish(mfut_defer(*f, destroy, pointer), ierror);
}
