#include "rpc/wire.h"

#include <mfut/runtime.h>

/* Weak, so that a test can play another version. */
__attribute__((weak)) const unsigned mfi_wire_version = 2;

enum { ID_SIZE = 12, FORK_SIZE = 4 + 2 * ID_SIZE, BULK_SIZE = 12 };

size_t mfi_wire_length_with_parts(const struct frame *frame)
{
    unsigned parts = frame->parts;
    return WIRE_HEADER + (parts & PART_EXTRA ? 8U : 0) +
           (parts & PART_NAME ? 1 + frame->name_size : 0) + (parts & PART_IDS ? 2U * ID_SIZE : 0) +
           (parts & PART_FORKS ? 4 + frame->fork_count * FORK_SIZE : 0) +
           (parts & PART_BULK ? BULK_SIZE : frame->size);
}

HOT_INLINE unsigned char *put_number(unsigned char *to, uint64_t number, size_t size)
{
    number = htole64(number);
    memcpy(to, &number, size);
    return to + size;
}

static unsigned char *put_id(unsigned char *to, struct id id)
{
    return put_number(put_number(to, id.rank, 4), id.number, 8);
}

static unsigned char *put_bytes(unsigned char *to, const void *bytes, size_t size)
{
    if (size)
        memcpy(to, bytes, size);
    return to + size;
}

void mfi_wire_encode_with_parts(const struct frame *frame, fork_source *forks, const void *arg,
                                unsigned char *to)
{
    unsigned char *end = to + WIRE_HEADER;
    if (frame->parts & PART_EXTRA)
        end = put_number(end, frame->extra, 8);
    if (frame->parts & PART_NAME)
        end = put_bytes(put_number(end, frame->name_size, 1), frame->name, frame->name_size);
    if (frame->parts & PART_IDS)
        end = put_id(put_id(end, frame->value), frame->fork);
    if (frame->parts & PART_FORKS)
        end = put_number(end, frame->fork_count, 4);
    for (size_t i = 0; i < frame->fork_count; i++) {
        struct fork fork = forks(arg, i);
        end = put_id(put_id(put_number(end, fork.owner, 4), fork.value), fork.id);
    }
    if (frame->parts & PART_BULK)
        end = put_number(put_number(end, frame->size, 8), frame->tag, 4);
    else
        end = put_bytes(end, frame->data, frame->size);
    size_t length = (size_t)(end - to);
    memset(end, 0, wire_round_up(length) - length);
    wire_put_header(to, frame, length);
}

/* After a fault everything reads as zero, so one check at the end is enough. */
struct reader {
    const unsigned char *at;
    size_t left;
    uint32_t ranks;
    bool failed;
};

static uint64_t fault(struct reader *reader)
{
    reader->failed = true;
    reader->left = 0;
    return 0;
}

HOT_INLINE const unsigned char *get_bytes(struct reader *reader, size_t size)
{
    const unsigned char *bytes = reader->at;
    if (size > reader->left) {
        fault(reader);
        return NULL;
    }
    reader->at += size;
    reader->left -= size;
    return bytes;
}

HOT_INLINE uint64_t get_number(struct reader *reader, size_t size, uint64_t most)
{
    uint64_t number = 0;
    const unsigned char *bytes = get_bytes(reader, size);
    if (bytes)
        memcpy(&number, bytes, size);
    return le64toh(number) <= most ? le64toh(number) : fault(reader);
}

static uint32_t get_rank(struct reader *reader)
{
    return (uint32_t)get_number(reader, 4, reader->ranks - 1);
}

static struct id get_id(struct reader *reader)
{
    uint32_t rank = get_rank(reader);
    return (struct id){get_number(reader, 8, UINT64_MAX), rank};
}

static struct fork get_fork(struct reader *reader)
{
    struct fork fork = {.owner = get_rank(reader)};
    fork.value = get_id(reader);
    fork.id = get_id(reader);
    return fork;
}

struct fork mfi_wire_next_fork(const unsigned char **forks)
{
    struct reader reader = {.at = *forks, .left = FORK_SIZE, .ranks = UINT32_MAX};
    *forks += FORK_SIZE;
    return get_fork(&reader);
}

