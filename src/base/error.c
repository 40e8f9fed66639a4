#include "base/error.h"

#include "base/alloc.h"
#include "base/thread_exit.h"

#include <stdio.h>
#include <string.h>

THREAD_LOCAL struct last_error mfi_last_error;

static THREAD_LOCAL struct text_buffer {
    char *text;
    size_t capacity;
    struct exit_hook hook;
} buffer;

const char *mfut_strerror(int code)
{
    switch (code) {
#define DESCRIBE(name, value, text)                                                                \
    case name:                                                                                     \
        return text;
        MFUT_ERROR_LIST(DESCRIBE)
#undef DESCRIBE
    case MFUT_SUCCESS:
        return "success";
    default:
        return code <= -30001 && code >= -30999 ? "an error code of a later release of mfut"
                                                : "an error code of the application";
    }
}

const char *mfut_last_error(void)
{
    return mfi_last_error.text ? mfi_last_error.text : "";
}

char *mfi_vformat(const char *format, va_list arguments)
{
    char *text = NULL;
    return mfi_allocation_fails() || vasprintf(&text, format, arguments) < 0 ? NULL : text;
}

static void free_buffer(void)
{
    free(buffer.text);
    buffer.text = NULL;
    buffer.capacity = 0;
    mfi_last_error.text = NULL;
}

/* The buffer stays where it is unless a text is very long. C leaves the order of arguments open, so
 * printf("%d %s", mfut_wait(f), mfut_last_error()) may take the pointer first. */
static const char *keep(const char *text)
{
    enum { USUAL_CAPACITY = 2048 };
    size_t size = strlen(text) + 1;
    if (size > buffer.capacity) {
        size_t wanted = size > USUAL_CAPACITY ? size : USUAL_CAPACITY;
        char *larger = heap_alloc(wanted);
        if (!larger)
            return NULL;
        free(buffer.text);
        buffer.text = larger;
        buffer.capacity = wanted;
        mfi_at_thread_exit(&buffer.hook, free_buffer);
    }
    return memcpy(buffer.text, text, size);
}

void mfi_vrecord_error(int code, const char *format, va_list arguments)
{
    char *text = mfi_vformat(format, arguments); /* which may quote the old text */
    const char *kept = text ? keep(text) : NULL;
    free(text);
    fail_quickly(code, kept ? kept : mfut_strerror(code));
}

void mfi_record_error(int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    mfi_vrecord_error(code, format, arguments);
    va_end(arguments);
}

int mfut_fail(int code, const char *format, ...)
{
    if (code == 0)
        return fail_no_failure(__func__, code);
    if (!format)
        return fail_quickly(code, mfut_strerror(code));
    va_list arguments;
    va_start(arguments, format);
    mfi_vrecord_error(code, format, arguments);
    va_end(arguments);
    return code;
}

void mfi_explain_missing_future(const char *call)
{
    static const char lead[] = "; the last call to fail said: ";
    const char *earlier = mfut_last_error();
    const char *quoted = strstr(earlier, lead);
    const char *cause = quoted ? quoted + strlen(lead) : earlier;
    mfi_record_error(MFUT_ERR_ARG, "%s: the future is NULL%s%s", call, cause[0] ? lead : "", cause);
}
