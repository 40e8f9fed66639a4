/* The environment variables that mfut_init reads. */
#include "reports.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_named(const char *thread, const char *name)
{
    char path[PATH_MAX], own[32] = "";
    snprintf(path, sizeof path, "/proc/self/task/%s/comm", thread);
    FILE *file = fopen(path, "r");
    if (!file)
        return false;
    bool same = fgets(own, sizeof own, file) && strncmp(own, name, strlen(name)) == 0;
    fclose(file);
    return same;
}

static bool has_thread(const char *name)
{
    DIR *threads = opendir("/proc/self/task");
    bool found = false;
    ck_assert_ptr_nonnull(threads);
    for (struct dirent *entry; (entry = readdir(threads));)
        found |= is_named(entry->d_name, name);
    closedir(threads);
    return found;
}

/* The kernel may still list a thread that has been joined. One that runs on times the suite out. */
static void await_end_of_threads(void)
{
    while (has_thread("mfut watchdog") || has_thread("mfut progress"))
        nap(0.001);
}

static bool is_open(const char *path)
{
    struct stat wanted, found;
    for (int descriptor = 0; descriptor < 1024 && stat(path, &wanted) == 0; descriptor++)
        if (fstat(descriptor, &found) == 0 && found.st_dev == wanted.st_dev &&
            found.st_ino == wanted.st_ino)
            return true;
    return false;
}

/* Stops the library, and starts it with a variable that is then put back. */
static int init_with(const char *variable, const char *value)
{
    char before[64] = "";
    (void)mfut_finalize();
    await_end_of_threads();
    if (getenv(variable))
        snprintf(before, sizeof before, "%s", getenv(variable));
    setenv(variable, value, 1);
    int code = mfut_init(NULL);
    assert_ok(before[0] ? setenv(variable, before, 1) : unsetenv(variable));
    return code;
}

static char prefix[96], trace_path[128];

static void name_trace(void)
{
    snprintf(prefix, sizeof prefix, "%s/My Trace", folder);
    snprintf(trace_path, sizeof trace_path, "%s.%d.json", prefix, world_rank);
}

static void assert_nothing_started(void)
{
    mfut_future *f;
    assert_code(mfut_create(&f), MFUT_ERR_STATE);
    assert_code(mfut_finalize(), MFUT_ERR_STATE);
    ck_assert(!is_open(trace_path));
    await_end_of_threads();
}

START_TEST(the_watchdog_takes_a_time_or_off)
{
    static const char *const on[] = {"60",  " 0.5\t", "1E3\n",    "+2",  " Inf ",
                                     "10s", "500ms",  " 2 Min\r", "1.5H"};
    static const char *const off[] = {"", "  ", "0", " 0.0 ", "off", " OFF\r\n", "0s", "0 ms"};
    for (size_t i = 0; i < COUNT(on); i++) {
        assert_ok(init_with("MFUT_WATCHDOG", on[i]));
        ck_assert_msg(has_thread("mfut watchdog"), "\"%s\" starts none", on[i]);
    }
    for (size_t i = 0; i < COUNT(off); i++) {
        assert_ok(init_with("MFUT_WATCHDOG", off[i]));
        ck_assert_msg(!has_thread("mfut watchdog"), "\"%s\" starts one", off[i]);
    }
}
END_TEST

/* Without its unit, the first would be reported far too late, and the others far too soon. */
static const struct {
    const char *text;
    double seconds;
} times[] = {{"50ms", 0.05}, {"0.002m", 0.12}, {"0.00003h", 0.108}};

START_TEST(a_unit_scales_the_time)
{
    static const char heading[] = "no future has ended for ";
    assert_ok(init_with("MFUT_WATCHDOG", times[_i].text));
    mfut_future *promise = new_promise();
    const char *report;
    while (!(report = strstr(printed(), heading)) || !strstr(report, " seconds"))
        nap(0.001);
    double stalled = strtod(report + strlen(heading), NULL);
    assert_ok(set_int(promise, 1));
    mfut_release(promise);
    ck_assert_double_ge(stalled, times[_i].seconds - 0.001);
    ck_assert_double_lt(stalled, 50);
}
END_TEST

START_TEST(progress_forgives_case_and_spaces)
{
    assert_ok(init_with("MFUT_PROGRESS", " InLine\n"));
    ck_assert(driven_inline());
    if (thread_level < MPI_THREAD_MULTIPLE)
        return;
    assert_ok(init_with("MFUT_PROGRESS", "\tTHREAD "));
    ck_assert(!driven_inline());
}
END_TEST

START_TEST(a_prefix_keeps_its_case_and_inner_spaces)
{
    char padded[128];
    name_trace();
    snprintf(padded, sizeof padded, " \t%s \n", prefix);
    assert_ok(init_with("MFUT_TRACE", padded));
    ck_assert(is_open(trace_path));
    restart();
    ck_assert(!is_open(trace_path));
    assert_ok(remove(trace_path));
}
END_TEST

/* The fixture's rmdir fails if a trace has appeared. */
START_TEST(a_trace_can_be_turned_off)
{
    char before[PATH_MAX];
    ck_assert_ptr_nonnull(getcwd(before, sizeof before));
    assert_ok(chdir(folder));
    assert_ok(init_with("MFUT_TRACE", " Off "));
    assert_ok(init_with("MFUT_TRACE", "0"));
    assert_ok(init_with("MFUT_TRACE", " "));
    assert_ok(chdir(before));
}
END_TEST

