/* Callbacks that give no future. */
#ifndef MFUT_COMPOSE_CALLBACK_H
#define MFUT_COMPOSE_CALLBACK_H

#include "future/dispatch.h"

/* A callback in the caller's own memory, so that attaching or scheduling it cannot fail. */
struct embedded_callback {
    union {
        struct watcher watcher;
        struct deferred_call deferred;
    };
    void (*run)(struct embedded_callback *callback);
};

/* Runs it as a callback of f. */
void mfi_callback_attach(mfut_future *f, struct embedded_callback *callback);

/* Adds it to the innermost frame, which must exist: it runs after the callbacks of futures. */
void mfi_callback_schedule(struct embedded_callback *callback);

#endif
