/* What stands behind each request of mfut_request. */
#ifndef MFUT_GREQUEST_REQUEST_H
#define MFUT_GREQUEST_REQUEST_H

#include "future/dispatch.h"

struct request {
    struct watcher watcher;
    _Atomic(mfut_future *) future; /* NULL once complete; the store publishes the next two */
    union {
        MPI_Status status;
        mfut_future *ended_early; /* with a reference, while `future` is its pending work */
    };
    struct shared_value *failure; /* with a reference, or NULL */
    MPI_Request handle;
    /* MPI's until the free hook, which may come before or after completion; the watcher's; and a
     * noted cancel's. */
    _Atomic size_t references;
    struct deferred_call cancellation;
    struct request *next_in_bucket; /* the directory's */
};

/* Whether the program's MPI calls reach the wrappers, in this run of the library. The store of the
 * phase publishes it. */
INTERNAL atomic_bool mfi_wrapped;

/* Has a request that MPI has just made complete when f ends. */
void mfi_request_follow(struct request *request, mfut_future *f, bool quiet);

/* The hooks of a generalized request. */
int mfi_request_query(void *state, MPI_Status *status);
int mfi_request_free(void *state);
int mfi_request_cancel(void *state, int complete);

/* With `mfi_wrapped`: the pending request that has this handle, or NULL. It lasts as long as the
 * program has the handle. */
struct request *mfi_request_find(MPI_Request handle);

/* Likewise, for any thread: the address of its future, which may be gone at once; or NULL. */
const mfut_future *mfi_request_peek_future(MPI_Request handle);

void mfi_request_release(struct request *request);

/* The request's future, with a reference to it, or NULL if that has ended. */
mfut_future *mfi_request_ref_future(struct request *request);

/* For a request that the program frees: completes it now, unless its referenced future f has ended,
 * so that MPI lets go of it. */
void mfi_request_detach(struct request *request, mfut_future *f);

#endif