static void get_parts(struct reader *reader, struct frame *frame)
{
    if (frame->parts & PART_EXTRA)
        frame->extra = get_number(reader, 8, UINT64_MAX);
    if (frame->parts & PART_NAME) {
        frame->name_size = get_number(reader, 1, WIRE_MAX_NAME);
        frame->name = (const char *)get_bytes(reader, frame->name_size);
        if (!frame->name || frame->name_size == 0 || memchr(frame->name, 0, frame->name_size))
            fault(reader);
    }
    if (frame->parts & PART_IDS) {
        frame->value = get_id(reader);
        frame->fork = get_id(reader);
    }
    if (frame->parts & PART_FORKS)
        frame->fork_count = get_number(reader, 4, WIRE_MAX_FORKS);
    frame->forks = reader->at;
    for (size_t i = 0; i < frame->fork_count && !reader->failed; i++)
        get_fork(reader);
    frame->size = reader->left;
    frame->data = reader->at;
    if (!(frame->parts & PART_BULK))
        return;
    frame->data = NULL;
    frame->size = get_number(reader, 8, PTRDIFF_MAX);
    frame->tag = (unsigned)get_number(reader, 4, UINT32_MAX);
    if (frame->size <= WIRE_INLINE || reader->left)
        fault(reader);
}

static bool has_whole_runs(const struct frame *frame)
{
    const unsigned char *bytes = frame->data;
    size_t at = 0;
    while (at + sizeof(struct run_header) <= frame->size) {
        struct run_header run = wire_run_at(bytes + at);
        if (run.count == 0 || run.count > (frame->size - at) / stride_of(run.item_size))
            return false;
        at += wire_size_of_run(run);
    }
    return at == frame->size;
}

static bool makes_sense(const struct frame *frame)
{
    bool has_name = frame->parts & PART_NAME;
    int code = (int)(uint32_t)frame->extra;
    switch (frame->kind) {
    case FRAME_CALL:
    case FRAME_REMOTE:
    case FRAME_ASK:
        return has_name == (frame->function == FUNCTION_UNKNOWN);
    case FRAME_FUNCTION_ID:
        return frame->function >= FIRST_FUNCTION;
    case FRAME_FAILURE:
        return frame->extra <= UINT32_MAX && code != 0 && code != MFUT_ERR_PENDING;
    case FRAME_CONTROL:
        return frame->extra < CONTROL_KINDS;
    case FRAME_FRAGMENT:
        return frame->number <= WIRE_MAX_FRAME && frame->extra <= frame->number &&
               frame->size <= frame->number - frame->extra;
    case FRAME_POSTS:
        return has_whole_runs(frame);
    case FRAME_FENCE_LACKS:
        return frame->extra <= (uint64_t)INT32_MAX << 32 && (uint32_t)frame->extra <= INT32_MAX;
    default:
        return true;
    }
}

enum decoding mfi_wire_decode_parts(struct frame *frame, uint32_t ranks)
{
    enum { BODY = PART_FORKS | PART_BULK };
    static const struct {
        unsigned required, optional;
        size_t most_data;
    } rules[FRAME_KINDS] = {[FRAME_CALL] = {0, PART_EXTRA | PART_NAME | BODY, WIRE_INLINE},
                            [FRAME_REMOTE] = {0, PART_EXTRA | PART_NAME | BODY, WIRE_INLINE},
                            [FRAME_FETCH] = {PART_IDS, PART_EXTRA, 0},
                            [FRAME_READY] = {PART_IDS, PART_EXTRA, 0},
                            [FRAME_REPLY] = {0, BODY, WIRE_INLINE},
                            [FRAME_FAILURE] = {PART_EXTRA, 0, WIRE_MAX_TEXT},
                            [FRAME_CONTROL] = {PART_EXTRA | PART_IDS, 0, 0},
                            [FRAME_FUNCTION_ID] = {PART_NAME, 0, 0},
                            [FRAME_ASK] = {PART_EXTRA, PART_NAME, 0},
                            [FRAME_FRAGMENT] = {PART_EXTRA, 0, WIRE_MAX_FRAME},
                            [FRAME_POSTS] = {0, 0, WIRE_MAX_FRAME},
                            [FRAME_FENCE_LACKS] = {PART_EXTRA, 0, 0}};
    if (frame->kind < FRAME_CALL || frame->kind >= FRAME_KINDS)
        return UNREADABLE_FRAME;
    if ((frame->parts & ~rules[frame->kind].optional) != rules[frame->kind].required)
        return MALFORMED_FRAME;
    struct reader reader = {.at = frame->data, .left = frame->size, .ranks = ranks};
    frame->extra = 0;
    get_parts(&reader, frame);
    bool fits = frame->parts & PART_BULK || frame->size <= rules[frame->kind].most_data;
    return !reader.failed && fits && makes_sense(frame) ? DECODED : MALFORMED_FRAME;
}
