#include "device/sequence.h"

struct turn {
    struct producer producer;
    struct list *sequence;
    struct node node;
    mfut_future *ready; /* with a handle, until the turn is over */
    bool is_ready;
    struct embedded_callback on_ready, on_over;
    mfut_destroy_fn *done;
    void *arg;
};

/* Under the lock. */
static void begin_if_due(const struct list *sequence)
{
    struct turn *turn = sequence->first ? container_of(sequence->first, struct turn, node) : NULL;
    if (!turn || !turn->is_ready)
        return;
    turn->is_ready = false;
    future_end_with(turn->producer.future, outcome_share(&turn->ready->outcome));
}

static void note_ready(struct embedded_callback *callback)
{
    struct turn *turn = container_of(callback, struct turn, on_ready);
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    turn->is_ready = true;
    begin_if_due(turn->sequence);
    mfi_devices_unlock(&deferral);
}

/* The callbacks of a future run in the order attached, so the function has returned. */
static void pass_on(struct embedded_callback *callback)
{
    struct turn *turn = container_of(callback, struct turn, on_over);
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    list_remove(turn->sequence, &turn->node);
    begin_if_due(turn->sequence);
    mfut_release(turn->ready);
    mfi_devices_unlock(&deferral);
    turn->done(turn->arg);
}

static void free_turn(struct producer *producer)
{
    free(container_of(producer, struct turn, producer));
}

int mfi_sequence_add(const char *call, struct list *sequence, mfut_future *ready, mfut_then_fn *fn,
                     mfut_destroy_fn *done, void *arg, mfut_future **f)
{
    static const struct producer_type type = {
        .kind = "turn after earlier device work", .dispose = free_turn, .is_accepted = true};
    struct turn *turn = malloc(sizeof *turn);
    mfut_future *future = turn ? future_alloc(0) : NULL;
    if (!future) {
        free(turn);
        return fail_nomem(call);
    }
    *turn = (struct turn){.sequence = sequence,
                          .ready = ready,
                          .on_ready.run = note_ready,
                          .on_over.run = pass_on,
                          .done = done,
                          .arg = arg};
    future_set_producer(future, &turn->producer, &type);
    future->upstream = ready;
    future_publish(future, NULL);
    int code = mfut_then(future, fn, arg, f);
    if (code) {
        future_end_with(future, outcome_empty());
        return code;
    }
    mfut_retain(ready);
    list_append(sequence, &turn->node);
    mfi_callback_attach(future, &turn->on_over);
    mfi_callback_attach(ready, &turn->on_ready);
    return 0;
}
