/* Deadlines that pass while nothing drives progress, and timed waits with much to do. */
#include "../bridge/peers.h"
#include "fixtures.h"

#include <sched.h>

const struct plan plan = {.name = "time_limits", .ranks = "2", .levels = "funneled"};

static void let_time_pass(double until)
{
    while (seconds_now() < until)
        sched_yield();
}

/* For the ranks to signal each other without letting MPI take messages in. */
static atomic_int *shared_flag(MPI_Win *window)
{
    atomic_int *flag;
    MPI_Aint size;
    int unit;
    MPI_Win_allocate_shared(world_rank ? 0 : sizeof *flag, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &flag,
                            window);
    MPI_Win_shared_query(*window, 0, &size, &unit, &flag);
    if (world_rank == 0)
        *flag = 0;
    meet();
    return flag;
}

START_TEST(a_message_that_came_in_time_behind_others_meets_its_deadline)
{
    enum { AHEAD = 24 }; /* few enough that no send waits for the receiver */
    enum { ABSENT = 1, SENT };
    const bool probes = _i;
    MPI_Win window;
    atomic_int *stage = shared_flag(&window);
    if (world_rank == 1) {
        while (*stage != ABSENT)
            sched_yield();
        for (int i = 0; i < AHEAD; i++)
            send_int(i, 0, OTHER_TAG);
        send_int(5, 0, TAG);
        *stage = SENT;
    } else {
        int buffer = UNTOUCHED;
        mfut_future *timer = after(A_MOMENT / 2);
        mfut_future *receive = probes ? probing(1, TAG) : receiving(&buffer, 1, 1, TAG);
        mfut_future *limited = with_timeout(receive, A_MOMENT);
        *stage = ABSENT;
        let_time_pass(seconds_now() + 10 * A_MOMENT);
        while (*stage != SENT)
            sched_yield();
        assert_ok(finish(limited));
        for (int i = 0; i < AHEAD; i++)
            receive_int(1, OTHER_TAG);
        RELEASE(timer, receive);
    }
    MPI_Win_free(&window);
}
END_TEST

static int begun;

/* Outlasts any wait of A_MOMENT that starts it. */
static int take_long(mfut_future *result, void *unused)
{
    (void)result, (void)unused;
    if (begun++ < 2)
        let_time_pass(seconds_now() + A_MOMENT);
    return 0;
}

static int take_long_after(mfut_future *parent, mfut_future *result, void *unused)
{
    (void)parent;
    return take_long(result, unused);
}

enum shape { TIMERS, RECEIVES, SIBLINGS, LONG_CHAIN, POLLS, LAUNCHES, SHAPES };
enum { PIECES = 200 };

static mfut_future *ready_piece(enum shape shape, mfut_future *first, mfut_future *previous,
                                mfut_throttle *throttle)
{
    mfut_future *parent = NULL;
    if (shape == POLLS)
        return polled(take_long, NULL);
    if (shape == LAUNCHES)
        return throttled(throttle, 0, take_long, NULL);
    if (shape == RECEIVES) {
        assert_ok(mfut_irecv(NULL, 0, MPI_INT, 0, TAG, MPI_COMM_SELF, &parent));
        unbound.send(NULL, 0, MPI_INT, 0, TAG, MPI_COMM_SELF);
    } else {
        parent = shape == TIMERS ? after(0) : mfut_retain(shape == SIBLINGS ? first : previous);
    }
    assert_ok(mfut_chain(&parent, take_long_after, NULL));
    return parent;
}

START_TEST(a_timed_wait_starts_no_more_work_once_its_time_is_up_and_loses_none)
{
    mfut_future *pieces[PIECES], *first = after(0), *never = after(AN_HOUR);
    mfut_throttle *throttle = new_throttle(1, 0, 0);
    begun = 0;
    mfut_release(throttled(throttle, 0, link_task, first));
    for (int i = 0; i < PIECES; i++)
        pieces[i] = ready_piece(_i, first, i ? pieces[i - 1] : first, throttle);
    for (int limit = 1; limit <= 2; limit++) {
        assert_code(mfut_wait_for(never, A_MOMENT), MFUT_ERR_PENDING);
        ck_assert_int_le(begun, limit);
    }
    while (mfut_wait_for(pieces[PIECES - 1], 1e-9) == MFUT_ERR_PENDING)
        continue;
    assert_ok(mfut_wait_all(pieces, PIECES));
    ck_assert_int_eq(begun, PIECES);
    assert_ok(mfut_throttle_destroy(throttle));
    assert_ok(mfut_cancel(never));
    release_all(pieces, PIECES);
    RELEASE(first, never);
}
END_TEST

/* A progress thread would do the work that these tests hold back. */
void add_tests(TCase *tests)
{
    if (!driven_inline())
        return;
    tcase_add_loop_test(tests, a_message_that_came_in_time_behind_others_meets_its_deadline, 0, 2);
    tcase_add_loop_test(tests, a_timed_wait_starts_no_more_work_once_its_time_is_up_and_loses_none,
                        0, SHAPES);
}
