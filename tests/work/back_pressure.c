/* Throttles under long floods: memory, stack and slots. */
#include "fixtures.h"

#include <stdlib.h>
#include <sys/resource.h>

const struct plan plan = {.name = "back_pressure", .ranks = "1", .levels = THREADED_LEVELS};

enum { MEBIBYTE = 1 << 20, LAUNCHES = 10000, LIMIT = 4 };

static mfut_pool *pool;
static mfut_throttle *throttle;

static long peak_kibibytes(void)
{
    struct rusage usage;
    ck_assert_int_eq(getrusage(RUSAGE_SELF, &usage), 0);
    return usage.ru_maxrss;
}

static int touch_pages(mfut_future *result, void *buffer)
{
    (void)result;
    for (size_t i = 0; i < MEBIBYTE; i += 4096)
        ((volatile char *)buffer)[i] = 1;
    return 0;
}

static int launch_mebibyte(mfut_future *result, void *launched)
{
    mfut_future *task;
    void *buffer = malloc(MEBIBYTE);
    if (!buffer || mfut_defer(result, free, buffer) != 0) {
        free(buffer);
        return MFUT_ERR_NOMEM;
    }
    ++*(int *)launched;
    int code = mfut_submit(pool, touch_pages, buffer, &task);
    return code ? code : mfut_forward(result, &task);
}

/* This comes first, while the peak of the process is still that of an idle one. */
START_TEST(ten_thousand_mebibytes_pass_through_sixteen)
{
    int launches = SANITIZED ? LAUNCHES / 20 : LAUNCHES, launched = 0, code = 0;
    long idle = peak_kibibytes();
    pool = new_pool(2);
    throttle = new_throttle(LIMIT, 0, 0);
    for (int i = 0; i < launches; i++)
        code |= mfut_throttle_submit(throttle, MEBIBYTE, launch_mebibyte, &launched, NULL);
    assert_ok(mfut_throttle_destroy(throttle));
    assert_ok(mfut_pool_destroy(pool));
    ck_assert(code == 0 && launched == launches);
    if (!SANITIZED)
        ck_assert_int_le(peak_kibibytes() - idle, 16L * 1024);
}
END_TEST

static struct {
    atomic_int flying, too_many;
    struct job {
        int number;
        atomic_bool launched;
        mfut_future *item;
    } jobs[LAUNCHES];
} flood;

static int fail_some(mfut_future *result, void *job)
{
    (void)result;
    return ((struct job *)job)->number % 7 == 0 ? APP_ERROR : 0;
}

static int fail_some_later(mfut_future *timer, mfut_future *result, void *job)
{
    int code = code_of(timer);
    return code ? code : fail_some(result, job);
}

static int land(mfut_future *work, mfut_future *result, void *unused)
{
    (void)result;
    (void)unused;
    flood.flying--;
    return code_of(work);
}

static int launch_slow_work(mfut_future *result, void *arg)
{
    struct job *job = arg;
    mfut_future *timer = NULL, *work = NULL, *landed = NULL;
    job->launched = true;
    if (job->number % 11 == 0)
        return OTHER_APP_ERROR;
    flood.too_many += ++flood.flying > LIMIT;
    int code = mfut_after(1e-5, &timer);
    code = code ? code : mfut_then_on(pool, timer, fail_some_later, job, &work);
    code = code ? code : mfut_then(work, land, NULL, &landed);
    RELEASE(timer, work);
    return code ? code : mfut_forward(result, &landed);
}

static bool ended_rightly(const struct job *job, int code)
{
    if (code == MFUT_ERR_CANCELLED)
        return job->number % 5 == 0;
    return job->launched && code == (job->number % 11 == 0  ? OTHER_APP_ERROR
                                     : job->number % 7 == 0 ? APP_ERROR
                                                            : 0);
}

START_TEST(failures_and_cancels_in_a_flood_lose_no_slot)
{
    int wrong = 0;
    pool = new_pool(2);
    throttle = new_throttle(LIMIT, 0, 0);
    for (int i = 0; i < LAUNCHES; i++) {
        struct job *job = &flood.jobs[i];
        job->number = i;
        wrong += mfut_throttle_submit(throttle, 1, launch_slow_work, job, &job->item) != 0;
    }
    for (int i = 0; i < LAUNCHES; i++) {
        int ahead = i + (i % 2 ? 2 : 50); /* likely to be in flight, and to be queued */
        if (ahead < LAUNCHES && ahead % 5 == 0)
            mfut_cancel(flood.jobs[ahead].item);
        wrong += !ended_rightly(&flood.jobs[i], mfut_wait(flood.jobs[i].item));
        mfut_release(flood.jobs[i].item);
    }
    ck_assert(wrong == 0 && flood.too_many == 0 && flood.flying == 0);
    assert_load(throttle, 0, 0);
    ck_assert(stats_of(throttle).bytes == 0 && stats_of(throttle).peak_inflight == LIMIT);
    assert_code(mfut_throttle_destroy(throttle), OTHER_APP_ERROR);
    assert_ok(mfut_pool_destroy(pool));
}
END_TEST

