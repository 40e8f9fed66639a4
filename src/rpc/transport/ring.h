/* A queue of packets in memory, with many writers and one reader, which may be different processes.
 *
 * Positions count bytes, and never wrap. A writer claims whole cache lines by moving `tail`, fills
 * them, and last stores the stamp of their position in the first word. The reader waits for that
 * stamp, so a short packet costs the two of them one cache line. A record that begins near the end
 * of the ring runs on into some spare room behind it. */
#ifndef MFUT_RPC_TRANSPORT_RING_H
#define MFUT_RPC_TRANSPORT_RING_H

#include "rpc/transport/transport.h"

_Static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "processes can share only lock-free atomics");

enum { RING_SIZE = 256 << 10, RING_LINE = 64, RING_LONGEST = 8192, RING_AHEAD = 6 * RING_LINE };

struct ring_record {
    _Atomic unsigned long long stamp;
    int32_t source;
    uint32_t size;
    unsigned char bytes[];
};
_Static_assert(sizeof(struct ring_record) + PACKET_CAPACITY <= RING_LONGEST, "a packet must fit");

/* Zero is an empty ring. Two lines lie between the fields, since processors fetch them in pairs. */
struct ring {
    _Alignas(2 * RING_LINE) _Atomic unsigned long long tail;
    _Alignas(2 * RING_LINE) _Atomic unsigned long long head; /* written by the reader alone */
    _Alignas(2 * RING_LINE) unsigned char lines[RING_SIZE + RING_LONGEST];
};

HOT_INLINE struct ring_record *ring_at(struct ring *ring, uint64_t position)
{
    return (struct ring_record *)(void *)&ring->lines[position % RING_SIZE];
}

HOT_INLINE uint64_t ring_stamp(uint64_t position)
{
    return ~position;
}

HOT_INLINE size_t ring_span(size_t size)
{
    return (sizeof(struct ring_record) + size + RING_LINE - 1) & ~(size_t)(RING_LINE - 1);
}

/* There is room for the longest record or for none, so short ones cannot starve a long one. Each
 * writer remembers the last head that it saw. The acquire pairs with ring_consume. */
HOT_INLINE bool ring_has_room(struct ring *ring, uint64_t tail, uint64_t *known_head)
{
    if (likely(tail <= *known_head + RING_SIZE - RING_LONGEST))
        return true;
    *known_head = load_acquire(&ring->head);
    return tail <= *known_head + RING_SIZE - RING_LONGEST;
}

/* Claims the record at *position, unless the ring is full. The claim itself publishes nothing. */
HOT_INLINE bool ring_reserve(struct ring *ring, size_t size, uint64_t *known_head,
                             uint64_t *position)
{
    unsigned long long tail = load_relaxed(&ring->tail);
    do {
        if (unlikely(!ring_has_room(ring, tail, known_head)))
            return false;
    } while (!atomic_compare_exchange_weak_explicit(&ring->tail, &tail, tail + ring_span(size),
                                                    memory_order_relaxed, memory_order_relaxed));
    *position = tail;
    return true;
}

/* The release pairs with ring_peek. The next claim waits for these stores, so their lines are
 * fetched ahead, though not the one that the reader is watching. */
HOT_INLINE void ring_commit(struct ring *ring, uint64_t position, int source, size_t size)
{
    struct ring_record *record = ring_at(ring, position);
    record->source = source;
    record->size = (uint32_t)size;
    store_release(&record->stamp, ring_stamp(position));
    prefetch_for_writing(ring_at(ring, position + ring_span(size) + RING_AHEAD));
}

/* The oldest record, or NULL. */
HOT_INLINE const struct ring_record *ring_peek(struct ring *ring)
{
    uint64_t head = load_relaxed(&ring->head);
    const struct ring_record *record = ring_at(ring, head);
    return load_acquire(&record->stamp) == ring_stamp(head) ? record : NULL;
}

/* Any line may begin a record in the next lap, so data that looks like its stamp has to go. */
HOT_INLINE void ring_consume(struct ring *ring)
{
    uint64_t head = load_relaxed(&ring->head);
    uint64_t end = head + ring_span(ring_at(ring, head)->size);
    for (uint64_t line = head + RING_LINE; line < end; line += RING_LINE)
        if (unlikely(load_relaxed(&ring_at(ring, line)->stamp) == ring_stamp(line + RING_SIZE)))
            store_relaxed(&ring_at(ring, line)->stamp, 0);
    store_release(&ring->head, end);
    __builtin_prefetch(ring_at(ring, end));
}

#endif
