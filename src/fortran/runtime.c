/* The calls of runtime.inc. */
#include "fortran/arguments.h"
#include "fortran/ierror.h"
#include "fortran/prototypes.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

void mfut_f_init(int *ierror)
{
    finish(mfut_init(NULL), ierror);
}

void mfut_f_init_with(const mfut_options *options, int *ierror)
{
    finish(mfut_init(options), ierror);
}

void mfut_f_finalize(int *ierror)
{
    finish(mfut_finalize(), ierror);
}

void mfut_f_progress(int *ierror)
{
    finish(mfut_progress(), ierror);
}

void mfut_f_get_stats(mfut_stats *stats, int *ierror)
{
    finish(mfut_get_stats(stats), ierror);
}

void mfut_f_dump(int *ierror)
{
    finish(mfut_dump(stderr), ierror);
}

/* As in C, the code still counts if there is no memory for the message. */
int mfut_f_fail(int code, const CFI_cdesc_t *message)
{
    char *text = NULL;
    (void)mfi_fortran_string("mfut_fail", message, &text);
    int outcome = mfut_fail(code, "%s", text ? text : mfut_strerror(code));
    free(text);
    return outcome;
}

int mfut_f_version(void)
{
    return mfut_version();
}

int mfut_f_driven_by(void)
{
    return (int)mfut_driven_by();
}

static int text_length(const char *text)
{
    return (int)strnlen(text, INT_MAX);
}

static void copy_text(const char *text, const CFI_cdesc_t *string)
{
    if (string->elem_len == 0)
        return;
    memset(string->base_addr, ' ', string->elem_len);
    memcpy(string->base_addr, text, strnlen(text, string->elem_len));
}

int mfut_f_strerror_length(int code)
{
    return text_length(mfut_strerror(code));
}

void mfut_f_copy_strerror(int code, const CFI_cdesc_t *text)
{
    copy_text(mfut_strerror(code), text);
}

int mfut_f_last_error_length(void)
{
    return text_length(mfut_last_error());
}

void mfut_f_copy_last_error(const CFI_cdesc_t *text)
{
    copy_text(mfut_last_error(), text);
}

int mfut_f_error_message_length(mfut_future *const *f)
{
    return text_length(mfut_error_message(*f));
}

void mfut_f_copy_error_message(mfut_future *const *f, const CFI_cdesc_t *text)
{
    copy_text(mfut_error_message(*f), text);
}
