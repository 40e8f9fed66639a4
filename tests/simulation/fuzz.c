/* A libFuzzer target. Each input is decoded on its own, and then arrives as a packet at a rank that
 * has calls, values, handles, tickets, asks, a long frame, mailboxes, posts and a fence for it to
 * name. */
#include "network.h"

#include <stdio.h>

enum {
    RANKS = 3,
    VICTIM = 0,
    FORGER = 1,
    BYSTANDER = 2,
    MAX_MESSAGE = 2 * WIRE_INLINE,
    MAX_QUEUED = 12000
};

static struct simulated_pool pool;
static mfut_rpc_mailbox *mailboxes[RANKS];
static const char large[WIRE_INLINE + 1];

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room);

static struct fork fork_of(const void *frame, size_t index)
{
    const unsigned char *first = ((const struct frame *)frame)->forks, *forks = first;
    mfi_wire_next_fork(&forks);
    forks = first + index * (size_t)(forks - first);
    return mfi_wire_next_fork(&forks);
}

/* Into a block of exactly the size that the sender would reserve. Only padding may differ. */
static void encode_again(const struct frame *frame, const uint8_t *bytes, size_t size)
{
    if (!expect(wire_size(frame) == size, "a frame's size changed"))
        return;
    unsigned char *again = resize(NULL, size);
    wire_encode(frame, fork_of, frame, again);
    expect(memcmp(again, bytes, mfi_wire_length_with_parts(frame)) == 0, "a frame changed");
    free(again);
}

static void decode_all(const uint8_t *bytes, size_t size)
{
    for (size_t at = 0, used = 0; at < size; at += used) {
        struct frame frame = {0};
        if (wire_decode(bytes + at, size - at, RANKS, &frame, &used) == DECODED)
            encode_again(&frame, bytes + at, used);
        if (!expect(used > 0 && used <= size - at, "a frame lies outside its packet"))
            return;
    }
}

static struct id some_id(void)
{
    uint64_t number = draw(6);
    return (struct id){number, (uint32_t)draw(RANKS)};
}

static struct fork some_fork(const void *unused, size_t index)
{
    (void)unused;
    (void)index;
    struct fork fork = {.owner = (uint32_t)draw(RANKS)};
    fork.value = some_id();
    fork.id = some_id();
    return fork;
}

static void give_some_run(struct frame *frame)
{
    static unsigned char bytes[256];
    struct run_header run = {(uint32_t)draw(3), (uint32_t)draw(40), 1 + draw(4)};
    struct run_header spelled = {htole32(run.mailbox), htole32(run.item_size), htole64(run.count)};
    frame->data = memcpy(bytes, &spelled, sizeof spelled);
    frame->size = wire_size_of_run(run);
    frame->parts = frame->fork_count = 0;
    frame->number = draw(3);
}

/* Chance seldom gets a frame's length and parts to agree, so some mutations append such a frame. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed)
{
    enum { ALL_PARTS = 2 * PART_BULK - 1 };
    seed_draws(seed);
    struct frame frame = {
        .kind = (enum frame_kind)draw(FRAME_KINDS), .data = large, .name_size = 1};
    frame.parts = (unsigned)draw(ALL_PARTS + 1);
    frame.parts &= (unsigned)draw(ALL_PARTS + 1);
    frame.function = (unsigned)draw(FIRST_FUNCTION + 3);
    frame.number = draw(chance(80) ? 6 : 100);
    frame.extra = draw(chance(80) ? 6 : MAX_QUEUED);
    frame.name = &"epx"[draw(3)];
    frame.value = some_id();
    frame.fork = some_id();
    frame.fork_count = frame.parts & PART_FORKS ? draw(3) : 0;
    frame.size = frame.parts & PART_BULK ? sizeof large : chance(60) ? 0 : draw(100);
    frame.tag = (unsigned)draw(3);
    if (frame.kind == FRAME_POSTS && chance(80))
        give_some_run(&frame);
    size_t at = size / WIRE_ALIGNMENT * WIRE_ALIGNMENT;
    if (chance(70) || at + wire_size(&frame) > room)
        return LLVMFuzzerMutate(bytes, size, room);
    wire_encode(&frame, some_fork, NULL, bytes + at);
    return at + wire_size(&frame);
}

static int echo(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)unused;
    return mfut_rpc_set_result(result, call->args);
}

/* It reads all of its item. With a mailbox, it passes that on; without, an odd size fails. */
static int take_item(const void *item, size_t size, int source, void *onward)
{
    size_t alignment = (size | WIRE_ALIGNMENT) & -(size | WIRE_ALIGNMENT);
    expect(size == 0 || (uintptr_t)item % alignment == 0, "an item is not aligned");
    free(memcpy(resize(NULL, size + 1), item, size));
    return onward ? mfut_rpc_post(onward, source, item, size) : (int)(size % 2);
}

static void open_mailboxes(int rank)
{
    network.rpc[rank]->roster.post_budget = 3000;
    mfut_rpc_open_mailbox(network.rpc[rank], "a", take_item, NULL, &mailboxes[rank]);
    mfut_rpc_open_mailbox(network.rpc[rank], "b", take_item, mailboxes[rank], NULL);
}

static void settle_with_pool(void)
{
    do
        settle();
    while (run_next_task(&pool));
}

