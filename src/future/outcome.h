/* How a future ended. Small outcomes lie in the future, and others in a counted, shared value. */
#ifndef MFUT_FUTURE_OUTCOME_H
#define MFUT_FUTURE_OUTCOME_H

#include "base/error.h"
#include "base/list.h"
#include "base/lock.h"

#include <mfut/future.h>
#include <mpi.h>
#include <string.h>

/* Work other than a future's callbacks, such as a destructor or a step of cancelling, that waits
 * for its turn in a queue of future/dispatch.h. */
struct deferred_call {
    struct deferred_call *next;
    void (*run)(struct deferred_call *deferred);
    bool is_callback;  /* it may call MPI or the application */
    bool frees_memory; /* it goes ahead of ended futures, of which there may be no end */
};

/* A kind of value. Its address is its identity. */
struct value_kind {
    const char *name; /* with its article, as in "the future holds an object" */
    bool has_bytes;   /* mfut_value may read it */
    bool is_internal; /* its destructor calls neither MPI nor the application */
    const struct pending_work_type *pending_work; /* see compose/pending_work.h; or NULL */
};

/* A value that a future takes over. */
struct owned_value {
    const struct value_kind *kind; /* NULL for plain bytes */
    const void *data;              /* valid until `destroy` */
    size_t size;
    void *owned;
    mfut_destroy_fn *destroy;
};

/* Never changed once a future has ended with it, apart from the references, `lent_from`, `seen`
 * and `name`. */
struct shared_value {
    _Atomic size_t references;
    const struct value_kind *kind; /* what `owned` is; NULL for plain bytes or a message */
    const void *data;              /* the bytes, or the message of a failure */
    size_t size;
    void *owned;
    mfut_destroy_fn *destroy;          /* of `owned`; may be NULL */
    void *lent_from;                   /* heap memory that it points into, and frees; or NULL */
    size_t pending_count;              /* 1 if its kind has pending work, or else the length of: */
    struct shared_value **pending;     /* those values of a collection's inputs that have some */
    struct shared_value *error_object; /* of a failure, with a reference; or NULL */
    struct deferred_call disposal;
    int failure;      /* the code to report, if it is freed unseen; or 0 */
    atomic_bool seen; /* this and the next are read after the last reference has gone */
    char *name;       /* this and the next are the observer's */
    struct node tracked;
    MPI_Status status; /* if the outcome says so */
    _Alignas(max_align_t) unsigned char payload[];
};

enum form {
    FORM_INLINE,            /* `size` bytes */
    FORM_LITERAL,           /* a failure with a static message */
    FORM_STATUS,            /* an MPI operation that succeeded, with no bytes, or was cancelled */
    FORM_SHARED,            /* this and the next hold a reference */
    FORM_SHARED_WITH_STATUS /* an MPI operation with bytes or a message */
};

enum { INLINE_CAPACITY = 24 };

struct outcome {
    union {
        unsigned char bytes[INLINE_CAPACITY];
        const char *literal;
        MPI_Status status;
        struct shared_value *shared;
    };
    int code;
    uint8_t form;
    uint8_t size;
};

extern const struct value_kind mfi_object_kind;

/* Each gives NULL if there is no memory. The first leaves its `size` bytes uninitialized. */
struct shared_value *mfi_shared_create(size_t size);
struct shared_value *mfi_shared_of_copy(const void *data, size_t size);
struct shared_value *mfi_shared_of_owned(const struct owned_value *value);

HOT_INLINE struct shared_value *outcome_shared(const struct outcome *outcome)
{
    return outcome->form >= FORM_SHARED ? outcome->shared : NULL;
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

static inline struct outcome outcome_of_shared(int code, struct shared_value *shared)
{
    return (struct outcome){.shared = shared, .code = code, .form = FORM_SHARED};
}

static inline struct outcome outcome_of_literal(int code, const char *message)
{
    return (struct outcome){.literal = message, .code = code, .form = FORM_LITERAL};
}

static inline struct outcome outcome_empty(void)
{
    return (struct outcome){.form = FORM_INLINE};
}

static inline struct outcome outcome_cancelled(void)
{
    return outcome_of_literal(MFUT_ERR_CANCELLED, "cancelled");
}

/* With no memory, these two give a failure instead. The second then consumes nothing. */
struct outcome mfi_outcome_of_copy(const void *data, size_t size);
struct outcome mfi_outcome_of_owned(const struct owned_value *value);

/* Failures always come about: with no memory for the message, it is the code's text. */
struct outcome mfi_outcome_vformat(int code, const char *format, va_list arguments)
    MFUT_PRINTF(2, 0);
struct outcome mfi_outcome_format(int code, const char *format, ...) MFUT_PRINTF(2, 3);

/* Gives a new shared value the error object of a failure, if that has one. */
void mfi_inherit_error_object(struct shared_value *heir, const struct outcome *failure);

/* The same code, message and error object, without the status or the inputs that `failure` may
 * carry. */
struct outcome mfi_outcome_pass_failure(const struct outcome *failure);

/* The same as a new failure, which is unseen even if the old one has been looked at. */
struct outcome mfi_outcome_renew_failure(const struct outcome *failure);

/* The same in a shared value that counts as seen, if there is memory. */
COLD struct outcome mfi_outcome_of_quiet_failure(const struct outcome *failure);

/* The first keeps this thread's last error as the cause that the second gives. */
COLD void mfi_note_why_step_was_lost(void);
COLD struct outcome mfi_outcome_of_lost_step(void);

HOT_INLINE struct outcome outcome_share(const struct outcome *outcome)
{
    if (outcome_shared(outcome))
        counter_add(&outcome->shared->references, 1);
    return *outcome;
}

/* "" for a success. */
const char *mfi_outcome_message(const struct outcome *outcome);

/* The size of a success's bytes. */
static inline size_t outcome_size(const struct outcome *outcome)
{
    const struct shared_value *shared = outcome_shared(outcome);
    return shared ? shared->size : outcome->size;
}

/* The status of the MPI operation behind an outcome, or NULL. */
static inline const MPI_Status *outcome_status(const struct outcome *outcome)
{
    if (outcome->form == FORM_STATUS)
        return &outcome->status;
    return outcome->form == FORM_SHARED_WITH_STATUS ? &outcome->shared->status : NULL;
}

/* Notes that somebody has looked at a failure, or has taken over the duty to. */
HOT_INLINE void outcome_note_seen(const struct outcome *outcome)
{
    if (unlikely(outcome->code) && outcome_shared(outcome))
        store_relaxed(&outcome->shared->seen, true);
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
