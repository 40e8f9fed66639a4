/* Each rank's program sends a little, fences, and mostly waits for that fence; and at last shuts
 * down. In half of the runs the clock stands still, so no fence may need it to end. */
#include "phases.h"

#include "rpc/mailbox.h"

enum { MOST_STEPS = 200000 };

struct program {
    int to_send;       /* before its next fence */
    int idle_until;    /* a step; it is still polled */
    int stopped_until; /* a step; it is not */
    bool awaits_fence, awaits_room, is_shutting_down;
    mfut_future *stray; /* a fence that rank 0 does not make */
};

static struct world {
    int steps, fences, most_to_send;
    size_t budget;
    bool has_time, has_strays;
    unsigned lateness; /* the chance of sending while a fence is pending */
    struct program programs[PHASE_RANKS];
} world;

struct phase_totals phase_totals;

static bool has_pending_fence(int rank)
{
    const mfut_future *stray = world.programs[rank].stray;
    return phase_of(rank) < phase_ranks[rank].ends_made || (stray && !mfut_done(stray));
}

static void send_late(int rank)
{
    int phase = phase_of(rank);
    if (chance(50)) {
        phase_totals.late_calls++;
        make_call(rank, (struct span){phase, phase_ranks[rank].ends_made});
        return;
    }
    struct dispatch_frame callback;
    frame_enter(&callback);
    make_post(rank, (struct span){phase, phase < world.fences ? phase + 1 : phase}, CALLBACK);
    frame_leave(&callback);
}

static void send_some(int rank)
{
    struct program *program = &world.programs[rank];
    struct span span = {phase_of(rank), phase_of(rank)};
    for (int count = 1 + pick(4); count > 0 && program->to_send > 0; count--, program->to_send--) {
        if (!program->awaits_room && chance(20))
            make_call(rank, span);
        else
            program->awaits_room = !make_post(rank, span, PROGRAM);
        phase_totals.waits_for_room += program->awaits_room;
        if (program->awaits_room)
            return;
    }
}

static void end_phase(int rank)
{
    struct program *program = &world.programs[rank];
    struct phase_rank *self = &phase_ranks[rank];
    if (self->ends_made < world.fences) {
        expect_ok(mfut_rpc_fence(network.rpc[rank], &self->ends[self->ends_made]));
        program->awaits_fence = chance(75);
        program->to_send = program->awaits_fence && chance(75) ? pick(world.most_to_send) : 0;
    } else if (world.has_strays && rank > 0 && !program->stray && chance(50)) {
        expect_ok(mfut_rpc_fence(network.rpc[rank], &program->stray));
        program->awaits_fence = chance(50);
        self->resumed = world.fences;
        return;
    } else {
        self->ends[self->ends_made] = begin_shutdown(rank);
        program->is_shutting_down = true;
    }
    self->ends_made++;
}

static void run_program_of(int rank)
{
    struct program *program = &world.programs[rank];
    if (program->is_shutting_down || world.steps < program->idle_until ||
        (program->awaits_room && network.rpc[rank]->posting.room))
        return;
    if (has_pending_fence(rank) && chance(world.lateness)) {
        send_late(rank);
    } else if (program->awaits_fence) {
        program->awaits_fence = has_pending_fence(rank);
        if (!program->awaits_fence && chance(40))
            program->idle_until = world.steps + pick(100);
    } else if (!program->stray && chance(10)) {
        phase_ranks[rank].resumed = phase_of(rank);
        expect_ok(mfut_rpc_resume(network.rpc[rank]));
    } else if (program->to_send > 0) {
        send_some(rank);
    } else {
        end_phase(rank);
    }
}

static void step(void)
{
    int rank = pick(network.ranks), choice = pick(1000);
    if (world.has_time && choice < 20)
        network.now += (int64_t)draw(600) * MILLISECOND;
    else if (choice >= 20 && choice < 30)
        world.programs[rank].stopped_until = world.steps + pick(80);
    else if (choice >= 30 && choice < 45)
        cancel_some_call();
    else if (choice >= 45 && choice < 90)
        finish_deferred_call();
    else if (choice >= 90 && choice < 190)
        run_next_task(&phase_ranks[rank].pool);
    else if (choice >= 500 && network.in_flight && draw_event())
        rank = hand_over(0);
    if (world.steps < world.programs[rank].stopped_until)
        return;
    if (choice >= 190 && choice < 380) {
        run_program_of(rank);
    } else if (choice >= 380 && chance(85)) {
        poll_rank(rank);
        phase_totals.held += network.rpc[rank]->mailboxes.held.first != NULL;
    }
}

static void prepare_rank(int rank)
{
    network.rpc[rank]->roster.post_budget = world.budget;
    world.programs[rank].to_send = pick(world.most_to_send);
    open_traffic(rank);
}

static void open_world(void)
{
    static const size_t budgets[] = {1, 3000, 5000, 12000, 40000, 0};
    world = (struct world){.fences = pick(MOST_FENCES + 1)};
    world.most_to_send = 2 + pick(12);
    world.budget = budgets[draw(sizeof budgets / sizeof *budgets)];
    world.has_time = chance(50);
    world.has_strays = chance(10);
    world.lateness = chance(50) ? 12 : 0;
    reset_traffic();
    network.before_serving = prepare_rank;
    struct limits limits = {SIZE_MAX, chance(30) ? 1500 : PTRDIFF_MAX};
    open_network_with(1 + pick(PHASE_RANKS), &limits, false);
    network.weather = some_weather();
}

static bool have_all_ended(void)
{
    for (int rank = 0; rank < network.ranks; rank++)
        if (!world.programs[rank].is_shutting_down ||
            !mfut_done(phase_ranks[rank].ends[world.fences]))
            return false;
    return true;
}

static void check_end_of(int phase)
{
    int failure = 0;
    for (int rank = 0; rank < network.ranks && !failure; rank++)
        failure = phase_ranks[rank].failures[phase];
    for (int rank = 0; rank < network.ranks; rank++) {
        const mfut_future *end = phase_ranks[rank].ends[phase];
        expect(mfut_value(end, NULL, NULL) == failure, "a phase ended with the wrong code");
        expect(!failure || strstr(mfut_error_message(end), "for a post from rank"),
               "a failure lost its message");
    }
    phase_totals.fences += phase < world.fences;
    phase_totals.failed_fences += phase < world.fences && failure;
}

static void check_ends(void)
{
    for (int phase = 0; phase <= world.fences; phase++)
        check_end_of(phase);
    for (int rank = 0; rank < network.ranks; rank++) {
        const mfut_future *stray = world.programs[rank].stray;
        mfut_rpc_stats stats = stats_of(rank);
        expect(!stray || mfut_value(stray, NULL, NULL) == MFUT_ERR_STATE,
               "a fence that met a shutdown did not fail");
        expect(stats.malformed == 0, "a sound message was refused");
        expect(stats.post_bytes_unsent + stats.post_bytes_unhandled == 0, "a buffer is left");
        phase_totals.stray_fences += stray != NULL;
    }
}

void run_phases(uint64_t seed)
{
    seed_draws(seed);
    open_world();
    for (; world.steps < MOST_STEPS && !have_all_ended(); world.steps++)
        step();
    bool has_ended = expect(have_all_ended(), "a fence, a post or a shutdown never ended");
    check_traffic();
    if (has_ended)
        check_ends();
    close_network();
    close_traffic();
    for (int rank = 0; rank < network.ranks; rank++) {
        mfut_release(world.programs[rank].stray);
        for (int phase = 0; phase <= world.fences; phase++)
            mfut_release(phase_ranks[rank].ends[phase]);
    }
}
