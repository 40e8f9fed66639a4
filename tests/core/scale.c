/* Very wide and very deep graphs. The deep ones are handled on a thread with a small stack, which
 * needs MPI_THREAD_MULTIPLE to run callbacks. Work that is not linear would not finish. */
#include "common.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

const struct plan plan = {.name = "scale", .ranks = "1", .levels = "multiple"};

enum {
    MANY = SANITIZED ? 50000 : 1000000,
    CHAIN_LENGTH = SANITIZED ? 100000 : 10000000,
    SMALL_STACK = 256 * 1024
};

static mfut_future *promises[MANY];

static long resident_bytes(void)
{
    char line[200] = "", *rest;
    FILE *file = fopen("/proc/self/statm", "r");
    ck_assert(file && fgets(line, sizeof line, file));
    fclose(file);
    ck_assert_int_gt(strtol(line, &rest, 10), 0);
    return strtol(rest, NULL, 10) * sysconf(_SC_PAGESIZE);
}

/* A sanitizer holds freed memory back and adds its own, so the figure would say nothing. */
static void assert_growth_at_most(long before, long allowed)
{
    if (!SANITIZED)
        ck_assert_int_le(resident_bytes() - before, allowed);
}

static void create_promises(int from, int to)
{
    int errors = 0;
    for (int i = from; i < to; i++)
        errors += mfut_create(&promises[i]) != 0;
    ck_assert_int_eq(errors, 0);
}

/* This and the next come first: later tests could reuse what earlier ones have freed. */
START_TEST(a_long_lived_future_does_not_grow_with_the_races_that_it_loses)
{
    mfut_future *shutdown = new_promise();
    long before = resident_bytes();
    int errors = 0;
    for (int i = 0; i < MANY; i++) {
        mfut_future *f, *any, *shield;
        errors += mfut_create(&f) != 0;
        errors += mfut_collect_any(FUTURES(shutdown, f), &any) != 0;
        errors += mfut_shield(shutdown, &shield) != 0;
        errors += set_int(f, i) != 0 || mfut_cancel(shield) != 0;
        errors += mfut_wait_any(FUTURES(shutdown, any), NULL) != 0;
        RELEASE(f, any, shield);
    }
    ck_assert_int_eq(errors, 0);
    ck_assert_uint_eq(live_futures(), 1);
    assert_growth_at_most(before, 4L * MANY);
    mfut_release(shutdown);
}
END_TEST

START_TEST(a_million_pending_futures_fit_under_one_collection_in_linear_memory)
{
    enum { BYTES_EACH = 256 };
    long before = resident_bytes();
    create_promises(0, MANY / 4);
    assert_growth_at_most(before, (long)BYTES_EACH * MANY / 4);
    create_promises(MANY / 4, MANY);
    mfut_future *all = all_of(promises, MANY);
    assert_growth_at_most(before, (long)BYTES_EACH * MANY);

    int errors = 0;
    for (int i = MANY - 1; i >= 0; i--)
        errors += mfut_done(all) || set_int(promises[i], i) != 0;
    release_all(promises, MANY);
    mfut_future *const *inputs;
    size_t count;
    assert_ok(mfut_wait(all));
    assert_ok(mfut_inputs(all, &inputs, &count));
    ck_assert_uint_eq(count, MANY);
    for (int i = 0; i < MANY; i++)
        errors += !holds(inputs[i], &i, sizeof i);
    ck_assert_int_eq(errors, 0);
    mfut_release(all);
}
END_TEST

static int set_every_promise(mfut_future *result, void *unused)
{
    int code = 0;
    (void)result;
    (void)unused;
    for (int i = 0; i < MANY && code == 0; i++)
        code = set_int(promises[i], i);
    return code;
}

START_TEST(a_million_futures_can_be_waited_for_and_raced)
{
    create_promises(0, MANY);
    mfut_future *any = any_of(promises, MANY);
    assert_ok(mfut_from_poll(set_every_promise, NULL, NULL));
    assert_ok(mfut_wait_all(promises, MANY));
    assert_winner(any, 0);
    release_all(promises, MANY);
    mfut_release(any);
}
END_TEST

START_TEST(one_future_can_have_a_million_children)
{
    struct witness seen = {0};
    mfut_future *parent = new_promise();
    int errors = 0;
    for (int i = 0; i < MANY; i++)
        errors += mfut_then(parent, add_one, &seen, NULL) != 0;
    assert_ok(set_int(parent, 1));
    ck_assert_int_eq(errors, 0);
    ck_assert_int_eq(seen.calls, MANY);
    mfut_release(parent);
}
END_TEST

/* Each of these puts one more level on top, and keeps only the handle of that. */
static int add_function(mfut_future **top)
{
    return mfut_chain(top, add_one, NULL);
}

static int add_link(mfut_future **top)
{
    mfut_future *next;
    int code = mfut_create(&next);
    if (code == 0)
        code = mfut_forward(next, top);
    *top = next;
    return code;
}

