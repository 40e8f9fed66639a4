/* Real hangs, which end only once the watchdog has spoken. */
#include "reports.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define PATIENCE 0.04
#define HEADING "\nwatchdog: no future has ended for "
#define UNDRIVEN "\nnothing has driven progress for "

static void start_watchdog(void)
{
    restart_with("MFUT_WATCHDOG", "0.04");
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static size_t reports(void)
{
    return occurrences(printed(), HEADING);
}

/* Gives the latest report. */
static const char *await_reports(size_t count)
{
    while (reports() < count)
        nap(0.002);
    const char *report = printed();
    while (strstr(report + 1, HEADING))
        report = strstr(report + 1, HEADING);
    return report;
}

/* Drives progress until there is one more report. False if the machine kept this thread from that
 * for so long that the watchdog had reason to doubt it. */
static bool drives_steadily_into_a_report(double patience)
{
    char setting[32];
    snprintf(setting, sizeof setting, "%g", patience);
    restart_with("MFUT_WATCHDOG", setting);
    size_t before = reports();
    double last = now(), longest = 0;
    mfut_future *receive = receive_from(1 - world_rank, 77, MPI_COMM_WORLD);
    for (bool over = false; !over;) {
        mfut_progress();
        nap(0.001);
        over = reports() > before;
        double time = now();
        longest = time - last > longest ? time - last : longest;
        last = time;
    }
    const char *report = await_reports(before + 1);
    bool steady = longest < patience / 4;
    ck_assert(!steady || (!strstr(report, UNDRIVEN) && !strstr(report, "\n- ")));
    assert_contains(report, world_rank ? "\n  receive from rank 0, tag 77, on MPI_COMM_WORLD\n"
                                       : "\n  receive from rank 1, tag 77, on MPI_COMM_WORLD\n");
    assert_ok(mfut_cancel(receive));
    assert_code(mfut_wait(receive), MFUT_ERR_CANCELLED);
    mfut_release(receive);
    return steady;
}

/* On a busy machine it tries again, with a watchdog that is more patient. */
START_TEST(an_unmatched_receive_is_named_and_no_cure_while_something_drives)
{
    double patience = PATIENCE;
    while (!drives_steadily_into_a_report(patience))
        patience *= 2;
}
END_TEST

static int set_once_reported(void *promise)
{
    char text[4096] = "";
    while (!strstr(text, "forgotten")) {
        FILE *file = fopen(stderr_path, "r");
        if (!file)
            break;
        text[fread(text, 1, sizeof text - 1, file)] = '\0';
        fclose(file);
        nap(0.002);
    }
    return set_int(promise, 1);
}

START_TEST(a_forgotten_promise_is_named_while_the_program_waits)
{
    struct thread rescuer;
    start_watchdog();
    mfut_future *promise = named(new_promise(), "forgotten");
    mfut_release(ended_with(1)); /* a report from before the name is followed by another */
    mfut_future *child = then(promise, add_one, NULL);
    start_thread(&rescuer, set_once_reported, promise);
    assert_ok(mfut_wait(child));
    assert_ok(join_thread(&rescuer));
    assert_contains(printed(), HEADING);
    assert_contains(printed(), "\"forgotten\", promise: unset\n");
    RELEASE(promise, child);
}
END_TEST

/* The naps only give a wrong report the time to appear. */
START_TEST(each_stall_is_reported_once_and_never_early)
{
    start_watchdog();
    nap(1.5 * PATIENCE);
    ck_assert_str_eq(printed(), "\n");
    for (size_t stall = 1; stall <= 2; stall++) {
        double start = now();
        mfut_future *promise = new_promise();
        const char *report = await_reports(stall);
        ck_assert_double_ge(now() - start, PATIENCE);
        ck_assert_double_ge(strtod(report + strlen(HEADING), NULL), PATIENCE);
        assert_contains(report, " seconds\n1 pending future (promise: 1)\n  promise: unset\n");
        nap(1.5 * PATIENCE);
        ck_assert_uint_eq(reports(), stall);
        mfut_release(promise);
    }
}
END_TEST

START_TEST(a_future_that_ends_starts_a_new_stall_for_those_that_remain)
{
    start_watchdog();
    mfut_future *stuck = new_promise();
    await_reports(1);
    named(stuck, "stuck");
    mfut_release(ended_with(1));
    assert_contains(await_reports(2), "\"stuck\", promise: unset\n");
    mfut_release(stuck);
}
END_TEST

static int answer(mfut_future *question, mfut_future *result, void *unused)
{
    (void)question;
    (void)result;
    (void)unused;
    return MPI_Send(NULL, 0, MPI_INT, 1, 2, MPI_COMM_WORLD);
}

static void answer_from_within_a_barrier(void)
{
    MPI_Send(stderr_path, sizeof stderr_path, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
    start_watchdog();
    mfut_future *f = receive_from(1, 1, MPI_COMM_WORLD);
    assert_ok(mfut_chain(&f, answer, NULL));
    MPI_Barrier(MPI_COMM_WORLD);
    const char *text = printed();
    assert_ok(mfut_wait(f));
    mfut_release(f);
    if (!driven_inline()) {
        ck_assert_ptr_null(strstr(text, UNDRIVEN));
        return;
    }
    assert_contains(text, "receive from rank 1, tag 1, on MPI_COMM_WORLD\n");
    assert_contains(text, UNDRIVEN);
    assert_contains(text, "\n- wait with mfut_wait");
    assert_contains(text, "\n- call mfut_progress");
    assert_contains(text, "\n- have every rank call mfut_drive_collectives");
    assert_contains(text, thread_level == MPI_THREAD_MULTIPLE
                              ? "\n- set MFUT_PROGRESS=thread"
                              : "for MPI_THREAD_MULTIPLE, and set MFUT_PROGRESS=thread");
    ck_assert_int_eq(strstr(text, "\n- link mfut-pmpi") == NULL,
                     (mfut_driven_by() & MFUT_DRIVEN_BY_POINT_TO_POINT) != 0);
}

/* Only the answer or the report lets this rank into the barrier. */
static void ask_before_the_barrier(void)
{
    char path[sizeof stderr_path];
    MPI_Request request;
    MPI_Recv(path, sizeof path, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Irecv(NULL, 0, MPI_INT, 0, 2, MPI_COMM_WORLD, &request);
    MPI_Send(NULL, 0, MPI_INT, 0, 1, MPI_COMM_WORLD);
    while (driven_inline() && !strstr(printed_by(0, path), UNDRIVEN))
        nap(0.002);
    if (!driven_inline())
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* With the progress thread, which is the cure for it, there is no hang. */
START_TEST(a_rank_in_a_barrier_says_that_nothing_drives_and_names_the_cures)
{
    if (world_rank == 0)
        answer_from_within_a_barrier();
    else
        ask_before_the_barrier();
}
END_TEST

START_TEST(a_report_first_writes_out_the_trace)
{
    char prefix[96], path[128], trace[4096];
    snprintf(prefix, sizeof prefix, "%s/trace", folder);
    snprintf(path, sizeof path, "%s.%d.json", prefix, world_rank);
    restart_with("MFUT_TRACE", prefix);
    start_watchdog();
    mfut_release(named(ended_with(1), "last sign of life"));
    mfut_future *stuck = receive_from(0, 1, MPI_COMM_SELF);
    while (!strstr(printed(), "receive from"))
        nap(0.002);
    FILE *file = fopen(path, "r");
    ck_assert_ptr_nonnull(file);
    trace[fread(trace, 1, sizeof trace - 1, file)] = '\0';
    fclose(file);
    assert_contains(trace, "last sign of life");
    assert_ok(remove(path));
    mfut_release(stuck);
}
END_TEST

static int ignore_cancel_until_reported(mfut_future *result, void *unused)
{
    (void)result;
    (void)unused;
    return strstr(printed(), ", and mfut is finalizing: ") ? 0 : MFUT_ERR_PENDING;
}

START_TEST(a_stall_inside_finalize_says_so)
{
    start_watchdog();
    assert_ok(mfut_from_poll(ignore_cancel_until_reported, NULL, NULL));
    mfut_future *abandoned = new_promise(); /* its end follows any earlier report with another */
    restart();
    assert_contains(printed(), ", asked to cancel\n");
    mfut_release(abandoned);
}
END_TEST

void add_watchdog_tests(TCase *tests)
{
    tcase_add_test(tests, an_unmatched_receive_is_named_and_no_cure_while_something_drives);
    tcase_add_test(tests, a_forgotten_promise_is_named_while_the_program_waits);
    tcase_add_test(tests, a_rank_in_a_barrier_says_that_nothing_drives_and_names_the_cures);
    tcase_add_test(tests, each_stall_is_reported_once_and_never_early);
    tcase_add_test(tests, a_future_that_ends_starts_a_new_stall_for_those_that_remain);
    tcase_add_test(tests, a_stall_inside_finalize_says_so);
    tcase_add_test(tests, a_report_first_writes_out_the_trace);
}
