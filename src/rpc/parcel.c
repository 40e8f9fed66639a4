#include "rpc/parcel.h"

#include "future/read.h"
#include "future/set.h"

static const struct value_kind parcel_kind = {.name = "a message", .has_bytes = true};

struct parcel *mfi_parcel_create(size_t size, size_t rref_count)
{
    const size_t alignment = _Alignof(max_align_t);
    if (size > PTRDIFF_MAX / 2 || rref_count > PTRDIFF_MAX / 4 / sizeof(mfut_rref *))
        return NULL;
    size_t head = (sizeof(struct parcel) + rref_count * sizeof(mfut_rref *) + alignment - 1) /
                  alignment * alignment;
    struct parcel *parcel = malloc(head + size);
    if (!parcel)
        return NULL;
    parcel->data = (char *)parcel + head;
    parcel->message = (mfut_rpc_message){parcel->data, size, parcel->rrefs, rref_count};
    return parcel;
}

void mfi_parcel_free_locked(struct parcel *parcel)
{
    for (size_t i = 0; parcel && i < parcel->message.rref_count; i++)
        mfi_protocol_release(parcel->rrefs[i]);
    free(parcel);
}

static void destroy_parcel(void *pointer)
{
    struct parcel *parcel = pointer;
    for (size_t i = 0; i < parcel->message.rref_count; i++)
        mfut_rref_release(parcel->rrefs[i]);
    free(parcel);
}

struct owned_value mfi_parcel_value(struct parcel *parcel)
{
    return (struct owned_value){&parcel_kind, parcel->data, parcel->message.size, parcel,
                                destroy_parcel};
}

int mfut_rpc_set_result(mfut_future *result, const mfut_rpc_message *message)
{
    if (!result)
        return fail_null(__func__, "the future");
    if (!message || message->rref_count == 0)
        return mfut_set_result(result, message ? message->data : NULL, message ? message->size : 0);
    if (!message->rrefs || (message->size && !message->data))
        return fail(MFUT_ERR_ARG, "%s: %s is NULL but its size is not 0", __func__,
                    message->rrefs ? "data" : "rrefs");
    for (size_t i = 0; i < message->rref_count; i++)
        if (!message->rrefs[i])
            return fail(MFUT_ERR_ARG, "%s: reference %zu is NULL", __func__, i);

    struct parcel *parcel = mfi_parcel_create(message->size, message->rref_count);
    if (!parcel)
        return fail_nomem(__func__);
    if (message->size)
        memcpy(parcel->data, message->data, message->size);
    for (size_t i = 0; i < message->rref_count; i++)
        parcel->rrefs[i] = mfut_rref_retain(message->rrefs[i]);
    struct owned_value value = mfi_parcel_value(parcel);
    return mfi_set_owned(__func__, result, &value);
}

int mfut_rpc_result(const mfut_future *reply, mfut_rpc_message *message)
{
    if (!reply || !message)
        return fail_null(__func__, reply ? "the place for the message" : "the reply");
    *message = (mfut_rpc_message){0};
    int code = mfut_value(reply, &message->data, &message->size);
    const struct parcel *parcel = code ? NULL : mfi_owned_of(reply, &parcel_kind);
    if (parcel)
        *message = parcel->message;
    return code;
}
