/* The wire format, and what a rank does with bytes that break it. */
#include "harness.h"
#include "simulation.h"

const struct plan plan = {.name = "malformed", .ranks = "1", .levels = "single"};

enum { RANKS = INT32_MAX };

static char filler[SCENE_MAX_MESSAGE];

/* Of every encoded length, and often the largest. */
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

static struct fork listed_fork(void *forks, size_t index)
{
    return ((struct fork *)forks)[index];
}

static struct frame some_frame(struct fork forks[4])
{
    struct frame frame = {.kind = (enum frame_kind)(FRAME_CALL + draw(FRAME_NOTE)),
                          .name = filler,
                          .data = filler + 1,
                          .code = chance(50) ? INT32_MIN : 1 + (int)draw(INT32_MAX)};
    frame.number = some_number(UINT64_MAX);
    frame.value = some_id();
    frame.tag = (unsigned)some_number(UINT16_MAX);
    frame.note = (struct note){(enum note_kind)draw(NOTE_KINDS), some_id(), some_id()};
    if (frame.kind == FRAME_CALL || frame.kind == FRAME_REMOTE)
        frame.name_size = some_number(WIRE_MAX_NAME);
    if (frame.kind == FRAME_FAILURE || frame_has_body(&frame))
        frame.size = some_number(frame_has_body(&frame) && chance(50) ? PTRDIFF_MAX : WIRE_INLINE);
    frame.fork_count = frame_has_body(&frame) ? draw(5) : 0;
    for (size_t i = 0; i < frame.fork_count; i++)
        forks[i] = (struct fork){some_id().rank, some_id(), some_id()};
    return frame;
}

static void expect_same(const struct frame *sent, const struct fork forks[], struct frame got)
{
    if (!expect(got.kind == sent->kind && got.number == sent->number && got.size == sent->size &&
                    got.name_size == sent->name_size && got.fork_count == sent->fork_count,
                "a frame changed"))
        return;
    expect(!got.name_size || !memcmp(got.name, sent->name, got.name_size), "a name changed");
    expect(frame_has_transfer(sent) ? got.tag == sent->tag
                                    : !got.size || !memcmp(got.data, sent->data, got.size),
           "data changed");
    expect(got.kind != FRAME_FETCH || same_id(got.value, sent->value), "a fetch changed");
    expect(got.kind != FRAME_FAILURE || got.code == sent->code, "a code changed");
    expect(got.kind != FRAME_NOTE ||
               (got.note.kind == sent->note.kind && same_id(got.note.fork, sent->note.fork) &&
                same_id(got.note.value, sent->note.value)),
           "a note changed");
    for (size_t i = 0; i < got.fork_count; i++) {
        struct fork fork = mfi_wire_next_fork(&got.forks);
        expect(fork.owner == forks[i].owner && same_id(fork.value, forks[i].value) &&
                   same_id(fork.id, forks[i].id),
               "a fork changed");
    }
}

static void set_length(unsigned char *frame, size_t length)
{
    for (int i = 0; i < 3; i++)
        frame[1 + i] = (unsigned char)(length >> 8 * i);
}

START_TEST(frames_survive_a_round_trip_and_no_other_length_is_accepted)
{
    static unsigned char bytes[PACKET_CAPACITY];
    seed_draws(test_seed());
    for (size_t i = 0; i < sizeof bytes; i++)
        filler[i] = (char)draw(256);
    for (int round = 0; round < 20000; round++) {
        struct fork forks[4];
        struct frame sent = some_frame(forks), got = {0};
        size_t size = mfi_wire_encode(&sent, listed_fork, forks, bytes), used = 0;
        if (frame_has_transfer(&sent))
            mfi_wire_set_tag(bytes + size, sent.tag);
        expect(size <= frame_bound(&sent), "a frame is over its bound");
        if (expect(mfi_wire_decode(bytes, size + 1, RANKS, &got, &used) == DECODED && used == size,
                   "a frame was refused"))
            expect_same(&sent, forks, got);

        size_t other = draw(size);
        expect(mfi_wire_decode(bytes, other, RANKS, &got, &used) != DECODED, "a cut went unseen");
        set_length(bytes, chance(50) ? other : size + 1);
        expect(mfi_wire_decode(bytes, size + 1, RANKS, &got, &used) != DECODED,
               "a wrong length went unseen");
    }
    assert_no_problem();
}
END_TEST

