/* Nothing here depends on the program's locale. */
#include "runtime/settings.h"

#include "base/notice.h"
#include "base/options.h"

#include <limits.h>
#include <locale.h>
#include <mfut/extension.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_TRACE_MEBIBYTES = 256 };

/* Without the spaces around it. It is empty if the variable is not set. */
static struct text value_of(const char *variable)
{
    static const char spaces[] = " \t\r\n";
    const char *value = getenv(variable);
    const char *start = value ? value + strspn(value, spaces) : "";
    size_t length = strnlen(start, INT_MAX);
    while (length > 0 && strchr(spaces, start[length - 1]))
        length--;
    return (struct text){start, (int)length};
}

/* `word` is of small letters. */
static bool spells(struct text value, const char *word)
{
    if ((size_t)value.length != strlen(word))
        return false;
    for (int i = 0; i < value.length; i++)
        if (value.start[i] != word[i] && value.start[i] != word[i] - 'a' + 'A')
            return false;
    return true;
}

static bool turns_off(struct text value)
{
    return value.length == 0 || spells(value, "off") || (value.length == 1 && *value.start == '0');
}

static int refuse(const char *call, const char *variable, const char *valid)
{
    struct text value = value_of(variable);
    return fail(MFUT_ERR_ARG, "%s: %s is \"%.*s\"; set it to %s", call, variable, value.length,
                value.start, valid);
}

int mfut_ext_read_count(const char *call, const char *variable, size_t *count)
{
    struct text value = value_of(variable);
    size_t number = 0;
    bool sound = true;
    for (int i = value.start[0] == '+'; sound && i < value.length; i++)
        sound = value.start[i] >= '0' && value.start[i] <= '9' &&
                !__builtin_mul_overflow(number, 10, &number) &&
                !__builtin_add_overflow(number, value.start[i] - '0', &number);
    if (value.length == 0)
        return 0;
    if (!sound || number == 0)
        return refuse(call, variable, "a whole number from 1");
    *count = number;
    return 0;
}

static int read_progress(struct settings *settings)
{
    struct text value = value_of("MFUT_PROGRESS");
    if (spells(value, "thread"))
        settings->environment_wants_thread = true;
    else if (value.length && !spells(value, "inline"))
        return refuse("mfut_init", "MFUT_PROGRESS", "inline or thread");
    return 0;
}

static int read_watchdog(struct settings *settings)
{
    struct text value = value_of("MFUT_WATCHDOG");
    if (turns_off(value))
        return 0;
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return fail_nomem("mfut_init");
    char *end = NULL;
    settings->watchdog = strtod_l(value.start, &end, plain);
    freelocale(plain);
    if (end == value.start + value.length && settings->watchdog >= 0)
        return 0;
    return refuse("mfut_init", "MFUT_WATCHDOG",
                  "a number of seconds, such as 60 or 0.5; or to 0 or off");
}

static int read_trace(struct settings *settings)
{
    size_t mebibytes = DEFAULT_TRACE_MEBIBYTES;
    int code = mfut_ext_read_count("mfut_init", "MFUT_TRACE_LIMIT", &mebibytes);
    struct text prefix = value_of("MFUT_TRACE");
    if (!turns_off(prefix))
        settings->trace = prefix;
    settings->trace_bytes = mebibytes > SIZE_MAX >> 20 ? SIZE_MAX : mebibytes << 20;
    return code;
}

int mfi_read_init_options(const mfut_options *options, struct settings *settings)
{
    mfut_options chosen;
    int code = mfi_read_options("mfut_init", options, &chosen, sizeof chosen);
    if (!code)
        code = check_flags("mfut_init", chosen.flags, MFUT_PROGRESS_THREAD, "MFUT_PROGRESS_THREAD");
    *settings =
        (struct settings){.program_wants_thread = !code && chosen.flags & MFUT_PROGRESS_THREAD};
    return code;
}

/* The device library reads its own limit, but a job should not run for hours to learn that. */
int mfi_read_environment(struct settings *settings)
{
    int code = read_progress(settings);
    if (!code)
        code = read_watchdog(settings);
    if (!code)
        code = read_trace(settings);
    return code ? code : mfut_ext_read_count("mfut_init", "MFUT_MAX_INFLIGHT", &(size_t){0});
}

int mfi_blame_environment(int code)
{
    char message[1024];
    if (code) {
        copy_printable(message, sizeof message, mfut_last_error());
        notice("%s", message);
    }
    return code;
}