enum { QUEUED = SANITIZED ? 50000 : 1000000, SMALL_STACK = 256 * 1024 };

static int count_launch(mfut_future *result, void *launched)
{
    (void)result;
    ++*(int *)launched;
    return 0;
}

static int launch_and_submit_next(mfut_future *result, void *launched)
{
    (void)result;
    if (++*(int *)launched == QUEUED)
        return 0;
    return mfut_throttle_submit(throttle, 0, launch_and_submit_next, launched, NULL);
}

static int set_promise(void *promise)
{
    return set_int(promise, 1);
}

static int cancel_future(void *f)
{
    return mfut_cancel(f);
}

/* Under MPI_THREAD_FUNNELED the launches are left to the main thread, whose stack is not small.
 * There it is the depth that they note which tells. */
static uintptr_t lowest_frame, highest_frame;

static int count_launch_and_note_frame(mfut_future *result, void *launched)
{
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    lowest_frame = frame < lowest_frame ? frame : lowest_frame;
    highest_frame = frame > highest_frame ? frame : highest_frame;
    return count_launch(result, launched);
}

static void on_small_stack(int (*fn)(void *), void *arg)
{
    struct thread thread;
    start_thread_with_stack(&thread, SANITIZED ? 8 * SMALL_STACK : SMALL_STACK, fn, arg);
    assert_ok(join_thread(&thread));
}

/* Gives the promise that the queue waits behind. */
static mfut_future *fill_queue(int *launched)
{
    mfut_future *plug = new_promise();
    throttle = new_throttle(1, 0, 0);
    int code = mfut_throttle_submit(throttle, 0, link_task, plug, NULL);
    for (int i = 0; i < QUEUED; i++)
        code |= mfut_throttle_submit(throttle, 0, count_launch_and_note_frame, launched, NULL);
    ck_assert_int_eq(code, 0);
    assert_load(throttle, 1, QUEUED);
    return plug;
}

START_TEST(a_million_queued_launches_that_end_at_once_need_no_deep_stack)
{
    int launched = 0;
    lowest_frame = UINTPTR_MAX;
    mfut_future *plug = fill_queue(&launched);
    on_small_stack(set_promise, plug);
    assert_ok(mfut_throttle_destroy(throttle));
    ck_assert_int_eq(launched, QUEUED);
    ck_assert_uint_lt(highest_frame - lowest_frame, SMALL_STACK / 4);
    mfut_release(plug);
}
END_TEST

START_TEST(a_million_queued_launches_can_be_cancelled_on_a_small_stack)
{
    int launched = 0;
    mfut_future *plug = fill_queue(&launched), *drain = drain_of(throttle);
    on_small_stack(cancel_future, drain);
    assert_load(throttle, 1, 0);
    assert_ok(set_int(plug, 1));
    assert_ok(mfut_throttle_destroy(throttle));
    ck_assert_int_eq(launched, 0);
    RELEASE(plug, drain);
}
END_TEST

static int submit_first(void *launched)
{
    return mfut_throttle_submit(throttle, 0, launch_and_submit_next, launched, NULL);
}

START_TEST(a_million_launches_that_each_submit_the_next_need_no_deep_stack)
{
    int launched = 0;
    throttle = new_throttle(MFUT_UNLIMITED, 0, 0);
    on_small_stack(submit_first, &launched);
    assert_ok(mfut_throttle_destroy(throttle));
    ck_assert_int_eq(launched, QUEUED);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, ten_thousand_mebibytes_pass_through_sixteen);
    tcase_add_test(tests, failures_and_cancels_in_a_flood_lose_no_slot);
    tcase_add_test(tests, a_million_queued_launches_that_end_at_once_need_no_deep_stack);
    tcase_add_test(tests, a_million_queued_launches_can_be_cancelled_on_a_small_stack);
    tcase_add_test(tests, a_million_launches_that_each_submit_the_next_need_no_deep_stack);
}
