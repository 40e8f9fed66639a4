/* What a rank does with bytes that break the wire format. */
#include "format.h"
#include "simulation.h"

const struct plan plan = {.name = "malformed", .ranks = "1", .levels = "single"};

static char filler[SCENE_MAX_MESSAGE];

static mfut_future *echo(int from, size_t size, uint64_t flags)
{
    mfut_rpc_message args = {filler, size, &scene.held[from], scene.held[from] != NULL};
    mfut_rpc_call_options options = {.struct_size = sizeof options, .flags = flags};
    mfut_future *reply = NULL;
    expect_ok(mfut_rpc_async(network.rpc[from], C, "echo", &args, &options, &reply));
    return reply;
}

static void expect_outcome(mfut_future *reply, int code, const char *text)
{
    expect(mfut_value(reply, NULL, NULL) == code, mfut_error_message(reply));
    expect(strstr(mfut_error_message(reply), text), mfut_error_message(reply));
    mfut_release(reply);
}

/* Has a frame claim a part that no frame has. */
static void make_malformed(unsigned char *frame)
{
    frame[offsetof(struct frame_header, parts)] |= 0x80;
}

/* Three calls share a packet, and so do their replies behind the function's id. */
START_TEST(a_malformed_call_or_reply_fails_alone)
{
    open_scene();
    network.weather.whole = 100;
    mfut_future *replies[] = {echo(A, 1, MFUT_RPC_MORE), echo(A, 1, MFUT_RPC_MORE), echo(A, 1, 0)};
    if (_i) {
        network.weather.busy = 100;
        deliver(0);
        network.weather.busy = 0;
        poll_rank(C);
    }
    struct event *packet = network.flight[0];
    expect(network.in_flight == 1, "they share no packet");
    make_malformed(packet->bytes + packet->size -
                   2 * wire_round_up(WIRE_HEADER + 1 + (_i ? 0 : 5)));
    settle();
    expect_outcome(replies[0], 0, "");
    expect_outcome(replies[1], MFUT_ERR_ARG, "malformed");
    expect_outcome(replies[2], 0, "");
    expect(stats_of(_i ? A : C).malformed == 1 && scene.handlers_run == 2 + _i, "a count is off");
    finish_scene();
    assert_no_problem();
}
END_TEST

START_TEST(a_malformed_remote_call_makes_a_failed_value)
{
    open_scene();
    make_remotely("make", 0);
    make_malformed(network.flight[0]->bytes);
    mfut_future *value = fetch(A);
    settle();
    expect_outcome(value, MFUT_ERR_ARG, "malformed");
    finish_scene();
    assert_no_problem();
    ck_assert_int_eq(scene.handlers_run, 0);
}
END_TEST

START_TEST(a_repeated_remote_call_does_not_run_again)
{
    open_scene();
    make_remotely("make", 0);
    repeat_event(0);
    settle();
    expect(stats_of(B).malformed == 1, "it was not counted");
    finish_scene();
    assert_no_problem();
    ck_assert_int_eq(scene.handlers_run, 1);
}
END_TEST

#define CONTROL(kind, ...)                                                                         \
    {                                                                                              \
        FRAME_CONTROL, PART_EXTRA | PART_IDS, .extra = kind, __VA_ARGS__                           \
    }

/* Mailbox 0, which no rank has, with one item of one byte; and with more items than bytes. */
static const unsigned char one_item[32] = {[4] = 1, [8] = 1}, too_many[32] = {[4] = 1, [8] = 17};

