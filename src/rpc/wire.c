#include "rpc/wire.h"

#include <mfut/runtime.h>
#include <string.h>

/* Weak, so that a test can play another version. */
__attribute__((weak)) const unsigned mfi_wire_version = 1;

enum { HEADER = 4, LONGEST_NUMBER = 10, KIND_MASK = 0x7f, HAS_FORKS = 0x80 };

static inline unsigned char *put_number(unsigned char *to, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *to++ = (unsigned char)(number | 0x80);
    *to = (unsigned char)number;
    return to + 1;
}

static unsigned char *put_id(unsigned char *to, struct id id)
{
    return put_number(put_number(to, id.rank), id.number);
}

static inline unsigned char *put_bytes(unsigned char *to, const void *bytes, size_t size)
{
    to = put_number(to, size);
    if (size)
        memcpy(to, bytes, size);
    return to + size;
}

static unsigned char *put_body(unsigned char *to, const struct frame *frame, fork_source *forks,
                               void *arg)
{
    if (frame->fork_count)
        to = put_number(to, frame->fork_count);
    for (size_t i = 0; i < frame->fork_count; i++) {
        struct fork fork = forks(arg, i);
        to = put_id(put_id(put_number(to, fork.owner), fork.value), fork.id);
    }
    if (frame->size <= WIRE_INLINE)
        return put_bytes(to, frame->data, frame->size);
    return put_number(to, frame->size) + WIRE_TAG_SIZE;
}

size_t mfi_wire_encode(const struct frame *frame, fork_source *forks, void *arg, unsigned char *to)
{
    unsigned char *end = put_number(to + HEADER, frame->number);
    if (frame->kind == FRAME_CALL || frame->kind == FRAME_REMOTE)
        end = put_bytes(end, frame->name, frame->name_size);
    if (frame_has_body(frame))
        end = put_body(end, frame, forks, arg);
    else if (frame->kind == FRAME_FETCH)
        end = put_id(end, frame->value);
    else if (frame->kind == FRAME_FAILURE)
        end = put_bytes(put_number(end, (uint32_t)frame->code), frame->data, frame->size);
    else
        end =
            put_id(put_id(put_number(end, frame->note.kind), frame->note.fork), frame->note.value);

    size_t size = (size_t)(end - to);
    to[0] = (unsigned char)(frame->kind | (frame->fork_count ? HAS_FORKS : 0));
    to[1] = (unsigned char)size;
    to[2] = (unsigned char)(size >> 8);
    to[3] = (unsigned char)(size >> 16);
    return size;
}

void mfi_wire_set_tag(unsigned char *end_of_frame, unsigned tag)
{
    end_of_frame[-2] = (unsigned char)tag;
    end_of_frame[-1] = (unsigned char)(tag >> 8);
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

static inline uint64_t get_number(struct reader *reader, uint64_t most)
{
    if (reader->left && *reader->at < 0x80 && *reader->at <= most) {
        reader->left--;
        return *reader->at++;
    }
    uint64_t number = 0;
    for (unsigned shift = 0; reader->left && shift < 7 * LONGEST_NUMBER; shift += 7) {
        uint64_t byte = *reader->at++;
        reader->left--;
        number |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return number <= most && (shift < 63 || byte < 2) ? number : fault(reader);
    }
    return fault(reader);
}

static inline const unsigned char *get_bytes(struct reader *reader, size_t size)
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

static uint32_t get_rank(struct reader *reader)
{
    return (uint32_t)get_number(reader, reader->ranks - 1);
}

static struct id get_id(struct reader *reader)
{
    uint32_t rank = get_rank(reader);
    return (struct id){get_number(reader, UINT64_MAX), rank};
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
    struct reader reader = {.at = *forks, .left = SIZE_MAX, .ranks = UINT32_MAX};
    struct fork fork = get_fork(&reader);
    *forks = reader.at;
    return fork;
}

static inline void get_body(struct reader *reader, struct frame *frame, bool has_forks)
{
    frame->fork_count = has_forks ? get_number(reader, WIRE_MAX_FORKS) : 0;
    frame->forks = reader->at;
    for (size_t i = 0; i < frame->fork_count && !reader->failed; i++)
        get_fork(reader);
    frame->size = get_number(reader, PTRDIFF_MAX);
    if (frame->size <= WIRE_INLINE) {
        frame->data = get_bytes(reader, frame->size);
        return;
    }
    const unsigned char *tag = get_bytes(reader, WIRE_TAG_SIZE);
    frame->data = NULL;
    frame->tag = tag ? tag[0] | (unsigned)tag[1] << 8 : 0;
}

static void get_failure(struct reader *reader, struct frame *frame)
{
    frame->code = (int)(uint32_t)get_number(reader, UINT32_MAX);
    frame->size = get_number(reader, WIRE_MAX_TEXT);
    frame->data = get_bytes(reader, frame->size);
    if (frame->code == 0 || frame->code == MFUT_ERR_PENDING)
        fault(reader);
}

static void get_note(struct reader *reader, struct note *note)
{
    note->kind = (enum note_kind)get_number(reader, NOTE_KINDS - 1);
    note->fork = get_id(reader);
    note->value = get_id(reader);
}

/* Flattening keeps the reader in registers. */
__attribute__((flatten)) enum decoding mfi_wire_decode(const unsigned char *bytes, size_t size,
                                                       uint32_t ranks, struct frame *frame,
                                                       size_t *used)
{
    size_t length = size < HEADER ? 0 : bytes[1] | (size_t)bytes[2] << 8 | (size_t)bytes[3] << 16;
    bool framed = length >= HEADER && length <= size;
    *used = framed ? length : size;
    if (size < HEADER)
        return UNREADABLE_FRAME;
    struct reader reader = {.at = bytes + HEADER, .left = *used - HEADER, .ranks = ranks};
    unsigned kind = bytes[0] & KIND_MASK;
    frame->number = get_number(&reader, UINT64_MAX);
    if (kind < FRAME_CALL || kind > FRAME_NOTE || reader.failed)
        return UNREADABLE_FRAME;

    frame->kind = (enum frame_kind)kind;
    frame->name_size = frame->fork_count = frame->size = 0;
    if (kind == FRAME_CALL || kind == FRAME_REMOTE) {
        frame->name_size = get_number(&reader, WIRE_MAX_NAME);
        frame->name = (const char *)get_bytes(&reader, frame->name_size);
    }
    if (frame_has_body(frame))
        get_body(&reader, frame, bytes[0] & HAS_FORKS);
    else if (bytes[0] & HAS_FORKS)
        fault(&reader);
    else if (kind == FRAME_FETCH)
        frame->value = get_id(&reader);
    else if (kind == FRAME_FAILURE)
        get_failure(&reader, frame);
    else
        get_note(&reader, &frame->note);
    return !framed || reader.failed || reader.left ? MALFORMED_FRAME : DECODED;
}
