#include "mpi/request_info.h"

#include "mpi/comm_info.h"

enum { BUCKET_BITS = 10, WAYS = 4 };

struct note {
    MPI_Request request;
    bool is_used, is_persistent, is_active;
    struct peer_wait wait;
};

static struct bucket {
    spinlock lock; /* guards the notes */
    struct note notes[WAYS];
} buckets[1 << BUCKET_BITS];

/* A handle is an integer or a pointer, depending on the MPI. */
HOT_INLINE struct bucket *bucket_of(MPI_Request request)
{
    return &buckets[(uint64_t)(uintptr_t)request * UINT64_C(0x9e3779b97f4a7c15) >>
                    (64 - BUCKET_BITS)];
}

HOT_INLINE struct note *find(struct bucket *bucket, MPI_Request request)
{
    for (struct note *note = bucket->notes; note < bucket->notes + WAYS; note++)
        if (note->request == request)
            return note;
    return NULL;
}

void mfi_request_note(MPI_Request request, const struct peer_wait *wait, bool is_persistent)
{
    struct bucket *bucket = bucket_of(request);
    spin_lock(&bucket->lock);
    struct note *note = find(bucket, request);
    if (!note)
        for (note = bucket->notes; note->is_used && note < bucket->notes + WAYS - 1;)
            note++;
    *note = (struct note){request, true, is_persistent, !is_persistent, *wait};
    spin_unlock(&bucket->lock);
}

HOT_INLINE void forget(MPI_Request request, bool even_if_persistent)
{
    struct bucket *bucket = bucket_of(request);
    spin_lock(&bucket->lock);
    struct note *note = find(bucket, request);
    if (note) {
        note->is_used &= note->is_persistent && !even_if_persistent;
        note->is_active = false;
    }
    spin_unlock(&bucket->lock);
}

void mfi_request_note_started(MPI_Request request)
{
    struct bucket *bucket = bucket_of(request);
    spin_lock(&bucket->lock);
    struct note *note = find(bucket, request);
    if (note)
        note->is_active = true;
    spin_unlock(&bucket->lock);
}

void mfi_request_note_ended(MPI_Request request)
{
    forget(request, false);
}

void mfi_request_note_freed(MPI_Request request)
{
    forget(request, true);
}

void mfi_request_note_own(MPI_Request request, MPI_Comm comm, int dest, int tag)
{
    forget(request, true);
    comm_note_send(mfi_comm_note(comm), dest, tag);
}

bool mfi_request_is_inactive(MPI_Request request)
{
    struct bucket *bucket = bucket_of(request);
    spin_lock(&bucket->lock);
    const struct note *note = find(bucket, request);
    bool is_inactive = note && note->is_used && !note->is_active;
    spin_unlock(&bucket->lock);
    return is_inactive;
}

struct peer_wait mfi_request_wait_of(MPI_Request request)
{
    struct bucket *bucket = bucket_of(request);
    struct peer_wait wait = {.kind = WAIT_UNKNOWN_REQUEST};
    spin_lock(&bucket->lock);
    const struct note *note = find(bucket, request);
    if (note && note->is_used)
        wait = note->wait;
    spin_unlock(&bucket->lock);
    return wait;
}
