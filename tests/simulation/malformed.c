/* The wire format, and what a rank does with bytes that break it. */
#include "harness.h"
#include "simulation.h"

const struct plan plan = {.name = "malformed", .ranks = "1", .levels = "single"};

enum { RANKS = INT32_MAX };

static char filler[SCENE_MAX_MESSAGE];

/* Of every magnitude, and often the largest. */
static uint64_t some_number(uint64_t most)
{
    uint64_t number = ((uint64_t)draw(UINT32_MAX) << 32 | draw(UINT32_MAX)) >> draw(64);
    return chance(10) || number > most ? most : number;
}

static struct id some_id(void)
{
    uint64_t number = some_number(UINT64_MAX);
    return (struct id){number, (uint32_t)some_number(RANKS - 1)};
}

static bool same_id(struct id one, struct id other)
{
    return one.rank == other.rank && one.number == other.number;
}

static struct fork listed_fork(const void *forks, size_t index)
{
    return ((const struct fork *)forks)[index];
}

static void give_some_name(struct frame *frame)
{
    frame->parts |= PART_NAME;
    frame->name = "a name";
    frame->name_size = 1 + draw(6);
    if (chance(20)) {
        static char longest[WIRE_MAX_NAME];
        frame->name = memset(longest, 'n', sizeof longest);
        frame->name_size = sizeof longest;
    }
}

static struct frame some_frame(struct fork forks[4])
{
    enum frame_kind kind = (enum frame_kind)(FRAME_CALL + draw(FRAME_KINDS - FRAME_CALL));
    struct frame frame = {.kind = kind, .data = filler};
    bool has_function = kind <= FRAME_REMOTE || kind == FRAME_ASK;
    frame.number = some_number(UINT64_MAX);
    frame.extra = some_number(UINT64_MAX);
    frame.value = some_id();
    frame.fork = some_id();
    frame.tag = (unsigned)some_number(UINT32_MAX);
    if (kind == FRAME_FUNCTION_ID || (has_function && chance(50)))
        frame.function = FIRST_FUNCTION + (unsigned)some_number(LAST_FUNCTION - FIRST_FUNCTION);
    if (kind == FRAME_FUNCTION_ID || (has_function && !frame.function))
        give_some_name(&frame);
    if (kind == FRAME_FETCH || kind == FRAME_READY || kind == FRAME_CONTROL)
        frame.parts |= PART_IDS;
    if (kind <= FRAME_READY ? chance(50)
                            : kind == FRAME_FAILURE || kind == FRAME_CONTROL || kind == FRAME_ASK ||
                                  kind == FRAME_FRAGMENT)
        frame.parts |= PART_EXTRA;

    if (kind <= FRAME_REMOTE || kind == FRAME_REPLY) {
        size_t size = some_number(chance(50) ? PTRDIFF_MAX : WIRE_INLINE);
        frame_set_body(&frame, filler, size, draw(5));
    } else if (kind == FRAME_FAILURE) {
        frame.extra = chance(50) ? (uint32_t)INT32_MIN : 1 + draw(INT32_MAX);
        frame.size = some_number(WIRE_INLINE);
    } else if (kind == FRAME_CONTROL) {
        frame.extra = draw(CONTROL_KINDS);
    } else if (kind == FRAME_FRAGMENT) {
        frame.size = some_number(WIRE_INLINE);
        frame.extra = some_number(WIRE_MAX_FRAME / 2);
        frame.number = frame.extra + frame.size + draw(2);
    }
    for (size_t i = 0; i < frame.fork_count; i++)
        forks[i] = (struct fork){some_id().rank, some_id(), some_id()};
    return frame;
}

static void expect_same(const struct frame *sent, const struct fork forks[], struct frame got)
{
    unsigned parts = sent->parts;
    if (!expect(got.kind == sent->kind && got.parts == parts && got.function == sent->function &&
                    got.number == sent->number && got.size == sent->size &&
                    got.fork_count == sent->fork_count,
                "a frame changed"))
        return;
    expect(!(parts & PART_EXTRA) || got.extra == sent->extra, "the extra number changed");
    expect(!(parts & PART_NAME) ||
               (got.name_size == sent->name_size && !memcmp(got.name, sent->name, got.name_size)),
           "a name changed");
    expect(!(parts & PART_IDS) ||
               (same_id(got.value, sent->value) && same_id(got.fork, sent->fork)),
           "an id changed");
    expect(parts & PART_BULK ? got.tag == sent->tag : !memcmp(got.data, sent->data, got.size),
           "data changed");
    for (size_t i = 0; i < got.fork_count; i++) {
        struct fork fork = mfi_wire_next_fork(&got.forks);
        expect(fork.owner == forks[i].owner && same_id(fork.value, forks[i].value) &&
                   same_id(fork.id, forks[i].id),
               "a fork changed");
    }
}

