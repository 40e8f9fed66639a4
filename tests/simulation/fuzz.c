/* A libFuzzer target. Each input is decoded on its own, and then arrives as a packet at a rank that
 * has calls, values and handles of every kind for it to name. */
#include "network.h"

#include <stdio.h>

enum { RANKS = 3, VICTIM = 0, FORGER = 1, BYSTANDER = 2, MAX_MESSAGE = 2 * WIRE_INLINE };

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static struct fork next_fork(void *forks, size_t index)
{
    (void)index;
    return mfi_wire_next_fork(forks);
}

/* Gives the frame's bytes, in a block of exactly the size that the sender would reserve. */
static unsigned char *encode(const struct frame *frame, size_t *size)
{
    const unsigned char *forks = frame->forks;
    unsigned char *bytes = malloc(frame_bound(frame));
    if (!bytes)
        abort();
    *size = mfi_wire_encode(frame, next_fork, &forks, bytes);
    if (frame_has_transfer(frame))
        mfi_wire_set_tag(bytes + *size, frame->tag);
    return bytes;
}

/* A number has several spellings, so it is the second encoding that must equal the first. */
static void encode_twice(const struct frame *frame)
{
    struct frame again = {0};
    size_t size = 0, size_again = 0, used = 0;
    unsigned char *first = encode(frame, &size);
    if (expect(mfi_wire_decode(first, size, RANKS, &again, &used) == DECODED && used == size,
               "an encoded frame was refused")) {
        unsigned char *second = encode(&again, &size_again);
        expect(size == size_again && memcmp(first, second, size) == 0, "a frame changed");
        free(second);
    }
    free(first);
}

static void decode_all(const uint8_t *bytes, size_t size)
{
    for (size_t at = 0, used = 0; at < size; at += used) {
        struct frame frame = {0};
        if (mfi_wire_decode(bytes + at, size - at, RANKS, &frame, &used) == DECODED)
            encode_twice(&frame);
        if (!expect(used > 0 && used <= size - at, "a frame lies outside its packet"))
            return;
    }
}

static int echo(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)unused;
    return mfut_rpc_set_result(result, call->args);
}

static void check_bystander_is_served(void)
{
    int sent = 42;
    mfut_future *reply = NULL;
    const void *echoed = NULL;
    mfut_rpc_async(network.rpc[BYSTANDER], VICTIM, "e",
                   &(mfut_rpc_message){.data = &sent, .size = sizeof sent}, NULL, &reply);
    settle();
    expect(mfut_value(reply, &echoed, NULL) == 0 && *(const int *)echoed == sent,
           "another rank's call was harmed");
    mfut_release(reply);
}

static void receive(const uint8_t *bytes, size_t size)
{
    static const char large[WIRE_INLINE + 1];
    mfut_rref *rrefs[3] = {0};
    mfut_future *value = NULL;
    open_network(RANKS, MAX_MESSAGE);
    mfut_rpc *victim = network.rpc[VICTIM];
    for (int rank = 0; rank < RANKS; rank++)
        mfut_rpc_register(network.rpc[rank], "e", echo, NULL, NULL);

    mfut_create(&value);
    mfut_rref_create(victim, value, &rrefs[0]);
    mfut_rpc_remote(victim, FORGER, "e", NULL, NULL, &rrefs[1]);
    mfut_rpc_async(victim, FORGER, "e", &(mfut_rpc_message){large, sizeof large, rrefs, 2},
                   &(mfut_rpc_call_options){sizeof(mfut_rpc_call_options), 0, MFUT_RPC_BORROW},
                   NULL);
    expect(mfut_rref_to_here(rrefs[1], NULL) == 0, "the scene could not be set");

    inject(FORGER, VICTIM, bytes, size);
    deliver(network.in_flight - 1);
    mfut_set_result(value, large, sizeof large);
    mfut_rref_create(victim, value, &rrefs[2]);
    check_bystander_is_served();

    mfut_release(value);
    for (int i = 0; i < 3; i++)
        mfut_rref_release(rrefs[i]);
    settle();
    close_network();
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