/* If this has to change, so does the version. */
START_TEST(version_1_is_spelled_as_documented)
{
    static const unsigned char spelled[] = {0x81, 19, 0, 0, 0xac, 2,   1,   'f', 1,  2,
                                            1,    5,  0, 6, 4,    'd', 'a', 't', 'a'};
    struct frame frame = {.kind = FRAME_CALL,
                          .number = 300,
                          .name = "f",
                          .name_size = 1,
                          .fork_count = 1,
                          .data = "data",
                          .size = 4};
    unsigned char bytes[128];
    struct fork fork = {2, {.rank = 1, .number = 5}, {.rank = 0, .number = 6}};
    ck_assert_uint_eq(mfi_wire_encode(&frame, listed_fork, &fork, bytes), sizeof spelled);
    ck_assert_mem_eq(bytes, spelled, sizeof spelled);
    ck_assert_uint_eq(mfi_wire_version, 1);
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

/* Three calls share a packet, as do their replies. The middle one's data claims a byte too many. */
START_TEST(a_malformed_call_or_reply_fails_alone)
{
    open_scene();
    network.weather.whole = 100;
    mfut_future *replies[] = {echo(A, 1, MFUT_RPC_MORE), echo(A, 1, MFUT_RPC_MORE), echo(A, 1, 0)};
    if (_i)
        deliver(0);
    struct event *packet = network.flight[0];
    expect(network.in_flight == 1, "they share no packet");
    packet->bytes[packet->size / 3 * 2 - 2]++;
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
    network.flight[0]->bytes[network.flight[0]->size - 1]++;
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

static const struct nonsense {
    size_t size;
    unsigned char bytes[24];
} nonsense[] = {
    {1, {FRAME_CALL}},
    {5, {0, 5, 0, 0, 0}},                                    /* no such kind */
    {5, {FRAME_NOTE + 1, 5, 0, 0, 0}},                       /* nor this */
    {6, {FRAME_REPLY, 6, 0, 0, 0, 0}},                       /* to a call made to another rank */
    {6, {FRAME_REPLY, 6, 0, 0, 99, 0}},                      /* to no call */
    {6, {FRAME_REPLY, 0xff, 0xff, 0xff, 99, 0}},             /* longer than its packet */
    {10, {FRAME_NOTE, 10, 0, 0, 0, NOTE_KINDS, 0, 1, 0, 1}}, /* no such note */
    {10, {FRAME_NOTE, 10, 0, 0, 0, NOTE_FORK_REQUEST, 0, 1, SCENE_RANKS, 1}}, /* no such rank */
    {10, {FRAME_NOTE, 10, 0, 0, 0, NOTE_CONFIRM, 0, 9, 0, 0}},                /* no such fork */
    {10, {FRAME_NOTE, 10, 0, 0, 0, NOTE_CHILD_ACCEPT, 0, 9, 0, 0}},
    {10, {FRAME_NOTE, 10, 0, 0, 0, NOTE_DELETE, 0, 9, 0, 0}},
    {14, {FRAME_CALL, 14, 0, 0, 255, 255, 255, 255, 255, 255, 255, 255, 255, 2}}, /* over 64 bits */
};

START_TEST(nonsense_is_counted_and_harms_no_call)
{
    open_scene();
    mfut_future *reply = echo(A, 1, 0);
    inject(B, A, nonsense[_i].bytes, nonsense[_i].size);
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
    static const unsigned char fetch_of_first_value[] = {FRAME_FETCH, 7, 0, 0, 99, A, 1};
    mfut_future *value = NULL;
    mfut_rref *rref = NULL;
    open_scene();
    expect_ok(mfut_create(&value));
    expect_ok(mfut_set_result(value, filler, LARGE));
    expect_ok(mfut_rref_create(network.rpc[A], value, &rref));
    for (int i = 0; i < STRAYS; i++)
        inject(C, A, fetch_of_first_value, sizeof fetch_of_first_value);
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
    static const struct nonsense claims[] = {
        {7, {FRAME_FETCH, 7, 0, 0, 0, A, 1}},
        {10, {FRAME_NOTE, 10, 0, 0, 0, NOTE_FORK_REQUEST, B, 1, A, 1}},
        {14, {0x80 | FRAME_CALL, 14, 0, 0, 0, 1, 'f', 1, A, A, 1, B, 1, 0}}};
    mfut_future *value = NULL;
    open_scene();
    inject(B, A, claims[_i].bytes, claims[_i].size);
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
    network.rpc[_i % 2 ? A : C]->roster.max_message = size - 1;
    settle();
    expect_outcome(over, MFUT_ERR_LIMIT, "max_message");
    expect_outcome(within, 0, "");
    finish_scene();
    assert_no_problem();
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, frames_survive_a_round_trip_and_no_other_length_is_accepted);
    tcase_add_test(tests, version_1_is_spelled_as_documented);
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
