/* The calling thread's last error. */
#ifndef MFUT_BASE_ERROR_H
#define MFUT_BASE_ERROR_H

#include "base/compiler.h"

#include <mfut/runtime.h>
#include <stdarg.h>

struct last_error {
    const char *text; /* NULL before the first failure */
    int code;
    unsigned serial; /* goes up with each failure */
};

extern THREAD_LOCAL struct last_error mfi_last_error;

COLD void mfi_record_error(int code, const char *format, ...) MFUT_PRINTF(2, 3);
COLD void mfi_vrecord_error(int code, const char *format, va_list arguments) MFUT_PRINTF(2, 0);

/* These record a failure and give its code, as in `return fail(MFUT_ERR_ARG, ...)`. */
#define fail(code, ...) (mfi_record_error(code, __VA_ARGS__), (code))
#define fail_null(call, argument) fail(MFUT_ERR_ARG, "%s: %s is NULL", call, argument)
#define fail_nomem(call) fail(MFUT_ERR_NOMEM, "%s: out of memory", call)
#define fail_no_failure(call, code)                                                                \
    fail(MFUT_ERR_ARG, "%s: the code is %s, which is no failure; give any other", call,            \
         (code) ? "MFUT_ERR_PENDING" : "0")

/* For a handle that is NULL. Most likely the call that should have made it failed unchecked, so the
 * message quotes that first cause. */
COLD void mfi_explain_missing_future(const char *call);
#define fail_missing_future(call) (mfi_explain_missing_future(call), MFUT_ERR_ARG)

/* For an answer that loops get all the time: `text` is a literal, and nothing is copied. */
static inline int fail_quickly(int code, const char *text)
{
    mfi_last_error = (struct last_error){text, code, mfi_last_error.serial + 1};
    return code;
}

/* The formatted text on the heap, or NULL. */
char *mfi_vformat(const char *format, va_list arguments) MFUT_PRINTF(1, 0);

#endif