/* It has no credit for so much, and gets room once the forger's grants have lapsed. But a
 * call that has room keeps it until its references are confirmed, and a forged one may never be. */
static void check_bystander_is_served(void)
{
    static const int sent[1000] = {42};
    mfut_future *reply = NULL;
    const void *echoed = NULL;
    mfut_rpc_async(network.rpc[BYSTANDER], VICTIM, "e",
                   &(mfut_rpc_message){.data = sent, .size = sizeof sent}, NULL, &reply);
    for (int i = 0; i < 1000 && !mfut_done(reply); i++, network.now += SECOND)
        settle_with_pool();
    const mfut_rpc *victim = network.rpc[VICTIM];
    bool awaits_owner = victim->protocol.unconfirmed && victim->functions.callbacks.admitted;
    expect(mfut_done(reply) ? mfut_value(reply, &echoed, NULL) == 0 && *(const int *)echoed == *sent
                            : awaits_owner,
           "another rank's call was harmed");
    mfut_release(reply);
}

/* The forger has one grant that has lapsed and one that has not, and has begun a long frame. */
static void prepare_flow_control(void)
{
    struct frame ask = {FRAME_ASK, PART_EXTRA, FIRST_FUNCTION, .number = 1, .extra = 1000};
    inject_frame(FORGER, VICTIM, &ask, NULL);
    deliver(network.in_flight - 1);
    network.now += SECOND;
    ask.number++;
    ask.function++;
    inject_frame(FORGER, VICTIM, &ask, NULL);
    deliver(network.in_flight - 1);
    static const unsigned char start[] = {32, 0, 0, 0};
    inject_frame(FORGER, VICTIM,
                 &(struct frame){FRAME_FRAGMENT, PART_EXTRA, .number = 32, .data = start,
                                 .size = sizeof start},
                 NULL);
    deliver(network.in_flight - 1);
}

/* The victim has posts under way to the forger, and more that wait for its window. */
static void prepare_posts(mfut_future **fence)
{
    for (int i = 0; i < 2; i++)
        expect(try_post(mailboxes[VICTIM], FORGER, large, 1500) == 0, "a post was refused");
    mfut_rpc_fence(network.rpc[VICTIM], fence);
}

/* A forged frame can make the counts differ for ever, so the fence need not end. */
static void run_fence(mfut_future *fence)
{
    mfut_rpc_fence(network.rpc[FORGER], NULL);
    mfut_rpc_fence(network.rpc[BYSTANDER], NULL);
    for (int round = 0; round < 20 && !mfut_done(fence); round++)
        run_round();
    mfut_rpc_resume(network.rpc[VICTIM]);
}

static void receive(const uint8_t *bytes, size_t size)
{
    mfut_rref *rrefs[3] = {0};
    mfut_future *value = NULL, *fence = NULL;
    const struct limits limits[RANKS] = {{MAX_MESSAGE, MAX_QUEUED},
                                         {MAX_MESSAGE, (uint64_t)6 * MAX_QUEUED},
                                         {MAX_MESSAGE, MAX_QUEUED}};
    network.before_serving = open_mailboxes;
    open_network_with(RANKS, limits, true);
    mfut_rpc *victim = network.rpc[VICTIM];
    for (int rank = 0; rank < RANKS; rank++) {
        mfut_rpc_register(network.rpc[rank], "e", echo, NULL, NULL);
        mfut_rpc_register(network.rpc[rank], "p", echo, NULL, as_pool(&pool));
    }

    mfut_create(&value);
    mfut_rref_create(victim, value, &rrefs[0]);
    mfut_rpc_remote(victim, FORGER, "e", NULL, NULL, &rrefs[1]);
    mfut_rpc_async(victim, FORGER, "e", &(mfut_rpc_message){large, sizeof large, rrefs, 2},
                   &(mfut_rpc_call_options){sizeof(mfut_rpc_call_options), 0, MFUT_RPC_BORROW},
                   NULL);
    expect(mfut_rref_to_here(rrefs[1], NULL) == 0, "the scene could not be set");
    mfut_rpc_async(victim, FORGER, "p", &(mfut_rpc_message){.data = large, .size = WIRE_INLINE},
                   NULL, NULL);
    prepare_flow_control();
    prepare_posts(&fence);

    inject(FORGER, VICTIM, bytes, size);
    deliver(network.in_flight - 1);
    mfut_set_result(value, large, sizeof large);
    mfut_rref_create(victim, value, &rrefs[2]);
    check_bystander_is_served();
    run_fence(fence);

    mfut_release(value);
    for (int i = 0; i < 3; i++)
        mfut_rref_release(rrefs[i]);
    settle_with_pool();
    close_network();
    expect(mfut_done(fence), "a fence was left pending");
    mfut_release(fence);
}

/* Otherwise MPI's own memory would be reported as leaked. */
static void end_mpi(void)
{
    MPI_Finalize();
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    if (MPI_Init(argc, argv) != MPI_SUCCESS || mfut_init(NULL) != 0 || atexit(end_mpi) != 0)
        abort();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    mfut_stats stats = {.struct_size = sizeof stats};
    decode_all(bytes, size);
    receive(bytes, size);
    expect(mfut_get_stats(&stats) == 0 && stats.live_futures == 0, "a future is left");
    const char *problem = take_problem();
    if (problem) {
        fprintf(stderr, "%s\n", problem);
        abort();
    }
    return 0;
}
