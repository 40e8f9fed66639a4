/* Each story runs once for every allocation that it makes on this thread, with that allocation
 * failing, and once with all from there on failing. */
#include "../core/common.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const struct plan plan = {
    .name = "diagnostics without memory", .ranks = "1", .levels = "multiple", .own_init = true};

static _Thread_local struct fault {
    long countdown; /* allocations until one fails; negative: none will */
    bool lasting, struck;
} fault = {.countdown = -1};

bool mfi_allocation_fails(void);

bool mfi_allocation_fails(void)
{
    if (fault.countdown != 0) {
        fault.countdown -= fault.countdown > 0;
        return false;
    }
    fault.struck = true;
    fault.countdown = fault.lasting ? 0 : -1;
    return true;
}

static struct fault next_fault;

static void arm(void)
{
    fault = next_fault;
}

/* Whether an allocation has failed since `arm`. */
static bool disarm(void)
{
    fault.countdown = -1;
    return fault.struck;
}

static void fail_each_allocation(void (*story)(void), long at_least)
{
    for (int lasting = 0; lasting < 2; lasting++) {
        next_fault = (struct fault){.countdown = 0, .lasting = lasting};
        for (story(); fault.struck; story())
            next_fault.countdown++;
        ck_assert_int_ge(next_fault.countdown, at_least);
    }
}

static char text[1 << 16];

static int dump_to_text(void)
{
    memset(text, 0, sizeof text);
    FILE *file = fmemopen(text, sizeof text - 1, "w");
    int code = mfut_dump(file);
    fclose(file);
    return code;
}

/* The names before the last fill the first table of names, which then has to grow. */
static void naming(void)
{
    mfut_future *f[257];
    assert_ok(mfut_init(NULL));
    for (size_t i = 0; i < COUNT(f); i++)
        if (mfut_create(&f[i]) || (i > 0 && mfut_set_name(f[i], i == 1 ? "old" : "other")))
            ck_abort_msg("%s", mfut_last_error());
    arm();
    int added = mfut_set_name(f[0], "first");
    int replaced = mfut_set_name(f[1], "new");
    int removed = mfut_set_name(f[2], "");
    ck_assert_int_eq(disarm(), added == MFUT_ERR_NOMEM || replaced == MFUT_ERR_NOMEM);
    assert_ok(removed);
    release_all(f + 2, COUNT(f) - 2);
    assert_ok(dump_to_text());
    assert_contains(text, added ? "  promise: unset" : "\"first\"");
    assert_contains(text, replaced ? "\"old\"" : "\"new\"");
    release_all(f, 2);
    assert_ok(mfut_finalize());
}

START_TEST(a_name_that_finds_no_memory_leaves_the_old_one)
{
    fail_each_allocation(naming, 3);
}
END_TEST

static void dumping(void)
{
    mfut_future *f[200];
    assert_ok(mfut_init(NULL));
    for (size_t i = 0; i < COUNT(f); i++)
        f[i] = new_promise();
    mfut_future *all = all_of(f, COUNT(f));
    for (int root = 0; root < 60; root++) /* so that listing the roots needs more room too */
        assert_ok(mfut_then(all, add_one, NULL, NULL));
    arm();
    int code = dump_to_text();
    if (disarm()) {
        assert_code(code, MFUT_ERR_NOMEM);
        assert_contains(mfut_last_error(), "memory");
        ck_assert_str_eq(text, "");
    } else {
        assert_ok(code);
        assert_contains(text, "261 pending futures");
    }
    for (size_t i = 0; i < COUNT(f); i++)
        mfut_set_error(f[i], MFUT_ERR_CANCELLED, NULL);
    release_all(f, COUNT(f));
    mfut_release(all);
    assert_ok(mfut_finalize());
}

START_TEST(a_dump_is_written_whole_or_not_at_all)
{
    fail_each_allocation(dumping, 8);
}
END_TEST

static char folder[] = P_tmpdir "/mfut-faults-XXXXXX";
static char path[sizeof folder + 16];

static void assert_trace_is_closed(void)
{
    FILE *file = fopen(path, "r");
    ck_assert_ptr_nonnull(file);
    size_t size = fread(text, 1, sizeof text - 1, file);
    text[size] = '\0';
    fclose(file);
    ck_assert(size > 4 && strcmp(text + size - 4, "\n]}\n") == 0);
    assert_ok(remove(path));
}

static void starting(void)
{
    arm();
    int code = mfut_init(NULL);
    assert_code(code, disarm() ? MFUT_ERR_NOMEM : 0);
    if (code) {
        assert_code(mfut_finalize(), MFUT_ERR_STATE);
        assert_ok(mfut_init(NULL));
    }
    mfut_release(ended_with(1));
    assert_ok(mfut_finalize());
    assert_trace_is_closed();
    assert_contains(text, "\"cat\":\"ending\"");
}

/* A trace needs memory only when the table of names and traced futures grows. */
static void tracing(void)
{
    mfut_future *f[257];
    assert_ok(mfut_init(NULL));
    for (size_t i = 1; i < COUNT(f); i++)
        f[i] = new_promise();
    arm();
    int code = mfut_create(&f[0]);
    disarm();
    assert_code(code, next_fault.countdown == 0 ? MFUT_ERR_NOMEM : 0);
    struct witness witness = {0};
    if (!code) {
        assert_ok(mfut_add_done_callback(f[0], witness_callback, &witness));
        assert_ok(set_int(f[0], 1));
        ck_assert_int_eq(witness.calls, 1);
    }
    release_all(f, COUNT(f));
    assert_ok(mfut_finalize());
    assert_ok(remove(path));
}

START_TEST(a_trace_and_a_watchdog_start_together_or_not_at_all_and_fail_no_future)
{
    char prefix[sizeof folder + 8];
    ck_assert_ptr_nonnull(mkdtemp(folder));
    snprintf(prefix, sizeof prefix, "%s/trace", folder);
    snprintf(path, sizeof path, "%s.0.json", prefix);
    setenv("MFUT_TRACE", prefix, 1);
    setenv("MFUT_WATCHDOG", "3600", 1);
    fail_each_allocation(starting, 2);
    fail_each_allocation(tracing, 2);
    unsetenv("MFUT_TRACE");
    unsetenv("MFUT_WATCHDOG");
    assert_ok(rmdir(folder));
}
END_TEST

static void count_report(const mfut_unseen_failure *failure, void *count)
{
    *(int *)count += failure->code == MFUT_ERR_ABANDONED;
}

static void abandoning(void)
{
    int reports = 0;
    mfut_set_unseen_handler(count_report, &reports);
    assert_ok(mfut_init(NULL));
    mfut_future *promise = new_promise(), *link = link_to(promise);
    arm();
    mfut_release(promise);
    bool struck = disarm();
    ck_assert(mfut_done(link));
    mfut_release(link);
    assert_ok(mfut_finalize());
    mfut_set_unseen_handler(NULL, NULL);
    ck_assert_int_eq(reports, !struck);
}

START_TEST(a_failure_whose_message_finds_no_memory_still_ends_its_future)
{
    fail_each_allocation(abandoning, 1);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_name_that_finds_no_memory_leaves_the_old_one);
    tcase_add_test(tests, a_dump_is_written_whole_or_not_at_all);
    tcase_add_test(tests, a_trace_and_a_watchdog_start_together_or_not_at_all_and_fail_no_future);
    tcase_add_test(tests, a_failure_whose_message_finds_no_memory_still_ends_its_future);
}