START_TEST(counts_forgive_spaces_and_may_be_huge)
{
    assert_ok(init_with("MFUT_TRACE_LIMIT", " 12\n"));
    assert_ok(init_with("MFUT_TRACE_LIMIT", "4000000000"));
    assert_ok(init_with("MFUT_MAX_INFLIGHT", "\t+3 "));
    assert_ok(init_with("MFUT_MAX_INFLIGHT", " "));
}
END_TEST

static const struct {
    const char *variable, *valid, *values[8];
} bad[] = {
    {"MFUT_PROGRESS", "inline or thread", {"threads", "thread inline", "1", "off"}},
    {"MFUT_WATCHDOG",
     "a time in seconds or with the unit ms, s, m or h, such as 10, 0.5 or 2m; or to 0 or off",
     {"-1", "soon", "10d", "1 0", "nan", "ms", "1m30s"}},
    {"MFUT_WATCHDOG", "a time without a comma, such as 0.5 or 500ms", {"0,5", "1,500ms"}},
    {"MFUT_WAIT", "sleep or spin", {"yield", "1", "spin spin"}},
    {"MFUT_TRACE_LIMIT",
     "a whole number from 1",
     {"0", "-1", "1.5", "1M", "+", "99999999999999999999999"}},
    {"MFUT_MAX_INFLIGHT", "a whole number from 1", {"0", "-4", "many", "3 4"}},
};

START_TEST(a_bad_value_is_refused_with_the_valid_ones_and_starts_nothing)
{
    name_trace();
    for (const char *const *value = bad[_i].values; *value; value++) {
        char padded[64], message[256];
        snprintf(padded, sizeof padded, " %s ", *value);
        snprintf(message, sizeof message, "mfut_init: %s is \"%s\"; set it to %s", bad[_i].variable,
                 *value, bad[_i].valid);
        setenv("MFUT_WATCHDOG", "60", 1);
        setenv("MFUT_TRACE", prefix, 1);
        assert_code(init_with(bad[_i].variable, padded), MFUT_ERR_ARG);
        ck_assert_str_eq(mfut_last_error(), message);
        ck_assert_uint_eq(occurrences(printed(), message), 1);
        assert_nothing_started();
        ck_assert_int_ne(access(trace_path, F_OK), 0);
    }
    assert_ok(init_with("MFUT_TRACE", ""));
}
END_TEST

static void assert_unwritable(const char *value, const char *reason)
{
    assert_fails(init_with("MFUT_TRACE", value), MFUT_ERR_ARG, "mfut_init: MFUT_TRACE is \"");
    assert_contains(mfut_last_error(), reason);
    assert_contains(printed(), "\nmfut_init: MFUT_TRACE is \"");
    assert_contains(mfut_last_error(), "in a directory that exists and is writable");
    assert_nothing_started();
}

START_TEST(a_prefix_that_cannot_be_written_is_refused)
{
    char other[PATH_MAX + 1] = "";
    name_trace();
    setenv("MFUT_WATCHDOG", "60", 1);
    assert_unwritable(memset(other, 'x', PATH_MAX), "File name too long");
    snprintf(other, sizeof other, "%s/missing/trace", folder);
    assert_unwritable(other, "No such file or directory");
    assert_ok(mkdir(trace_path, 0700));
    assert_unwritable(prefix, "Is a directory");
    assert_ok(rmdir(trace_path));
    assert_ok(mkfifo(trace_path, 0600));
    assert_unwritable(prefix, trace_path);
    assert_ok(remove(trace_path));
    assert_ok(mfut_init(NULL));
}
END_TEST

START_TEST(a_refused_progress_thread_stops_the_trace_and_the_watchdog_again)
{
    name_trace();
    setenv("MFUT_WATCHDOG", "60", 1);
    setenv("MFUT_TRACE", prefix, 1);
    assert_fails(init_with("MFUT_PROGRESS", "Thread"), MFUT_ERR_THREAD, "MFUT_PROGRESS=thread");
    assert_contains(printed(), "\nmfut_init: MFUT_PROGRESS=thread needs MPI_THREAD_MULTIPLE");
    assert_nothing_started();
    assert_ok(remove(trace_path));
    assert_ok(init_with("MFUT_TRACE", ""));
}
END_TEST

START_TEST(what_the_program_itself_asked_for_is_refused_in_silence)
{
    mfut_options options = {.struct_size = sizeof options, .flags = 1 << 20};
    assert_code(mfut_init(&options), MFUT_ERR_ARG);
    options.flags = MFUT_PROGRESS_THREAD;
    if (thread_level < MPI_THREAD_MULTIPLE)
        assert_code(mfut_init(&options), MFUT_ERR_THREAD);
    ck_assert_str_eq(printed(), "\n");
}
END_TEST

void add_settings_tests(TCase *tests)
{
    tcase_add_test(tests, the_watchdog_takes_a_time_or_off);
    tcase_add_loop_test(tests, a_unit_scales_the_time, 0, COUNT(times));
    tcase_add_test(tests, progress_forgives_case_and_spaces);
    tcase_add_test(tests, a_prefix_keeps_its_case_and_inner_spaces);
    tcase_add_test(tests, a_trace_can_be_turned_off);
    tcase_add_test(tests, counts_forgive_spaces_and_may_be_huge);
    tcase_add_loop_test(tests, a_bad_value_is_refused_with_the_valid_ones_and_starts_nothing, 0,
                        COUNT(bad));
    tcase_add_test(tests, a_prefix_that_cannot_be_written_is_refused);
    tcase_add_test(tests, what_the_program_itself_asked_for_is_refused_in_silence);
    if (thread_level < MPI_THREAD_MULTIPLE)
        tcase_add_test(tests, a_refused_progress_thread_stops_the_trace_and_the_watchdog_again);
}
