/* What stands behind each request of mfut_request. */
#ifndef MFUT_GREQUEST_REQUEST_H
#define MFUT_GREQUEST_REQUEST_H

#include "future/future.h"

struct request {
    struct watcher watcher;
    _Atomic(mfut_future *) future; /* NULL once complete; the store publishes the next two */
    union {
        MPI_Status status;
        mfut_future *fenced; /* before that, with a hold, while `future` is the work behind it */
    };
    struct box *failure; /* with a reference, or NULL */
    MPI_Request handle;
    /* MPI's until the free hook, which may come before or after completion; the watcher's; and a
     * noted cancel's. */
    _Atomic size_t references;
    struct job cancellation;
    struct request *next_in_bucket; /* the directory's */
};

void mfi_request_release(struct request *request);

/* The request's future, with a hold on it, or NULL if that has ended. */
mfut_future *mfi_request_hold_future(struct request *request);

/* For a request that the program frees: completes it now, unless its held future f has ended, so
 * that MPI lets go of it. */
void mfi_request_detach(struct request *request, mfut_future *f);

#endif