static size_t length_of(const unsigned char *frame)
{
    struct frame_header header;
    memcpy(&header, frame, sizeof header);
    return le32toh(header.length);
}

static void set_length(unsigned char *frame, size_t length)
{
    for (int i = 0; i < 4; i++)
        frame[i] = (unsigned char)(length >> 8 * i);
}

/* Data that travels in a frame is whatever its length leaves over, so only that may change. */
START_TEST(frames_survive_a_round_trip_and_no_cut_is_accepted)
{
    static unsigned char bytes[PACKET_CAPACITY];
    seed_draws(test_seed());
    for (size_t i = 0; i < sizeof bytes; i++)
        filler[i] = (char)draw(256);
    for (int round = 0; round < 20000; round++) {
        struct fork forks[4];
        struct frame sent = some_frame(forks), got = {0};
        size_t size = wire_size(&sent), used = 0;
        wire_encode(&sent, listed_fork, forks, bytes);
        if (expect(wire_decode(bytes, size + 1, RANKS, &got, &used) == DECODED && used == size,
                   "a frame was refused"))
            expect_same(&sent, forks, got);

        expect(wire_decode(bytes, draw(size), RANKS, &got, &used) != DECODED, "a cut went unseen");
        size_t without_data = length_of(bytes) - (sent.parts & PART_BULK ? 0 : sent.size);
        set_length(bytes, chance(50) ? draw(without_data) : size + 1);
        expect(wire_decode(bytes, size + 1, RANKS, &got, &used) != DECODED,
               "a wrong length went unseen");
    }
    assert_no_problem();
}
END_TEST

