#include "grequest/directory.h"

enum { BUCKET_BITS = 15 }; /* chains of about four at MFUT_MAX_REQUESTS */

static spinlock lock; /* guards the chains */
static struct request *buckets[1 << BUCKET_BITS];

/* A handle is an integer or a pointer, depending on the MPI. */
static struct request **bucket_of(MPI_Request handle)
{
    return &buckets[(uint64_t)(uintptr_t)handle * UINT64_C(0x9e3779b97f4a7c15) >>
                    (64 - BUCKET_BITS)];
}

void mfi_directory_add(struct request *request)
{
    struct request **bucket = bucket_of(request->handle);
    spin_lock(&lock);
    request->next_in_bucket = *bucket;
    *bucket = request;
    spin_unlock(&lock);
}

void mfi_directory_remove(struct request *request)
{
    struct request **link = bucket_of(request->handle);
    spin_lock(&lock);
    while (*link != request)
        link = &(*link)->next_in_bucket;
    *link = request->next_in_bucket;
    spin_unlock(&lock);
}

mfut_future *mfi_directory_find(MPI_Request handle, struct request **request)
{
    spin_lock(&lock);
    struct request *found = *bucket_of(handle);
    while (found && found->handle != handle)
        found = found->next_in_bucket;
    spin_unlock(&lock);
    *request = found;
    return found ? mfi_request_hold_future(found) : NULL;
}