static int add_all(mfut_future **top)
{
    mfut_future *below = *top;
    int code = mfut_collect_all(&below, 1, top);
    mfut_release(below);
    return code;
}

static int add_any(mfut_future **top)
{
    mfut_future *below = *top;
    int code = mfut_collect_any(&below, 1, top);
    mfut_release(below);
    return code;
}

static const struct shape {
    int (*add_level)(mfut_future **top);
    int depth;
} shapes[] = {
    {add_all, MANY / 4}, {add_any, MANY / 4}, {add_link, MANY}, {add_function, CHAIN_LENGTH}};

enum ending { SET, CANCEL, RELEASE_UNSET, ENDINGS };

struct tower {
    const struct shape *shape;
    enum ending ending;
    struct witness top;
    bool has_value;
};

static int build_and_end(void *arg)
{
    struct tower *tower = arg;
    mfut_future *bottom;
    int code = mfut_create(&bottom);
    mfut_future *top = mfut_retain(bottom);
    for (int i = 0; i < tower->shape->depth && code == 0; i++)
        code = tower->shape->add_level(&top);
    if (code == 0)
        code = mfut_on_cancel(bottom, accept_cancel, NULL);
    if (code == 0)
        code = mfut_add_done_callback(top, witness_callback, &tower->top);
    if (code == 0 && tower->ending != RELEASE_UNSET)
        code = tower->ending == SET ? set_int(bottom, 0) : mfut_cancel(top);
    int sum = tower->shape->add_level == add_function ? tower->shape->depth : 0;
    tower->has_value = holds(top, &sum, sizeof sum);
    RELEASE(top, bottom);
    return code;
}

static int on_small_stack(int (*fn)(void *), void *arg)
{
    struct thread thread;
    start_thread_with_stack(&thread, SMALL_STACK, fn, arg);
    return join_thread(&thread);
}

START_TEST(a_deep_graph_is_built_run_cancelled_and_released_on_a_small_stack)
{
    static const int codes[ENDINGS] = {0, MFUT_ERR_CANCELLED, MFUT_ERR_ABANDONED};
    const struct shape *shape = &shapes[_i / ENDINGS];
    struct tower tower = {.shape = shape, .ending = (enum ending)(_i % ENDINGS)};
    long before = resident_bytes();
    assert_ok(on_small_stack(build_and_end, &tower));
    ck_assert_int_eq(tower.top.calls, 1);
    ck_assert_int_eq(tower.top.code, shape->add_level == add_any ? 0 : codes[tower.ending]);
    ck_assert(tower.has_value == (tower.ending == SET && (shape->add_level == add_function ||
                                                          shape->add_level == add_link)));
    ck_assert_uint_eq(live_futures(), 0);
    assert_growth_at_most(before, (shape->add_level == add_function ? 160L : 512L) * shape->depth);
}
END_TEST

/* An asynchronous loop: each round links its result to the next, whose parent has ended too. */
static int next_round(mfut_future *parent, mfut_future *result, void *rounds_left)
{
    mfut_future *next;
    if (--*(int *)rounds_left == 0)
        return set_int(result, 7);
    int code = mfut_then(parent, next_round, rounds_left, &next);
    return code ? code : mfut_forward(result, &next);
}

static int start_loop(void *f)
{
    int rounds_left = MANY;
    return mfut_chain(f, next_round, &rounds_left);
}

START_TEST(a_loop_of_functions_that_link_their_successors_runs_on_a_small_stack)
{
    mfut_future *f = ended_with(0);
    assert_ok(on_small_stack(start_loop, (void *)&f));
    assert_int(f, 7);
    ck_assert_uint_eq(live_futures(), 1);
    mfut_release(f);
}
END_TEST

static void release_object(void *f)
{
    mfut_release(f);
}

START_TEST(futures_that_own_each_other_as_objects_are_freed_on_a_small_stack)
{
    int errors = 0;
    create_promises(0, MANY);
    for (int i = 1; i < MANY; i++)
        errors += mfut_set_object(promises[i], promises[i - 1], release_object) != 0;
    ck_assert_int_eq(errors, 0);
    assert_ok(on_small_stack(release_future, promises[MANY - 1]));
    ck_assert_uint_eq(live_futures(), 0);
}
END_TEST

static int take_step(mfut_future *parent, mfut_future *result, void *steps_left)
{
    (void)parent;
    if (--*(long *)steps_left <= 0)
        return 0;
    mfut_future *next;
    int code = mfut_after(0, &next);
    code = code ? code : mfut_chain(&next, take_step, steps_left);
    return code ? code : mfut_forward(result, &next);
}

static void run_loop(long steps)
{
    mfut_future *loop = ended_with(0);
    assert_ok(mfut_chain(&loop, take_step, &steps));
    assert_ok(mfut_wait(loop));
    ck_assert_int_eq(steps, 0);
    mfut_release(loop);
}

