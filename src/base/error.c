#include "base/error.h"

#include "base/memory.h"
#include "base/thread.h"

#include <stdio.h>

THREAD_LOCAL struct last_error mfi_last_error;
static THREAD_LOCAL char *owned_text;
static THREAD_LOCAL struct exit_hook text_hook;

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
        return "an error code of the application";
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

static void free_text(void)
{
    free(owned_text);
    owned_text = NULL;
    mfi_last_error.text = NULL;
}

void mfi_record_error(int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = mfi_vformat(format, arguments); /* which may quote the old text */
    va_end(arguments);

    free_text();
    owned_text = text;
    mfi_at_thread_exit(&text_hook, free_text);
    fail_quickly(code, text ? text : mfut_strerror(code));
}