static const struct nonsense {
    struct frame frame;
    size_t length, size; /* in its header, and of its packet; 0 for the true ones */
} nonsense[] = {
    {{.kind = FRAME_REPLY}, .size = 1},
    {.frame = {.kind = 0}},                        /* no such kind */
    {.frame = {.kind = FRAME_KINDS}},              /* nor this */
    {.frame = {.kind = FRAME_REPLY}},              /* to a call made to another rank */
    {.frame = {FRAME_REPLY, .number = 99}},        /* to no call */
    {{.kind = FRAME_REPLY}, .length = UINT32_MAX}, /* longer than its packet */
    {{.kind = FRAME_REPLY}, .length = WIRE_HEADER - 1},
    {.frame = {FRAME_FAILURE, .parts = PART_EXTRA}}, /* with no code */
    {.frame = CONTROL(CONTROL_KINDS, .fork = {1, B})},
    {.frame = CONTROL(CONTROL_FORK_REQUEST, .value = {1, SCENE_RANKS})}, /* no such rank */
    {.frame = CONTROL(CONTROL_CONFIRM, .fork = {9, A})},                 /* no such fork */
    {.frame = CONTROL(CONTROL_CHILD_ACCEPT, .fork = {9, A})},
    {.frame = CONTROL(CONTROL_DELETE, .fork = {9, A})},
    {.frame = {FRAME_FUNCTION_ID, PART_NAME, FUNCTION_OF_FETCHES, .name = "f", .name_size = 1}},
    {.frame = {FRAME_CREDIT, .number = 1}},      /* that was never used */
    {.frame = {FRAME_ASK, .parts = PART_EXTRA}}, /* for no function */
    {.frame = {FRAME_GRANT, .number = 1}},       /* that nobody asked for */
    {.frame = {FRAME_DECLINE, .number = 1}},
    {.frame = {FRAME_FRAGMENT, PART_EXTRA, .number = 9, .data = "x", .size = 1,
               .extra = 8}}, /* with no beginning */
    {.frame = {FRAME_FRAGMENT, PART_EXTRA, .number = WIRE_MAX_FRAME + 1, .data = "x", .size = 1}},
    {.frame = {FRAME_POSTS, .data = one_item, .size = sizeof one_item}},
    {.frame = {FRAME_POSTS, .data = too_many, .size = sizeof too_many}},
    {.frame = {FRAME_POSTS, .data = one_item, .size = 20}}, /* a run without its padding */
    {.frame = {FRAME_POSTS, .number = 2}},                  /* two phases ahead */
    {.frame = {FRAME_POST_CREDIT, .number = 1}},            /* for nothing that was sent */
    {.frame = {FRAME_FENCE_LACKS, PART_EXTRA, .extra = UINT64_MAX}},
};

START_TEST(nonsense_is_counted_and_harms_no_call)
{
    open_scene();
    mfut_future *reply = echo(A, 1, 0);
    inject_frame(B, A, &nonsense[_i].frame, NULL);
    if (nonsense[_i].length)
        set_length(network.flight[1]->bytes, nonsense[_i].length);
    if (nonsense[_i].size)
        network.flight[1]->size = nonsense[_i].size;
    deliver(1);
    expect(stats_of(A).malformed == 1 && !mfut_done(reply), "it was taken for sense");
    settle();
    expect_outcome(reply, 0, "");
    finish_scene();
    assert_no_problem();
}
END_TEST

/* No rank spells it so, but the format allows it. */
START_TEST(a_short_reply_may_have_an_empty_list_of_references)
{
    open_scene();
    mfut_future *reply = echo(A, 1, 0);
    inject_frame(C, A, &(struct frame){FRAME_REPLY, PART_FORKS, .data = "text", .size = 4}, NULL);
    deliver(1);
    size_t size = 0;
    expect(mfut_value(reply, NULL, &size) == 0 && size == 4, "it was not taken");
    mfut_release(reply);
    finish_scene();
    assert_no_problem();
}
END_TEST

/* A answers with transfers, more of them than may be under way to one rank. */
START_TEST(large_replies_to_no_call_do_not_block_later_ones)
{
    enum { STRAYS = 40, LARGE = WIRE_INLINE + 1 };
    static const struct frame fetch_of_first_value = {FRAME_FETCH, PART_IDS, .number = 99,
                                                      .value = {1, A}};
    mfut_future *value = NULL;
    mfut_rref *rref = NULL;
    open_scene();
    expect_ok(mfut_create(&value));
    expect_ok(mfut_set_result(value, filler, LARGE));
    expect_ok(mfut_rref_create(network.rpc[A], value, &rref));
    for (int i = 0; i < STRAYS; i++)
        inject_frame(C, A, &fetch_of_first_value, NULL);
    channel_peer(&network.rpc[C]->channel, A)->credit -=
        STRAYS * cost_of_call(&fetch_of_first_value);
    settle();
    expect(stats_of(C).malformed == STRAYS, "the replies were not counted");
    mfut_future *reply = echo(A, LARGE, 0);
    settle();
    expect_outcome(reply, 0, "");
    mfut_rref_release(rref);
    mfut_release(value);
    finish_scene();
    assert_no_problem();
}
END_TEST