/* This comes first, before any other test has left memory to be used again. */
START_TEST(a_loop_that_links_each_step_to_the_next_runs_in_constant_memory)
{
    struct rusage before, after;
    run_loop(100000);
    getrusage(RUSAGE_SELF, &before);
    run_loop(CHAIN_LENGTH);
    getrusage(RUSAGE_SELF, &after);
    if (!SANITIZED)
        ck_assert_int_le(after.ru_maxrss - before.ru_maxrss, 1024);
}
END_TEST

/* Every slot that stays in use, or in a thread's cache, could keep the pages around it. */
START_TEST(memory_of_a_burst_goes_back_to_the_system_in_whatever_order_it_is_released)
{
    const bool shuffles = _i;
    const size_t count = shuffles ? MANY : CHAIN_LENGTH;
    uint64_t random = test_seed();
    long before = resident_bytes();
    const size_t size = count * sizeof(mfut_future *); /* which malloc might keep */
    mfut_future **futures =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int errors = 0;
    ck_assert(futures != MAP_FAILED);
    for (size_t i = 0; i < count; i++)
        errors += (i % 2 ? mfut_create(&futures[i]) : mfut_after(0, &futures[i])) != 0;
    ck_assert_int_eq(errors, 0);
    assert_ok(mfut_wait(futures[count - 2]));
    for (size_t left = count; left > 0; left--) {
        size_t chosen = shuffles ? next_random(&random) % left : left - 1;
        mfut_release(futures[chosen]);
        futures[chosen] = futures[left - 1];
    }
    munmap(futures, size);
    assert_growth_at_most(before, 16 << 20);
}
END_TEST

static int release_promises_left(void *unused)
{
    (void)unused;
    for (int i = 0; i < MANY; i++)
        mfut_release(promises[i]);
    return 0;
}

START_TEST(memory_of_a_burst_goes_back_when_its_maker_releases_only_a_scattered_few)
{
    memset(promises, 0, sizeof promises);
    long before = resident_bytes();
    create_promises(0, MANY);
    for (int i = 0; i < MANY; i += 100) {
        mfut_release(promises[i]);
        promises[i] = NULL;
    }
    assert_ok(on_other_thread(release_promises_left, NULL));
    assert_growth_at_most(before, 16 << 20);
}
END_TEST

static long page_faults_of_burst(int count)
{
    struct rusage before, after;
    getrusage(RUSAGE_THREAD, &before);
    create_promises(0, count);
    for (int i = 0; i < count; i++)
        mfut_release(promises[i]);
    getrusage(RUSAGE_THREAD, &after);
    return after.ru_minflt - before.ru_minflt;
}

START_TEST(a_burst_that_recurs_keeps_its_pages_until_one_is_too_large)
{
    const int count = MANY / 7;
    page_faults_of_burst(MANY);
    long before = resident_bytes();
    long first = page_faults_of_burst(count);
    assert_growth_at_most(before, 3 << 20);
    page_faults_of_burst(count);
    ck_assert_int_lt(page_faults_of_burst(count), first / 10);
    page_faults_of_burst(MANY);
    assert_growth_at_most(before, 3 << 20);
}
END_TEST

START_TEST(memory_of_a_burst_goes_back_when_it_drains_in_waves)
{
    const int wave = MANY / (5 + _i);
    page_faults_of_burst(MANY);
    long before = resident_bytes();
    create_promises(0, MANY);
    for (int left = MANY; left > 0;) {
        for (int i = 0; i < wave && left > 0; i++)
            mfut_release(promises[--left]);
        int added = left ? wave / 4 : 0;
        create_promises(left, left + added);
        left += added;
    }
    assert_growth_at_most(before, 10 << 20);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_loop_that_links_each_step_to_the_next_runs_in_constant_memory);
    tcase_add_loop_test(
        tests, memory_of_a_burst_goes_back_to_the_system_in_whatever_order_it_is_released, 0, 2);
    tcase_add_test(tests, memory_of_a_burst_goes_back_when_its_maker_releases_only_a_scattered_few);
    tcase_add_loop_test(tests, memory_of_a_burst_goes_back_when_it_drains_in_waves, 0, 3);
    if (!SANITIZED)
        tcase_add_test(tests, a_burst_that_recurs_keeps_its_pages_until_one_is_too_large);
    tcase_add_test(tests, a_long_lived_future_does_not_grow_with_the_races_that_it_loses);
    tcase_add_test(tests, a_million_pending_futures_fit_under_one_collection_in_linear_memory);
    tcase_add_test(tests, a_million_futures_can_be_waited_for_and_raced);
    tcase_add_test(tests, one_future_can_have_a_million_children);
    tcase_add_loop_test(tests, a_deep_graph_is_built_run_cancelled_and_released_on_a_small_stack, 0,
                        COUNT(shapes) * ENDINGS);
    tcase_add_test(tests, a_loop_of_functions_that_link_their_successors_runs_on_a_small_stack);
    tcase_add_test(tests, futures_that_own_each_other_as_objects_are_freed_on_a_small_stack);
}