/* If this has to change, so does the version. */
START_TEST(version_2_is_spelled_as_documented)
{
    /* clang-format off */
    static const unsigned char named[] = {
        62, 0, 0, 0,  1,  11,  0, 0,  44, 1, 0, 0, 0, 0, 0, 0, /* length, kind, parts, id, number */
        7, 0, 0, 0, 0, 0, 0, 0,                                /* the ticket */
        1, 'f',
        1, 0, 0, 0,  2, 0, 0, 0,                               /* one fork, and its owner */
        1, 0, 0, 0,  5, 0, 0, 0, 0, 0, 0, 0,                   /* its value */
        0, 0, 0, 0,  6, 0, 0, 0, 0, 0, 0, 0,                   /* its id */
        'd', 'a', 't', 'a', 0, 0};
    static const unsigned char bulk[] = {
        28, 0, 0, 0,  2,  16,  3, 1,  9, 0, 0, 0, 0, 0, 0, 0,
        0, 0, 1, 0, 0, 0, 0, 0,  8, 0, 0, 0,                   /* the size, and the tag */
        0, 0, 0, 0};
    static const unsigned char control[] = {
        48, 0, 0, 0,  7,  5,  0, 0,  4, 0, 0, 0, 0, 0, 0, 0,
        3, 0, 0, 0, 0, 0, 0, 0,                                /* a deletion */
        1, 0, 0, 0,  5, 0, 0, 0, 0, 0, 0, 0,                   /* the value */
        0, 0, 0, 0,  6, 0, 0, 0, 0, 0, 0, 0};                  /* the fork */
    /* clang-format on */
    struct fork fork = {2, {.rank = 1, .number = 5}, {.rank = 0, .number = 6}};
    const struct {
        const unsigned char *bytes;
        size_t size;
        struct frame frame;
    } spellings[] = {
        {named,
         sizeof named,
         {FRAME_CALL, PART_EXTRA | PART_NAME | PART_FORKS, .number = 300, .data = "data", .size = 4,
          .fork_count = 1, .extra = 7, .name = "f", .name_size = 1}},
        {bulk, sizeof bulk, {FRAME_REMOTE, PART_BULK, 259, 9, .size = 65536, .tag = 8}},
        {control,
         sizeof control,
         {FRAME_CONTROL, PART_EXTRA | PART_IDS, .number = 4, .extra = CONTROL_DELETE,
          .value = fork.value, .fork = fork.id}}};
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++) {
        unsigned char bytes[128];
        ck_assert_uint_eq(wire_size(&spellings[i].frame), spellings[i].size);
        wire_encode(&spellings[i].frame, listed_fork, &fork, bytes);
        ck_assert_mem_eq(bytes, spellings[i].bytes, spellings[i].size);
    }
    ck_assert_int_eq(FRAME_FRAGMENT, 13);
    ck_assert_uint_eq(mfi_wire_version, 2);
}
END_TEST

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
    {.frame = {FRAME_FAILURE, PART_EXTRA}}, /* with no code */
    {.frame = CONTROL(CONTROL_KINDS, .fork = {1, B})},
    {.frame = CONTROL(CONTROL_FORK_REQUEST, .value = {1, SCENE_RANKS})}, /* no such rank */
    {.frame = CONTROL(CONTROL_CONFIRM, .fork = {9, A})},                 /* no such fork */
    {.frame = CONTROL(CONTROL_CHILD_ACCEPT, .fork = {9, A})},
    {.frame = CONTROL(CONTROL_DELETE, .fork = {9, A})},
    {.frame = {FRAME_FUNCTION_ID, PART_NAME, FUNCTION_OF_FETCHES, .name = "f", .name_size = 1}},
    {.frame = {FRAME_CREDIT, .number = 1}}, /* that was never used */
    {.frame = {FRAME_ASK, PART_EXTRA}},     /* for no function */
    {.frame = {FRAME_GRANT, .number = 1}},  /* that nobody asked for */
    {.frame = {FRAME_DECLINE, .number = 1}},
    {.frame = {FRAME_FRAGMENT, PART_EXTRA, .number = 9, .data = "x", .size = 1,
               .extra = 8}}, /* with no beginning */
    {.frame = {FRAME_FRAGMENT, PART_EXTRA, .number = WIRE_MAX_FRAME + 1, .data = "x", .size = 1}},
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

/* Has every kind of frame sent, and bulk transfers both ways. Nothing has a timeout. */
static void send_every_kind(mfut_future *replies[5])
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
    mfut_future *replies[5];
    bool is_damaged = false;
    open_scene_with(12000);
    send_every_kind(replies);
    while (network.in_flight || poll_waiting_ranks()) {
        struct event *event = network.in_flight ? network.flight[0] : NULL;
        if (event && event->kind == EVENT_FRAMES && event->frame.kind == kind && place-- == 0)
            is_damaged = do_damage(event, damage);
        if (event)
            deliver(0);
    }
    size_t malformed = stats_of(A).malformed + stats_of(B).malformed + stats_of(C).malformed;
    expect((malformed > 0) == is_damaged, "the damage was not counted");
    int code = await_shutdown();
    expect(code == 0 || (code == MFUT_ERR_MPI && is_damaged), "shutdown stalled");
    scene.users = 0;
    close_network();
    for (int i = 0; i < 5; i++) {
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
    tcase_add_test(tests, frames_survive_a_round_trip_and_no_cut_is_accepted);
    tcase_add_test(tests, version_2_is_spelled_as_documented);
    tcase_add_loop_test(tests, a_malformed_call_or_reply_fails_alone, 0, 2);
    tcase_add_test(tests, a_malformed_remote_call_makes_a_failed_value);
    tcase_add_test(tests, a_repeated_remote_call_does_not_run_again);
    tcase_add_loop_test(tests, nonsense_is_counted_and_harms_no_call, 0,
                        sizeof nonsense / sizeof *nonsense);
    tcase_add_test(tests, large_replies_to_no_call_do_not_block_later_ones);
    tcase_add_loop_test(tests, a_frame_cannot_lay_claim_to_a_value_that_is_yet_to_be_numbered, 0,
                        3);
    tcase_add_loop_test(tests, a_message_over_the_limit_fails_alone_and_lets_go_of_its_references,
                        0, 6);
}
