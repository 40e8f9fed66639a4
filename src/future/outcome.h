/* How a future ended. Small outcomes lie in the future; others lie in a box that futures share. */
#ifndef MFUT_FUTURE_OUTCOME_H
#define MFUT_FUTURE_OUTCOME_H

#include "base/error.h"
#include "base/list.h"
#include "base/lock.h"
#include "future/scope.h"

#include <mfut/extension.h>
#include <mpi.h>
#include <string.h>

/* Never changed once a future has ended with it, apart from the references, `seen` and `name`. */
struct box {
    _Atomic size_t references;
    const mfut_ext_kind *kind; /* what `owned` is; NULL for plain bytes or a message */
    const void *data;          /* the bytes, or the message of a failure */
    size_t size;
    void *owned;
    mfut_destroy_fn *destroy; /* of `owned`; may be NULL */
    size_t fence_count;       /* 1 if its kind has a fence, and otherwise the length of `fences` */
    struct box **fences;
    struct job disposal;
    struct node tracked; /* with a `failure`, in the list of future/unseen.c */
    int failure;         /* the code to report, if the box is freed unseen; or 0 */
    atomic_bool seen;    /* this and the next are read after the last reference has gone */
    char *name;          /* for that report; guarded by the dossiers' mutex */
    MPI_Status status;   /* if the outcome says so */
    _Alignas(max_align_t) unsigned char payload[];
};

enum form {
    FORM_INLINE,         /* `size` bytes */
    FORM_LITERAL,        /* a failure with a static message */
    FORM_STATUS,         /* an MPI operation that succeeded, with no bytes, or was cancelled */
    FORM_BOX,            /* this and the next hold a reference */
    FORM_BOX_WITH_STATUS /* an MPI operation with bytes or a message */
};

enum { INLINE_CAPACITY = 24 };

struct outcome {
    union {
        unsigned char bytes[INLINE_CAPACITY];
        const char *literal;
        MPI_Status status;
        struct box *box;
    };
    int code;
    uint8_t form;
    uint8_t size;
};

INTERNAL const mfut_ext_kind mfi_object_kind;

/* Each gives NULL if there is no memory. The first leaves its `size` bytes uninitialized. */
struct box *mfi_box_create(size_t size);
struct box *mfi_box_of_copy(const void *data, size_t size);
struct box *mfi_box_of_value(const mfut_ext_value *value);
void mfi_box_dispose(struct box *box);

static inline void box_release(struct box *box)
{
    if (counter_add(&box->references, -1) == 0)
        mfi_box_dispose(box);
}

HOT_INLINE struct box *outcome_box(const struct outcome *outcome)
{
    return outcome->form >= FORM_BOX ? outcome->box : NULL;
}

/* Two overlapping moves of a fixed size, where a call of memcpy would cost as much as the rest. */
HOT_INLINE void copy_small(unsigned char *to, const unsigned char *from, size_t size)
{
    if (likely(size >= 8)) {
        memcpy(to, from, 8);
        if (unlikely(size > 16))
            memcpy(to + 8, from + 8, 8);
        memcpy(to + size - 8, from + size - 8, 8);
    } else if (size >= 4) {
        memcpy(to, from, 4);
        memcpy(to + size - 4, from + size - 4, 4);
    } else if (size > 0) {
        to[0] = from[0];
        to[size / 2] = from[size / 2];
        to[size - 1] = from[size - 1];
    }
}

HOT_INLINE void outcome_put_inline(struct outcome *outcome, const void *data, size_t size)
{
    copy_small(outcome->bytes, data, size);
    outcome->code = 0;
    outcome->form = FORM_INLINE;
    outcome->size = (uint8_t)size;
}

static inline struct outcome outcome_of_box(int code, struct box *box)
{
    return (struct outcome){.box = box, .code = code, .form = FORM_BOX};
}

static inline struct outcome outcome_of_literal(int code, const char *message)
{
    return (struct outcome){.literal = message, .code = code, .form = FORM_LITERAL};
}

static inline struct outcome outcome_cancelled(void)
{
    return outcome_of_literal(MFUT_ERR_CANCELLED, "cancelled");
}

/* Failures always come about: with no memory for the message, it is the code's text. */
struct outcome mfi_outcome_vformat(int code, const char *format, va_list arguments)
    MFUT_PRINTF(2, 0);
struct outcome mfi_outcome_format(int code, const char *format, ...) MFUT_PRINTF(2, 3);

/* The same code and message, without the status or the inputs that `failure` may carry. */
struct outcome mfi_outcome_pass_failure(const struct outcome *failure);

/* The same as a new failure, which is unseen even if the old one has been looked at. */
struct outcome mfi_outcome_renew_failure(const struct outcome *failure);

/* The same in a box that counts as seen, if there is memory. */
COLD struct outcome mfi_outcome_of_quiet_failure(const struct outcome *failure);

/* Gives up a reference to a failure's plain box where no callback may run. */
COLD void mfi_failure_release_later(struct box *box);

/* The first keeps this thread's last error as the cause that the second gives. */
COLD void mfi_note_why_step_was_lost(void);
COLD struct outcome mfi_outcome_of_lost_step(void);

HOT_INLINE struct outcome outcome_share(const struct outcome *outcome)
{
    if (outcome_box(outcome))
        counter_add(&outcome->box->references, 1);
    return *outcome;
}

HOT_INLINE void outcome_drop(const struct outcome *outcome)
{
    if (outcome_box(outcome))
        box_release(outcome->box);
}

/* "" for a success. */
const char *mfi_outcome_message(const struct outcome *outcome);

/* The size of a success's bytes. */
static inline size_t outcome_size(const struct outcome *outcome)
{
    const struct box *box = outcome_box(outcome);
    return box ? box->size : outcome->size;
}

/* The status of the MPI operation behind an outcome, or NULL. */
static inline const MPI_Status *outcome_status(const struct outcome *outcome)
{
    if (outcome->form == FORM_STATUS)
        return &outcome->status;
    return outcome->form == FORM_BOX_WITH_STATUS ? &outcome->box->status : NULL;
}

/* Notes that somebody has looked at a failure, or has taken over the duty to. */
HOT_INLINE void outcome_note_seen(const struct outcome *outcome)
{
    if (unlikely(outcome->code) && outcome_box(outcome))
        store_relaxed(&outcome->box->seen, true);
}

/* Drops an outcome that no future was given. */
static inline void outcome_withdraw(const struct outcome *outcome)
{
    outcome_note_seen(outcome);
    outcome_drop(outcome);
}

COLD void mfi_outcome_report_failure(const struct outcome *failure);

/* Returns the code, and makes a failure the thread's last error. */
HOT_INLINE int outcome_report(const struct outcome *outcome)
{
    int code = outcome->code;
    if (unlikely(code))
        mfi_outcome_report_failure(outcome);
    return code;
}

#endif
