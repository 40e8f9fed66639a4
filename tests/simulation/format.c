/* The wire format itself. These tests are part of the suite of malformed frames. */
#include "format.h"

#include "simulation.h"

enum { RANKS = INT32_MAX };

static char filler[PACKET_CAPACITY];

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

static void give_some_runs(struct frame *frame)
{
    static unsigned char runs[PACKET_CAPACITY];
    frame->data = runs;
    for (int count = pick(4); count > 0; count--) {
        struct run_header run = {(uint32_t)some_number(UINT32_MAX), (uint32_t)draw(100),
                                 1 + draw(10)};
        struct run_header spelled = {htole32(run.mailbox), htole32(run.item_size),
                                     htole64(run.count)};
        memcpy(runs + frame->size, filler, wire_size_of_run(run));
        memcpy(runs + frame->size, &spelled, sizeof spelled);
        frame->size += wire_size_of_run(run);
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
                                  kind == FRAME_FRAGMENT || kind == FRAME_FENCE_LACKS)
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
    } else if (kind == FRAME_POSTS) {
        give_some_runs(&frame);
    } else if (kind == FRAME_FENCE_LACKS) {
        frame.extra = some_number(RANKS - 1) << 32;
        frame.extra |= some_number(RANKS);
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

void set_length(unsigned char *frame, size_t length)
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
    ck_assert_int_eq(FRAME_FENCE_LACKS, 18);
    ck_assert_uint_eq(mfi_wire_version, 2);
}
END_TEST

void add_format_tests(TCase *tests)
{
    tcase_add_test(tests, frames_survive_a_round_trip_and_no_cut_is_accepted);
    tcase_add_test(tests, version_2_is_spelled_as_documented);
}