/* A's next value will have the number 1. */
START_TEST(a_frame_cannot_lay_claim_to_a_value_that_is_yet_to_be_numbered)
{
    static const struct fork fork = {A, {1, A}, {1, B}};
    static const struct frame claims[] = {
        {FRAME_FETCH, PART_IDS, .value = {1, A}},
        CONTROL(CONTROL_FORK_REQUEST, .value = {1, A}, .fork = {1, B}),
        {FRAME_CALL, PART_NAME | PART_FORKS, .fork_count = 1, .name = "f", .name_size = 1}};
    mfut_future *value = NULL;
    open_scene();
    inject_frame(B, A, &claims[_i], &fork);
    settle();
    expect(stats_of(A).malformed == 1 && stats_of(A).owned_values == 0, "it was believed");
    expect_ok(mfut_create(&value));
    expect_ok(mfut_rref_create(network.rpc[A], value, &scene.held[A]));
    scene.users++;
    set_scene_value(value);
    mfut_release(value);
    finish_scene();
    assert_no_problem();
}
END_TEST

/* A sender checks the limit, so here it is lowered behind the sender's back. */
START_TEST(a_message_over_the_limit_fails_alone_and_lets_go_of_its_references)
{
    static const size_t sizes[] = {40, WIRE_INLINE, SCENE_MAX_MESSAGE};
    size_t size = sizes[_i / 2];
    open_scene();
    make_remotely("make", 0);
    settle();
    mfut_future *over = echo(A, size, 0), *within = echo(A, size - 1, 0);
    network.rpc[_i % 2 ? A : C]->roster.limits.max_message = size - 1;
    settle();
    expect_outcome(over, MFUT_ERR_LIMIT, "max_message");
    expect_outcome(within, 0, "");
    finish_scene();
    assert_no_problem();
}
END_TEST

static mfut_rpc_mailbox *mailboxes[SCENE_RANKS];

static int ignore_item(const void *item, size_t size, int source, void *arg)
{
    (void)item;
    (void)size;
    (void)source;
    (void)arg;
    return 0;
}

/* The budget is so small that each post is acknowledged. */
static void open_mailbox(int rank)
{
    network.rpc[rank]->roster.post_budget = 3000;
    expect_ok(mfut_rpc_open_mailbox(network.rpc[rank], "m", ignore_item, NULL, &mailboxes[rank]));
}

enum { FUTURES = 5 + SCENE_RANKS };

/* Has every kind of frame sent, and bulk transfers both ways. Nothing has a timeout. The fence
 * lacks C, which the others find out as the clock moves. */
static void send_every_kind(mfut_future *replies[FUTURES])
{
    enum { MANY = PACKET_CAPACITY / 20 };
    mfut_rref *rrefs[MANY];
    make_remotely("make", 0);
    for (int i = 0; i < MANY; i++)
        rrefs[i] = scene.held[A];
    replies[0] = echo(A, WIRE_INLINE + 1, MFUT_RPC_BORROW);
    replies[1] = fetch(A);
    expect_ok(mfut_rref_ready(scene.held[A], &replies[2]));
    expect_ok(mfut_rpc_async(network.rpc[A], B, "missing",
                             &(mfut_rpc_message){.rrefs = rrefs, .rref_count = MANY}, NULL,
                             &replies[3]));
    expect_ok(mfut_rpc_async(network.rpc[B], C, "echo",
                             &(mfut_rpc_message){.data = filler, .size = WIRE_INLINE}, NULL,
                             &replies[4]));
    expect_ok(mfut_cancel(replies[4]));
    inject_frame(A, B, &(struct frame){.kind = FRAME_WITHDRAW}, NULL);
    expect_ok(try_post(mailboxes[B], C, filler, 500));
    for (int rank = A; rank < C; rank++)
        expect_ok(mfut_rpc_fence(network.rpc[rank], &replies[5 + rank]));
}

