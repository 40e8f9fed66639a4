/* The wire format: a packet is a run of frames. docs/rpc-protocol.md describes each. */
#ifndef MFUT_RPC_WIRE_H
#define MFUT_RPC_WIRE_H

#include "rpc/protocol.h"

#include <endian.h>
#include <string.h>

/* Ranks compare this when a group is created. Any change to the format raises it. */
extern const unsigned mfi_wire_version;

enum frame_kind {
    FRAME_CALL = 1,
    FRAME_REMOTE,
    FRAME_FETCH,
    FRAME_READY,
    FRAME_REPLY,
    FRAME_FAILURE,
    FRAME_CONTROL,
    FRAME_FUNCTION_ID,
    FRAME_CREDIT,
    FRAME_ASK,
    FRAME_GRANT,
    FRAME_DECLINE,
    FRAME_FRAGMENT,
    FRAME_WITHDRAW,
    FRAME_POSTS,
    FRAME_POST_CREDIT,
    FRAME_IN_FENCE,
    FRAME_FENCE_LACKS,
    FRAME_KINDS
};

/* What may stand between a frame's header and its data, in this order. */
enum { PART_EXTRA = 1, PART_NAME = 2, PART_IDS = 4, PART_FORKS = 8, PART_BULK = 16 };

enum {
    WIRE_HEADER = 16,
    WIRE_ALIGNMENT = 16, /* of each frame in its packet */
    WIRE_MAX_NAME = 255,
    WIRE_MAX_FORKS = 262144,
    WIRE_MAX_TEXT = 1 << 20,
    WIRE_MAX_ITEM = 1 << 30,
    WIRE_MAX_FRAME = WIRE_MAX_ITEM + 2 * WIRE_HEADER,
    WIRE_INLINE = 7000 /* the most bytes of arguments or a result that travel inside a frame */
};

/* A function's id is its callee's choice. Fetches go as calls of a function that every rank has. */
enum { FUNCTION_UNKNOWN, FUNCTION_OF_FETCHES, FIRST_FUNCTION, LAST_FUNCTION = UINT16_MAX };

/* A decoded frame points into its packet. */
struct frame {
    enum frame_kind kind;
    unsigned parts;
    unsigned function;
    uint64_t number;
    const void *data; /* NULL in a decoded frame with PART_BULK */
    size_t size;
    size_t fork_count;

    /* Each of the rest means something only with its part. */
    uint64_t extra;
    const char *name; /* not terminated */
    size_t name_size;
    struct id value, fork;
    const unsigned char *forks; /* encoded */
    unsigned tag;               /* of the bulk transfer that brings the data */
};

/* On the wire, with the low byte of each field first. */
struct frame_header {
    uint32_t length; /* without the padding behind the frame */
    uint8_t kind, parts;
    uint16_t function;
    uint64_t number;
};
_Static_assert(sizeof(struct frame_header) == WIRE_HEADER, "a header has no padding");

/* The data of FRAME_POSTS is runs of items, each run with this header and padded as a frame is. */
struct run_header {
    uint32_t mailbox, item_size;
    uint64_t count;
};
_Static_assert(sizeof(struct run_header) == WIRE_ALIGNMENT, "items are aligned as frames are");

/* An empty item takes a byte, so that their number is bounded as that of others is. */
HOT_INLINE size_t stride_of(size_t item_size)
{
    return item_size ? item_size : 1;
}

static inline struct run_header wire_run_at(const unsigned char *bytes)
{
    struct run_header run;
    memcpy(&run, bytes, sizeof run);
    return (struct run_header){le32toh(run.mailbox), le32toh(run.item_size), le64toh(run.count)};
}

HOT_INLINE size_t wire_round_up(size_t size)
{
    return (size + WIRE_ALIGNMENT - 1) & ~(size_t)(WIRE_ALIGNMENT - 1);
}

/* For arguments or a result. */
HOT_INLINE void frame_set_body(struct frame *frame, const void *data, size_t size, size_t forks)
{
    frame->data = data;
    frame->size = size;
    frame->fork_count = forks;
    frame->parts |= (forks ? PART_FORKS : 0) | (size > WIRE_INLINE ? PART_BULK : 0);
}

size_t mfi_wire_length_with_parts(const struct frame *frame);

/* The room that a frame takes in a packet. */
HOT_INLINE size_t wire_size(const struct frame *frame)
{
    return wire_round_up(likely(!frame->parts) ? WIRE_HEADER + frame->size
                                               : mfi_wire_length_with_parts(frame));
}

HOT_INLINE void wire_put_header(unsigned char *to, const struct frame *frame, size_t length)
{
    struct frame_header header = {htole32((uint32_t)length), (uint8_t)frame->kind,
                                  (uint8_t)frame->parts, htole16((uint16_t)frame->function),
                                  htole64(frame->number)};
    memcpy(to, &header, sizeof header);
}

/* Gives the fork at an index. Encoding asks for each once, in order. */
typedef struct fork fork_source(const void *arg, size_t index);

void mfi_wire_encode_with_parts(const struct frame *frame, fork_source *forks, const void *arg,
                                unsigned char *to);

/* Writes wire_size(frame) bytes. */
HOT_INLINE void wire_encode(const struct frame *frame, fork_source *forks, const void *arg,
                            unsigned char *to)
{
    if (unlikely(frame->parts)) {
        mfi_wire_encode_with_parts(frame, forks, arg, to);
        return;
    }
    size_t size = frame->size;
    wire_put_header(to, frame, WIRE_HEADER + size);
    if (size == 0)
        return;
    memset(to + wire_round_up(size), 0, WIRE_ALIGNMENT); /* the padding */
    memcpy(to + WIRE_HEADER, frame->data, size);
}

enum decoding {
    DECODED,
    MALFORMED_FRAME, /* only its kind and number can be trusted */
    UNREADABLE_FRAME
};

/* For a frame whose header has been read, and whose data stands for all behind that. */
enum decoding mfi_wire_decode_parts(struct frame *frame, uint32_t ranks);

/* Decodes the first frame of some bytes, for a group of `ranks`. *used is how many belong to it,
 * and is at least 1 if there are any. Every length, count and rank is checked. */
HOT_INLINE enum decoding wire_decode(const unsigned char *bytes, size_t size, uint32_t ranks,
                                     struct frame *frame, size_t *used)
{
    struct frame_header header;
    *used = size;
    if (unlikely(size < WIRE_HEADER))
        return UNREADABLE_FRAME;
    memcpy(&header, bytes, sizeof header);
    size_t length = le32toh(header.length);
    frame->kind = (enum frame_kind)header.kind;
    frame->parts = header.parts;
    frame->function = le16toh(header.function);
    frame->number = le64toh(header.number);
    frame->data = bytes + WIRE_HEADER;
    frame->size = length - WIRE_HEADER;
    frame->fork_count = 0;
    if (unlikely(length < WIRE_HEADER || wire_round_up(length) > size))
        return UNREADABLE_FRAME;
    *used = wire_round_up(length);
    bool is_plain = header.kind == FRAME_CALL ? header.function != 0 : header.kind == FRAME_REPLY;
    if (likely(is_plain && !header.parts && frame->size <= WIRE_INLINE))
        return DECODED;
    return mfi_wire_decode_parts(frame, ranks);
}

/* The room that a run takes, with its header. */
static inline size_t wire_size_of_run(struct run_header run)
{
    return sizeof run + wire_round_up((size_t)run.count * stride_of(run.item_size));
}

/* Reads the next of a decoded frame's forks. */
struct fork mfi_wire_next_fork(const unsigned char **forks);

#endif
