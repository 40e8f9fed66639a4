/* A depth-first search. State cannot be copied, so each order is played from the start. */
#include "simulation.h"

enum { LONGEST_ORDER = 64 };

static struct turn {
    size_t choice, choices;
} turns[LONGEST_ORDER];

static void begin(struct variant variant)
{
    open_scene();
    if (variant.owner_creates) {
        mfut_future *value = NULL;
        expect_ok(mfut_create(&value));
        expect_ok(mfut_rref_create(network.rpc[B], value, &scene.held[B]));
        scene.users++;
        set_scene_value(value);
        mfut_release(value);
        pass(B, A);
        deliver(0);
    } else {
        make_remotely("make", 0);
    }
    pass(A, C);
}

/* No part of the reference protocol depends on when a function's id comes. */
static void deliver_function_ids(void)
{
    for (size_t i = network.in_flight; i-- > 0;)
        if (network.flight[i]->frame.kind == FRAME_FUNCTION_ID)
            deliver(i);
}

/* False if none is in flight yet. */
static bool repeat_fork_request(void)
{
    for (size_t i = 0; i < network.in_flight; i++) {
        const struct frame *frame = &network.flight[i]->frame;
        if (frame->kind == FRAME_CONTROL && frame->extra == CONTROL_FORK_REQUEST) {
            repeat_event(i);
            return true;
        }
    }
    return false;
}

static void drop_chosen(size_t choice, bool fetches, mfut_future **fetched)
{
    int rank = 0;
    while (!scene.held[rank] || choice-- > 0)
        rank++;
    if (rank == C && fetches)
        *fetched = fetch(C);
    drop(rank);
}

/* Follows the choices in `turns`, which are 0 beyond the last order's. Gives the number made. */
static size_t play(struct variant variant)
{
    mfut_future *fetched = NULL;
    size_t length = 0;
    begin(variant);
    for (; expect(length < LONGEST_ORDER, "the messages never end"); length++) {
        struct turn *turn = &turns[length];
        deliver_function_ids();
        if (variant.repeats && repeat_fork_request())
            variant.repeats = false;
        turn->choices = network.in_flight + !!scene.held[A] + !!scene.held[B] + !!scene.held[C];
        if (turn->choices == 0)
            break;
        if (turn->choice < network.in_flight)
            deliver(turn->choice);
        else
            drop_chosen(turn->choice - network.in_flight, variant.fetches, &fetched);
    }
    if (variant.fetches)
        expect_scene_value(fetched);
    expect(scene.made == 1 && scene.handlers_run == 2, "a handler did not run exactly once");
    finish_scene();
    return length;
}

const char *explore(struct variant variant, size_t *orders)
{
    memset(turns, 0, sizeof turns);
    for (*orders = 1;; ++*orders) {
        size_t length = play(variant);
        const char *problem = take_problem();
        while (length > 0 && ++turns[length - 1].choice == turns[length - 1].choices)
            turns[--length].choice = 0;
        if (problem || length == 0)
            return problem;
    }
}
