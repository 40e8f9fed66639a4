#include "runtime/settings.h"

#include "base/options.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Forgives case and surrounding spaces. */
static bool spells(const char *value, const char *word)
{
    static const char spaces[] = " \t\r\n";
    value += strspn(value, spaces);
    size_t length = strlen(word);
    return strncasecmp(value, word, length) == 0 &&
           value[length + strspn(value + length, spaces)] == '\0';
}

int mfi_read_settings(const mfut_options *options, struct settings *settings)
{
    *settings = (struct settings){0};
    mfut_options chosen;
    int code = mfi_read_options("mfut_init", options, &chosen, sizeof chosen);
    if (!code)
        code = check_flags("mfut_init", chosen.flags, MFUT_PROGRESS_THREAD, "MFUT_PROGRESS_THREAD");
    if (code)
        return code;

    const char *progress = getenv("MFUT_PROGRESS");
    if (progress && spells(progress, "thread"))
        settings->thread_asked_by = "MFUT_PROGRESS=thread";
    else if (progress && !spells(progress, "inline") && !spells(progress, ""))
        return fail(MFUT_ERR_ARG, "mfut_init: MFUT_PROGRESS is \"%s\"; set it to inline or thread",
                    progress);
    if (chosen.flags & MFUT_PROGRESS_THREAD)
        settings->thread_asked_by = "MFUT_PROGRESS_THREAD";
    return 0;
}