enum damage { UNKNOWN_PART, UNKNOWN_KIND, TOO_LONG, WRONG_TOTAL, DAMAGES };

/* False if the frame cannot have that damage. */
static bool do_damage(struct event *event, enum damage damage)
{
    if (damage == UNKNOWN_PART)
        make_malformed(event->bytes);
    else if (damage == UNKNOWN_KIND)
        event->bytes[offsetof(struct frame_header, kind)] = FRAME_KINDS;
    else if (damage == TOO_LONG)
        set_length(event->bytes, event->size + 1);
    else if (event->frame.kind == FRAME_FRAGMENT)
        event->bytes[offsetof(struct frame_header, number) + 2]++;
    else
        return false;
    return true;
}

/* Damages the frame at `place` among those of its kind. False if there are not so many. */
static bool shut_down_after_damage(enum frame_kind kind, int place, enum damage damage)
{
    mfut_future *replies[FUTURES];
    bool is_damaged = false;
    network.before_serving = open_mailbox;
    open_scene_with(12000);
    send_every_kind(replies);
    for (int reporter = B; network.in_flight || poll_waiting_ranks() || reporter >= A;) {
        if (!network.in_flight && reporter >= A) {
            network.now += SECOND / 8;
            poll_rank(reporter--);
        }
        struct event *event = network.in_flight ? network.flight[0] : NULL;
        if (event && event->kind == EVENT_FRAMES && event->frame.kind == kind && place-- == 0)
            is_damaged = do_damage(event, damage);
        if (event)
            deliver(0);
    }
    size_t malformed = stats_of(A).malformed + stats_of(B).malformed + stats_of(C).malformed;
    expect((malformed > 0) == is_damaged, "the damage was not counted");
    expect_ok(mfut_rpc_fence(network.rpc[C], &replies[5 + C]));
    int code = await_shutdown();
    expect(code == 0 || (code == MFUT_ERR_MPI && is_damaged), "shutdown stalled");
    scene.users = 0;
    close_network();
    for (int i = 0; i < FUTURES; i++) {
        expect(mfut_value(replies[i], NULL, NULL) != MFUT_ERR_PENDING, "a call was left pending");
        mfut_release(replies[i]);
    }
    drop(A);
    expect(scene.freed == scene.made && live_futures() == 0, "something is left");
    return is_damaged;
}

START_TEST(no_damaged_frame_of_any_kind_stalls_shutdown)
{
    enum { MOST_PLACES = 16 }; /* only control messages are more */
    for (int damage = 0; damage < (_i == FRAME_FRAGMENT ? DAMAGES : WRONG_TOTAL); damage++) {
        int place = 0;
        while (place < MOST_PLACES &&
               shut_down_after_damage((enum frame_kind)_i, place, (enum damage)damage))
            place++;
        const char *problem = take_problem();
        ck_assert_msg(!problem, "with damage %d: %s", damage, problem);
        ck_assert_msg(place > 0, "no frame of this kind was sent");
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, no_damaged_frame_of_any_kind_stalls_shutdown, FRAME_CALL,
                        FRAME_KINDS);
    add_format_tests(tests);
    tcase_add_loop_test(tests, a_malformed_call_or_reply_fails_alone, 0, 2);
    tcase_add_test(tests, a_malformed_remote_call_makes_a_failed_value);
    tcase_add_test(tests, a_repeated_remote_call_does_not_run_again);
    tcase_add_loop_test(tests, nonsense_is_counted_and_harms_no_call, 0,
                        sizeof nonsense / sizeof *nonsense);
    tcase_add_test(tests, a_short_reply_may_have_an_empty_list_of_references);
    tcase_add_test(tests, large_replies_to_no_call_do_not_block_later_ones);
    tcase_add_loop_test(tests, a_frame_cannot_lay_claim_to_a_value_that_is_yet_to_be_numbered, 0,
                        3);
    tcase_add_loop_test(tests, a_message_over_the_limit_fails_alone_and_lets_go_of_its_references,
                        0, 6);
}
