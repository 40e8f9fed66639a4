#include "rpc/payload.h"

#include "future/read.h"
#include "future/set.h"

static const struct value_kind payload_kind = {.name = "a message", .has_bytes = true};

struct payload *mfi_payload_create(size_t size, size_t rref_count)
{
    const size_t alignment = _Alignof(max_align_t);
    if (size > PTRDIFF_MAX / 2 || rref_count > PTRDIFF_MAX / 4 / sizeof(mfut_rref *))
        return NULL;
    size_t head = (sizeof(struct payload) + rref_count * sizeof(mfut_rref *) + alignment - 1) /
                  alignment * alignment;
    struct payload *payload = malloc(head + size);
    if (!payload)
        return NULL;
    payload->data = (char *)payload + head;
    payload->message = (mfut_rpc_message){payload->data, size, payload->rrefs, rref_count};
    return payload;
}

void mfi_payload_release_references(struct payload *payload)
{
    for (size_t i = 0; payload && i < payload->message.rref_count; i++)
        mfi_protocol_release(payload->rrefs[i]);
}

static void destroy_payload(void *pointer)
{
    struct payload *payload = pointer;
    for (size_t i = 0; i < payload->message.rref_count; i++)
        mfut_rref_release(payload->rrefs[i]);
    free(payload);
}

struct owned_value mfi_payload_value(struct payload *payload)
{
    return (struct owned_value){&payload_kind, payload->data, payload->message.size, payload,
                                destroy_payload};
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

    struct payload *payload = mfi_payload_create(message->size, message->rref_count);
    if (!payload)
        return fail_nomem(__func__);
    if (message->size)
        memcpy(payload->data, message->data, message->size);
    for (size_t i = 0; i < message->rref_count; i++)
        payload->rrefs[i] = mfut_rref_retain(message->rrefs[i]);
    struct owned_value value = mfi_payload_value(payload);
    return mfi_set_owned(__func__, result, &value);
}

int mfut_rpc_result(const mfut_future *reply, mfut_rpc_message *message)
{
    if (!reply || !message)
        return fail_null(__func__, reply ? "the place for the message" : "the reply");
    *message = (mfut_rpc_message){0};
    int code = mfut_value(reply, &message->data, &message->size);
    const struct payload *payload = code ? NULL : mfi_owned_of(reply, &payload_kind);
    if (payload)
        *message = payload->message;
    return code;
}
