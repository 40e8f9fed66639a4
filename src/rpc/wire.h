/* The wire format: a packet is a run of frames. docs/rpc-protocol.md describes each. */
#ifndef MFUT_RPC_WIRE_H
#define MFUT_RPC_WIRE_H

#include "rpc/protocol.h"

/* Ranks compare this when a group is created. Any change to the format raises it. */
extern const unsigned mfi_wire_version;

enum frame_kind {
    FRAME_CALL = 1,
    FRAME_REMOTE,
    FRAME_FETCH,
    FRAME_REPLY,
    FRAME_FAILURE,
    FRAME_NOTE
};

enum {
    WIRE_MAX_NAME = 255,
    WIRE_MAX_FORKS = 262144,
    WIRE_MAX_TEXT = 1 << 20,
    WIRE_INLINE = 7000, /* the most bytes of data that travel inside a frame */
    WIRE_TAG_SIZE = 2
};

/* A decoded frame points into its packet. */
struct frame {
    enum frame_kind kind;
    uint64_t number;  /* the caller's slot; of a remote call, its value; of a note, its sequence */
    const char *name; /* of the function; not terminated */
    size_t name_size;
    struct id value; /* to fetch */
    int code;        /* of a failure, whose text is the data */
    struct note note;

    size_t fork_count;
    const unsigned char *forks; /* encoded */
    size_t size;
    const void *data; /* if size is at most WIRE_INLINE, or in a failure */
    unsigned tag;     /* otherwise, of the transfer that brings it */
};

static inline bool frame_has_body(const struct frame *frame)
{
    return frame->kind == FRAME_CALL || frame->kind == FRAME_REMOTE || frame->kind == FRAME_REPLY;
}

static inline bool frame_has_transfer(const struct frame *frame)
{
    return frame_has_body(frame) && frame->size > WIRE_INLINE;
}

/* No less than the size of the encoded frame. */
static inline size_t frame_bound(const struct frame *frame)
{
    enum { FIXED = 64, EACH_FORK = 35 };
    return FIXED + frame->name_size + frame->fork_count * EACH_FORK +
           (frame_has_transfer(frame) ? 0 : frame->size);
}

/* Gives the fork at an index. Encoding asks for each once, in order. */
typedef struct fork fork_source(void *arg, size_t index);

/* Gives the size written. A transfer's tag is left to mfi_wire_set_tag. */
size_t mfi_wire_encode(const struct frame *frame, fork_source *forks, void *arg, unsigned char *to);
void mfi_wire_set_tag(unsigned char *end_of_frame, unsigned tag);

enum decoding {
    DECODED,
    MALFORMED_FRAME, /* only its kind and number can be trusted */
    UNREADABLE_FRAME
};

/* Decodes the first frame of some bytes, for a group of `ranks`. *used is how many belong to it,
 * and is at least 1 if there are any. Every length, count and rank is checked. */
enum decoding mfi_wire_decode(const unsigned char *bytes, size_t size, uint32_t ranks,
                              struct frame *frame, size_t *used);

/* Reads the next of a decoded frame's forks. */
struct fork mfi_wire_next_fork(const unsigned char **forks);

#endif
