/* Nothing here depends on the program's locale. */
#include "runtime/settings.h"

#include "base/notice.h"
#include "base/options.h"

#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_TRACE_MEBIBYTES = 256 };

/* Part of a variable's value. */
struct text {
    const char *start;
    int length;
};

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static struct text trim(struct text text)
{
    while (text.length > 0 && is_space(text.start[0]))
        text = (struct text){text.start + 1, text.length - 1};
    while (text.length > 0 && is_space(text.start[text.length - 1]))
        text.length--;
    return text;
}

/* Without the spaces around it. It is empty if the variable is not set. */
static struct text value_of(const char *variable)
{
    const char *value = getenv(variable);
    return value ? trim((struct text){value, (int)strnlen(value, INT_MAX)}) : (struct text){"", 0};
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

int mfi_read_count(const char *call, const char *variable, size_t *count)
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

static int read_wait(struct settings *settings)
{
    struct text value = value_of("MFUT_WAIT");
    if (spells(value, "spin"))
        settings->waits_never_sleep = true;
    else if (value.length && !spells(value, "sleep"))
        return refuse("mfut_init", "MFUT_WAIT", "sleep or spin");
    return 0;
}

int mfi_read_switch(const char *call, const char *variable, bool *is_on)
{
    struct text value = value_of(variable);
    *is_on = value.length == 0 || !turns_off(value);
    if (!*is_on || value.length == 0 || spells(value, "on") ||
        (value.length == 1 && *value.start == '1'))
        return 0;
    return refuse(call, variable, "on or off");
}

/* Gives 0 for a unit that is not known. */
static double seconds_in(struct text unit)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"", 1}, {"ms", 1e-3}, {"s", 1}, {"sec", 1}, {"m", 60}, {"min", 60}, {"h", 3600}};
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        if (spells(unit, units[i].name))
            return units[i].seconds;
    return 0;
}

/* Leaves `seconds` alone if the variable turns its feature off. A comma is refused, since 1,500
 * means different times in different countries. */
static int read_time(const char *variable, double *seconds)
{
    struct text value = value_of(variable);
    if (turns_off(value))
        return 0;
    if (memchr(value.start, ',', (size_t)value.length))
        return refuse("mfut_init", variable, "a time without a comma, such as 0.5 or 500ms");
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return fail_nomem("mfut_init");
    char *end = NULL;
    double number = strtod_l(value.start, &end, plain);
    freelocale(plain);
    int digits = (int)(end - value.start);
    double unit = seconds_in(trim((struct text){end, value.length - digits}));
    if (digits > 0 && number >= 0 && unit > 0) {
        *seconds = number * unit;
        return 0;
    }
    return refuse("mfut_init", variable,
                  "a time in seconds or with the unit ms, s, m or h, such as 10, 0.5 or 2m; or to "
                  "0 or off");
}

bool mfi_environment_wants_watchdog(void)
{
    return !turns_off(value_of("MFUT_WATCHDOG"));
}

static int read_watchdog(struct settings *settings)
{
    struct text prefix = value_of("MFUT_WATCHDOG_FILE");
    settings->diagnostics.state = prefix.start;
    settings->diagnostics.state_length = turns_off(prefix) ? 0 : prefix.length;
    if (!turns_off(prefix) && value_of("MFUT_WATCHDOG").length == 0)
        return refuse("mfut_init", "MFUT_WATCHDOG", "a time, since MFUT_WATCHDOG_FILE is set");
    return read_time("MFUT_WATCHDOG", &settings->diagnostics.watchdog);
}

static int read_trace(struct settings *settings)
{
    size_t mebibytes = DEFAULT_TRACE_MEBIBYTES;
    int code = mfi_read_count("mfut_init", "MFUT_TRACE_LIMIT", &mebibytes);
    struct text prefix = value_of("MFUT_TRACE");
    settings->diagnostics.trace = prefix.start;
    settings->diagnostics.trace_length = turns_off(prefix) ? 0 : prefix.length;
    settings->diagnostics.trace_bytes = mebibytes > SIZE_MAX >> 20 ? SIZE_MAX : mebibytes << 20;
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
        code = read_wait(settings);
    if (!code)
        code = read_watchdog(settings);
    if (!code)
        code = read_trace(settings);
    return code ? code : mfi_read_count("mfut_init", "MFUT_MAX_INFLIGHT", &(size_t){0});
}

int mfi_blame_environment(int code)
{
    char message[1024];
    if (code) {
        mfi_copy_printable(message, sizeof message, mfut_last_error());
        notice("%s", message);
    }
    return code;
}
