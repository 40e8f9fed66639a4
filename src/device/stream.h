/* Streams, and which is current on a thread. Functions here are called under the lock. */
#ifndef MFUT_DEVICE_STREAM_H
#define MFUT_DEVICE_STREAM_H

#include "device/device.h"

enum stream_role { STREAM_DEFAULT, STREAM_POOLED, STREAM_CREATED, STREAM_RELEASED };

/* A failure, and its message, which is NULL if there was no memory for it. */
struct fault {
    int code;
    char *message;
};

/* Threads borrow streams without counting, so none is ever freed. A released one is used again once
 * it is idle. */
struct mfut_stream {
    mfut_stream *next; /* of its device */
    mfut_device *device;
    enum stream_role role;
    bool started; /* it has `native`: from its first use until the library stops */
    void *native;
    struct lane *lane; /* for host functions, if the backend only has gates; made on first need */
    unsigned lent;     /* to how many running callbacks, if it is pooled */
    const struct launch *used_by; /* the running one, if it has put work here */

    STAILQ_HEAD(, work) works; /* unfinished, oldest first */
    size_t unfinished;
    uint64_t next_number; /* works count from 0 */
    struct fault fault;   /* of the last that failed */
    uint64_t fault_number;
    uint64_t first_unreported, first_undrained; /* what the next future, and drain, answers for */
};

/* NULL if there is no memory. */
mfut_stream *mfi_stream_add(mfut_device *device, enum stream_role role);
int mfi_stream_start(const char *call, mfut_stream *stream);

/* For an idle stream. */
void mfi_stream_stop(mfut_stream *stream);

mfut_stream *mfi_current_stream(mfut_device *device);

/* The least busy of a device's pool, or its default stream if there is no memory. */
mfut_stream *mfi_pooled_stream(mfut_device *device);

/* Makes a stream from the pool current until mfi_streams_leave, unless this frame already has, and
 * gives what is current. *frame is NULL at first. */
mfut_stream *mfi_streams_enter(mfut_device *device, void **frame);
void mfi_streams_leave(void *frame);

#endif
