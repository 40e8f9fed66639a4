/* Each story runs once for every allocation that it makes, with that allocation failing. A call
 * that reports MFUT_ERR_NOMEM is tried again, and the story must then end as if nothing had
 * happened: that shows that the failed call changed nothing and left no callback behind. */
#include "common.h"

#include <string.h>

const struct plan plan = {
    .name = "allocation_failure", .ranks = "1", .levels = "single multiple", .own_init = true};

/* Each thread has its own, so that a pool's timing does not decide which allocation fails. */
static _Thread_local struct fault {
    long countdown; /* allocations until one fails; negative: none will */
    bool lasting;   /* all fail from then on, until a call has reported it */
    bool struck;
} fault = {.countdown = -1};

bool mfi_allocation_fails(void);

bool mfi_allocation_fails(void)
{
    if (fault.countdown != 0) {
        fault.countdown -= fault.countdown > 0;
        return false;
    }
    fault.struck = true;
    if (!fault.lasting)
        fault.countdown = -1;
    return true;
}

static int refusals;

static void note_refusal(void)
{
    refusals++;
    ck_assert_msg(fault.struck, "MFUT_ERR_NOMEM, though no allocation failed");
    assert_contains(mfut_last_error(), "memory");
    fault.countdown = -1;
}

/* The call gives `code`, at the latest on a second try. `untouched` holds after a refusal. */
#define retry_unless(call, code, untouched)                                                        \
    do {                                                                                           \
        size_t futures = live_futures(), requests = live_requests();                               \
        int first_try = (call);                                                                    \
        if (first_try == MFUT_ERR_NOMEM) {                                                         \
            note_refusal();                                                                        \
            ck_assert_msg(untouched, "after %s failed, not %s", #call, #untouched);                \
            ck_assert_msg(live_futures() == futures && live_requests() == requests,                \
                          "%s failed, and left something alive", #call);                           \
            assert_code(call, code);                                                               \
        } else {                                                                                   \
            ck_assert_msg(first_try == (code), "%s gave %d", #call, first_try);                    \
        }                                                                                          \
    } while (0)

#define retry(call) retry_unless(call, 0, true)

#define retry_into(out, call)                                                                      \
    do {                                                                                           \
        (out) = stale_pointer();                                                                   \
        retry_unless(call, 0, (out) == NULL);                                                      \
    } while (0)

static mfut_future *promise(void)
{
    mfut_future *f;
    retry_into(f, mfut_create(&f));
    return f;
}

/* With no memory for a message, the text of the code stands in. */
static void assert_message(const char *text, int code, const char *expected)
{
    ck_assert_msg(strstr(text, expected) || (fault.struck && !strcmp(text, mfut_strerror(code))),
                  "the message is \"%s\"", text);
}

static void values(void)
{
    static const char text[] = "too long to lie in the future itself, by a good margin";
    struct witness owned = {0};
    int offers = 0;
    mfut_future *large = promise(), *bytes = promise(), *object = promise();
    retry_unless(mfut_set_result(large, text, sizeof text), 0, !mfut_done(large));
    retry_unless((offers++, mfut_set_result_owned(bytes, &owned, 1, witness_destroy)), 0,
                 !mfut_done(bytes) && owned.calls == 1);
    retry_unless((offers++, mfut_set_object(object, &owned, witness_destroy)), 0,
                 !mfut_done(object));
    retry_unless((offers++, mfut_set_object(object, &owned, witness_destroy)), MFUT_ERR_ALREADY_SET,
                 mfut_done(object));
    ck_assert(holds(large, text, sizeof text));
    ck_assert_int_eq(owned.calls, offers - 2);
    RELEASE(large, bytes, object);
    ck_assert_int_eq(owned.calls, offers);
}

static int return_other_error(mfut_future *parent, mfut_future *result, void *unused)
{
    (void)parent;
    (void)result;
    (void)unused;
    return OTHER_APP_ERROR;
}

static void errors(void)
{
    mfut_future *f = promise(), *all, *replaced, *reported;
    retry_into(all, mfut_collect_all(&f, 1, &all));
    retry(mfut_chain(&all, add_one, NULL));
    retry_into(replaced, mfut_then(f, return_other_error, NULL, &replaced));
    retry_into(reported, mfut_then(replaced, wait_for_other, f, &reported));
    assert_ok(mfut_set_error(f, APP_ERROR, "cell %d", 12));
    mfut_future *heirs[] = {f, all, reported};
    for (size_t i = 0; i < COUNT(heirs); i++) {
        assert_code(mfut_wait(heirs[i]), APP_ERROR);
        assert_message(mfut_last_error(), APP_ERROR, "cell 12");
        assert_message(mfut_error_message(heirs[i]), APP_ERROR, "cell 12");
    }
    assert_code(code_of(replaced), OTHER_APP_ERROR);
    assert_code(mfut_cancel(NULL), MFUT_ERR_ARG);
    assert_message(mfut_last_error(), MFUT_ERR_ARG, "NULL");
    RELEASE(f, all, replaced, reported);
}

static void callbacks(void)
{
    char order[16] = "";
    struct mark marks[] = {{order, 'a'}, {order, 'b'}, {order, 'c'}, {order, 'd'}};
    mfut_future *f = promise(), *child, *tail = mfut_retain(f);
    for (int round = 0; round < 2; round++) {
        retry(mfut_add_done_callback(f, mark_callback, &marks[0]));
        retry(mfut_defer(f, mark_destroy, &marks[1]));
        retry_into(child, mfut_then(f, mark_then, &marks[2], &child));
        retry(mfut_then(f, mark_then, &marks[3], NULL));
        const mfut_future *before = tail;
        retry_unless(mfut_chain(&tail, add_one, NULL), 0, tail == before);
        if (round == 0)
            assert_ok(set_int(f, 1));
        assert_empty(child);
        mfut_release(child);
    }
    ck_assert_str_eq(order, "abcdabcd");
    assert_int(tail, 3);
    RELEASE(f, tail);
}

static void links(void)
{
    struct witness seen = {0};
    mfut_future *source = promise(), *linked = promise(), *forwarded = promise(), *shield, *child;
    retry(mfut_add_done_callback(linked, witness_callback, &seen));
    retry(mfut_add_done_callback(forwarded, witness_callback, &seen));
    retry(mfut_set_from(linked, source));
    retry_into(shield, mfut_shield(linked, &shield));
    retry_unless(mfut_forward(forwarded, &shield), 0, shield != NULL);
    retry_into(child, mfut_then(source, link_result, forwarded, &child));
    assert_ok(set_int(source, 5));
    assert_int(child, 5);
    ck_assert_int_eq(seen.calls, 2);
    RELEASE(source, linked, forwarded, child);
}

static void collections_and_waits(void)
{
    int polls[8], value;
    mfut_future *inputs[COUNT(polls)], *all, *any;
    size_t index = 0;
    for (size_t i = 0; i < COUNT(polls); i++) {
        polls[i] = i == 5 ? 2 : 10;
        retry_into(inputs[i], mfut_from_poll(count_down, &polls[i], &inputs[i]));
    }
    retry_into(all, mfut_collect_all(inputs, COUNT(inputs), &all));
    retry_into(any, mfut_collect_any(inputs, COUNT(inputs), &any));
    retry_unless(mfut_wait_for(all, 0), MFUT_ERR_PENDING, !mfut_done(all));
    retry_unless(mfut_wait_any(inputs, COUNT(inputs), &index), 0, index == SIZE_MAX);
    retry(mfut_wait_all(inputs, COUNT(inputs)));
    retry(mfut_get(inputs[0], &value, sizeof value));
    ck_assert(index == 5 && value == 0);
    assert_winner(any, 5);
    assert_empty(all);
    release_all(inputs, COUNT(inputs));
    RELEASE(all, any);
}

static void cancelling_and_abandoning(void)
{
    struct witness handler = {0}, seen = {0};
    mfut_future *willing = promise(), *unset = promise(), *shield, *all;
    retry(mfut_on_cancel(willing, accept_cancel, &handler));
    retry_into(shield, mfut_shield(unset, &shield));
    retry_into(all, mfut_collect_all(FUTURES(willing, shield), &all));
    retry(mfut_then(all, add_one, &seen, NULL));
    retry(mfut_then(unset, add_one, &seen, NULL));
    retry_unless(mfut_cancel(all), 0, !mfut_cancel_requested(all));
    assert_cancelled(all);
    RELEASE(willing, unset, shield, all);
    ck_assert(handler.calls == 1 && seen.calls == 2);
}

static void requests(void)
{
    int polls = 3;
    mfut_future *f;
    MPI_Request handles[3];
    MPI_Status statuses[3];
    count_raised_errors();
    retry_into(f, mfut_from_poll(count_down, &polls, &f));
    retry_unless(mfut_chain(&f, add_one, NULL), 0, f);
    int refusals_before = refusals;
    retry_unless(mfut_request(f, 0, &handles[0]), 0, handles[0] == MPI_REQUEST_NULL);
    retry_unless(mfut_request(f, 0, &handles[1]), 0, handles[1] == MPI_REQUEST_NULL);
    assert_ok(MPI_Request_free(&handles[1]));
    assert_ok(MPI_Wait(&handles[0], MPI_STATUS_IGNORE));
    retry_unless(mfut_into_request(&f, &handles[0]), 0, f && handles[0] == MPI_REQUEST_NULL);

    ck_assert_int_eq(stop_counting_raised_errors(), refusals - refusals_before);

    retry_into(f, mfut_from_poll(poll_until_cancelled, NULL, &f));
    count_raised_errors();
    retry_unless(mfut_into_request(&f, &handles[2]), 0, f && handles[2] == MPI_REQUEST_NULL);
    stop_counting_raised_errors();
    assert_ok(MPI_Cancel(&handles[2]));
    assert_ok(MPI_Waitall(3, handles, statuses));
    int cancelled;
    MPI_Test_cancelled(&statuses[2], &cancelled);
    ck_assert(polls == 0 && cancelled);
}

static bool message_waits(void)
{
    int waits;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_SELF, &waits, MPI_STATUS_IGNORE);
    return waits;
}

static void messages(void)
{
    int sent[] = {1, 2, 3}, received[3] = {0};
    mfut_future *work[6];
    MPI_Request taken, persistent;
    MPI_Recv_init(&received[2], 1, MPI_INT, 0, 0, MPI_COMM_SELF, &persistent);
    retry_into(work[0], mfut_irecv(&received[0], 1, MPI_INT, 0, 0, MPI_COMM_SELF, &work[0]));
    MPI_Irecv(&received[1], 1, MPI_INT, 0, 0, MPI_COMM_SELF, &taken);
    retry_unless(mfut_from_request(&taken, MFUT_CANCELLABLE, &work[1]), 0,
                 !work[1] && taken != MPI_REQUEST_NULL);
    retry_into(work[2], mfut_start(&persistent, 0, &work[2]));
    for (int i = 0; i < 3; i++)
        retry_into(work[3 + i],
                   mfut_isend(&sent[i], 1, MPI_INT, 0, 0, MPI_COMM_SELF, &work[3 + i]));
    retry(mfut_wait_all(work, COUNT(work)));
    ck_assert(memcmp(received, sent, sizeof sent) == 0);
    ck_assert(!message_waits());
    MPI_Request_free(&persistent);
    release_all(work, COUNT(work));
}

static void message_of_any_size(void)
{
    static const char text[] = "too long to lie in the future itself, by a good margin";
    mfut_future *f;
    MPI_Request send;
    MPI_Isend(text, sizeof text, MPI_CHAR, 0, 0, MPI_COMM_SELF, &send);
    retry_into(f, mfut_probe_recv(0, 0, MPI_COMM_SELF, &f));
    if (mfut_wait(f) == MFUT_ERR_NOMEM) {
        note_refusal();
        ck_assert(mfut_done(f) && message_waits());
        mfut_release(f);
        assert_ok(mfut_probe_recv(0, 0, MPI_COMM_SELF, &f));
        assert_ok(mfut_wait(f));
    }
    ck_assert(holds(f, text, sizeof text) && !message_waits());
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    mfut_release(f);
}

static void failing_mpi_call(void)
{
    mfut_future *f;
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    retry_unless(mfut_isend(NULL, 0, MPI_INT, 5, 0, comm, &f), MFUT_ERR_MPI, f == NULL);
    assert_message(mfut_last_error(), MFUT_ERR_MPI, "mfut_isend");
    MPI_Comm_free(&comm);
}

/* There are enough of them for the heap of timers to grow. */
static void timers(void)
{
    mfut_future *distant[70], *near, *missed;
    for (size_t i = 0; i < COUNT(distant); i++)
        retry_into(distant[i], mfut_after(3600, &distant[i]));
    retry_into(near, mfut_after(0, &near));
    retry_into(missed, mfut_with_timeout(distant[0], 0, &missed));
    assert_ok(mfut_wait(near));
    assert_code(mfut_wait(missed), MFUT_ERR_TIMEOUT);
    assert_message(mfut_error_message(missed), MFUT_ERR_TIMEOUT, "seconds");
    release_all(distant, COUNT(distant));
    RELEASE(near, missed);
}

static int give_one(mfut_future *result, void *witness)
{
    witness_destroy(witness);
    return set_int(result, 1);
}

static void pools(void)
{
    struct witness ran = {0};
    mfut_pool *pool;
    mfut_future *task, *child;
    retry_into(pool, mfut_pool_create(3, &pool));
    retry_into(task, mfut_submit(pool, give_one, &ran, &task));
    retry_into(child, mfut_then_on(pool, task, add_one, &ran, &child));
    assert_ok(mfut_pool_destroy(pool));
    assert_int(child, 2);
    ck_assert_int_eq(ran.calls, 2);
    RELEASE(task, child);
}

static int link_launch(mfut_future *result, void *source)
{
    return mfut_set_from(result, source);
}

static void throttles(void)
{
    struct witness ran = {0};
    mfut_throttle_options options = {sizeof options, .max_inflight = 1, .max_queued = 1};
    mfut_throttle *t;
    mfut_future *work = promise(), *first, *second, *ready, *drain;
    retry_into(t, mfut_throttle_create(&options, &t));
    retry_into(first, mfut_throttle_submit(t, 1, link_launch, work, &first));
    retry_into(second, mfut_throttle_submit(t, 1, give_one, &ran, &second));
    retry_unless(mfut_throttle_submit(t, 1, give_one, &ran, NULL), MFUT_ERR_LIMIT, true);
    retry_into(ready, mfut_throttle_ready(t, &ready));
    retry_into(drain, mfut_throttle_drain(t, &drain));
    assert_ok(mfut_set_error(work, APP_ERROR, "cell %d", 12));
    assert_code(code_of(drain), APP_ERROR);
    assert_message(mfut_error_message(drain), APP_ERROR, "cell 12");
    assert_empty(ready);
    ck_assert_int_eq(ran.calls, 1);
    assert_ok(mfut_throttle_destroy(t));
    RELEASE(work, first, second, ready, drain);
}

static void finalizing(void)
{
    struct witness seen = {0};
    int buffer;
    mfut_future *work[] = {promise(), NULL, NULL};
    retry_into(work[1], mfut_irecv(&buffer, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &work[1]));
    retry_into(work[2], mfut_from_poll(poll_until_cancelled, NULL, &work[2]));
    for (size_t i = 0; i < COUNT(work); i++)
        retry(mfut_then(work[i], add_one, &seen, NULL));
    assert_ok(mfut_finalize());
    ck_assert_int_eq(seen.calls, COUNT(work));
    release_all(work, COUNT(work));
    retry(mfut_init(NULL));
}

static void fail_each_allocation_of(void (*story)(void), bool lasting)
{
    size_t futures = live_futures(), requests = live_requests();
    long allocation = 0;
    do {
        fault = (struct fault){.countdown = allocation++, .lasting = lasting};
        retry(mfut_init(NULL));
        story();
        assert_ok(mfut_finalize());
        ck_assert_msg(live_futures() == futures && live_requests() == requests,
                      "allocation %ld: something is left alive", allocation);
    } while (fault.struck);
    fault.countdown = -1;
    ck_assert_msg(allocation > 1, "no allocation was made to fail");
}

#define STORY_TEST(name, story)                                                                    \
    START_TEST(name)                                                                               \
    {                                                                                              \
        fail_each_allocation_of(story, false);                                                     \
        fail_each_allocation_of(story, true);                                                      \
    }                                                                                              \
    END_TEST

STORY_TEST(a_value_is_set_or_refused_and_consumed_either_way, values)
STORY_TEST(a_failure_keeps_its_code_although_its_message_is_lost, errors)
STORY_TEST(a_callback_is_either_refused_or_run_once, callbacks)
STORY_TEST(a_refused_link_can_be_made_again, links)
STORY_TEST(refused_collections_and_waits_leave_their_inputs_alone, collections_and_waits)
STORY_TEST(cancelling_and_abandoning_lose_no_callback, cancelling_and_abandoning)
STORY_TEST(a_refused_request_leaves_its_future_alone, requests)
STORY_TEST(a_refused_operation_was_never_started, messages)
STORY_TEST(a_message_that_finds_no_memory_stays_in_mpi, message_of_any_size)
STORY_TEST(an_mpi_error_is_reported_although_its_text_is_lost, failing_mpi_call)
STORY_TEST(a_refused_timer_leaves_the_others_alone, timers)
STORY_TEST(a_refused_pool_or_task_leaves_nothing_running, pools)
STORY_TEST(a_refused_item_takes_no_place_in_a_throttle, throttles)
STORY_TEST(finalizing_needs_no_memory, finalizing)

struct starved {
    mfut_pool *pool;
    mfut_future *never;
    struct witness ran;
};

static int wait_with_no_spare_thread(mfut_future *result, void *arg)
{
    struct starved *starved = arg;
    (void)result;
    int code = mfut_submit(starved->pool, give_one, &starved->ran, NULL);
    fault.countdown = 0;
    return code ? code : mfut_wait(starved->never);
}

START_TEST(a_wait_that_would_starve_its_pool_fails_if_no_thread_can_start)
{
    assert_ok(mfut_init(NULL));
    struct starved starved = {.never = promise()};
    mfut_future *task;
    assert_ok(mfut_pool_create(1, &starved.pool));
    assert_ok(mfut_submit(starved.pool, wait_with_no_spare_thread, &starved, &task));
    assert_fails(mfut_wait(task), MFUT_ERR_LIMIT, "spare thread");
    assert_ok(mfut_pool_destroy(starved.pool));
    ck_assert_int_eq(starved.ran.calls, 1);
    RELEASE(task, starved.never);
    assert_ok(mfut_finalize());
}
END_TEST

START_TEST(a_then_function_that_outlives_its_pool_fails_if_no_thread_can_start)
{
    assert_ok(mfut_init(NULL));
    mfut_pool *pool;
    mfut_future *parent = promise(), *child;
    assert_ok(mfut_pool_create(1, &pool));
    assert_ok(mfut_then_on(pool, parent, add_one, NULL, &child));
    assert_ok(mfut_pool_destroy(pool));
    fault = (struct fault){.countdown = 0};
    assert_ok(set_int(parent, 1));
    assert_fails(mfut_wait(child), MFUT_ERR_LIMIT, "no thread");
    RELEASE(parent, child);
    assert_ok(mfut_finalize());
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_value_is_set_or_refused_and_consumed_either_way);
    tcase_add_test(tests, a_failure_keeps_its_code_although_its_message_is_lost);
    tcase_add_test(tests, a_callback_is_either_refused_or_run_once);
    tcase_add_test(tests, a_refused_link_can_be_made_again);
    tcase_add_test(tests, refused_collections_and_waits_leave_their_inputs_alone);
    tcase_add_test(tests, cancelling_and_abandoning_lose_no_callback);
    tcase_add_test(tests, a_refused_request_leaves_its_future_alone);
    tcase_add_test(tests, a_refused_operation_was_never_started);
    tcase_add_test(tests, a_message_that_finds_no_memory_stays_in_mpi);
    tcase_add_test(tests, an_mpi_error_is_reported_although_its_text_is_lost);
    tcase_add_test(tests, a_refused_timer_leaves_the_others_alone);
    tcase_add_test(tests, a_refused_pool_or_task_leaves_nothing_running);
    tcase_add_test(tests, a_refused_item_takes_no_place_in_a_throttle);
    tcase_add_test(tests, finalizing_needs_no_memory);
    tcase_add_test(tests, a_wait_that_would_starve_its_pool_fails_if_no_thread_can_start);
    tcase_add_test(tests, a_then_function_that_outlives_its_pool_fails_if_no_thread_can_start);
}
