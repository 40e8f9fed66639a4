#include "device/access.h"

#include "device/admission.h"
#include "device/finish.h"
#include "device/lifecycle.h"

static struct use *use_on(mfut_tensor *t, mfut_stream *stream)
{
    struct use *use = t->uses;
    while (use && use->stream != stream)
        use = use->next;
    if (!use && (use = malloc(sizeof *use))) {
        *use = (struct use){.next = t->uses, .tensor = t, .stream = stream};
        t->uses = use;
    }
    return use;
}

static void replace_work(struct work **place, struct work *work)
{
    work_retain(work);
    mfi_work_release(*place);
    *place = work;
}

void mfi_tensor_fail(mfut_tensor *t, struct outcome failure)
{
    outcome_drop(&t->failure);
    t->failure = failure;
}

static void record(struct work *work, struct use *use, bool writes)
{
    replace_work(&use->last, work);
    if (!writes)
        return;
    replace_work(&use->tensor->writer, work);
    mfi_tensor_fail(use->tensor, outcome_empty());
}

static void inherit_from_tensor(struct work *work, const mfut_tensor *t)
{
    inherit_failure(&work->failure, &t->failure);
    mfi_work_inherit(work, t->writer);
}

/* Commits a mark that stands for the kernels which the program has declared. */
static int mark_own_kernels(const char *call, struct use *use)
{
    mfut_stream *stream = use->stream;
    struct work *work = NULL;
    int code = mfi_work_begin(call, stream, 1, &work);
    if (!code)
        code = mfi_work_commit(work, 0);
    if (code)
        return code;
    if (use->open_writes) {
        work->answers_for = &stream->own_failure;
        work->answers_from = use->opened_at;
        inherit_from_tensor(work, use->tensor);
        if (use->inputs && use->inputs == stream->declared) {
            work_end_declarations(work);
        } else {
            work->inputs = use->inputs;
            use->inputs = NULL;
            work->is_private = true; /* the work that ended the declarations has the same failure */
        }
    }
    record(work, use, use->open_writes);
    return 0;
}

/* If the library has stopped since the declaration, it has waited for the kernels. */
static int close_use(const char *call, struct use *use)
{
    bool is_live = takes_work(use->stream);
    int code = is_live ? mark_own_kernels(call, use) : 0;
    if (code)
        return code;
    mfi_inputs_release(use->inputs);
    use->inputs = NULL;
    use->open = is_live && use->loans > 0;
    use->open_writes = is_live && use->writing_loans > 0;
    use->opened_at = use->stream->next_number;
    return 0;
}

/* Declarations for one kernel add up, and a stream's own order takes care of its reads. */
static bool conflicts(const struct use *use, const mfut_stream *stream, enum access access,
                      bool declares)
{
    if (use->stream != stream)
        return use->open_writes || (access & ACCESS_WRITE);
    return use->open_writes && !(declares && use->inputs && use->inputs == stream->declared);
}

/* `stream` may be NULL, for one that is not known yet. */
static int close_accesses(const char *call, mfut_tensor *t, const mfut_stream *stream,
                          enum access access, bool declares)
{
    if ((access & ACCESS_WRITE) && t->is_readonly)
        return fail(MFUT_ERR_STATE, "%s: the tensor is read-only; copy it with mfut_tensor_to",
                    call);
    int code = t->pending ? t->pending->start(t->pending) : 0;
    for (struct use *use = t->uses; use && !code; use = use->next)
        if (use->open && conflicts(use, stream, access, declares))
            code = close_use(call, use);
    return code;
}

int mfi_tensor_close_accesses(const char *call, mfut_tensor *t, enum access later)
{
    return close_accesses(call, t, NULL, later, false);
}

static int order_access(const char *call, mfut_tensor *t, mfut_stream *stream, enum access access,
                        bool declares)
{
    int code =
        use_on(t, stream) ? close_accesses(call, t, stream, access, declares) : fail_nomem(call);
    for (const struct use *use = t->uses; use && !code && (access & ACCESS_WRITE); use = use->next)
        code = mfi_stream_follow(call, stream, use->last);
    return code ? code : mfi_stream_follow(call, stream, t->writer);
}

int mfi_work_access(struct work *work, mfut_tensor *t, enum access access)
{
    int code = order_access(work->call, t, work->stream, access, false);
    if (code)
        return code;
    if (access & ACCESS_READ)
        inherit_from_tensor(work, t);
    work_keep(work, &t->counted);
    return 0;
}

/* A borrower goes on with no further call, so its stream has to follow at once. */
void mfi_work_record_access(struct work *work, mfut_tensor *t, enum access access)
{
    bool writes = access & ACCESS_WRITE;
    int code = 0;
    for (struct use *use = t->uses; use; use = use->next)
        if (use->stream == work->stream)
            record(work, use, writes);
        else if (!code && use->open && (writes ? use->loans : use->writing_loans))
            code = mfi_stream_follow(work->call, use->stream, work);
    if (code)
        mfi_tensor_fail(t,
                        outcome_of_literal(code, "a borrower's stream could not be made to wait"));
}

int mfi_tensor_check(const char *call, mfut_tensor *t)
{
    mfi_finish_works(t->device);
    int code = mfi_tensor_close_accesses(call, t, ACCESS_READ);
    if (!code)
        code = outcome_report(&t->failure);
    if (!code && t->writer)
        code = outcome_report(mfi_work_known_failure(t->writer));
    return code;
}

int mfi_tensor_declare(const char *call, mfut_tensor *t, mfut_stream *stream, enum access access,
                       struct use **declared)
{
    if (stream->device != t->device)
        return fail(MFUT_ERR_ARG, "%s: the tensor is on %s but the stream is on %s", call,
                    t->device->name, stream->device->name);
    int code = mfi_device_start(call, t->device);
    if (!code)
        code = mfi_stream_start(call, stream);
    if (!code)
        code = order_access(call, t, stream, access, true);
    if (!code)
        code = mfi_declare_input(call, stream, t->writer, &t->failure);
    struct use *use = *declared = code ? NULL : use_on(t, stream);
    if (!use)
        return code ? code : fail_nomem(call);
    if ((access & ACCESS_WRITE) && !use->open_writes)
        use->opened_at = stream->next_number;
    if ((access & ACCESS_WRITE) && !use->inputs) {
        use->inputs = stream->declared;
        use->inputs->references++;
    }
    use->open = true;
    use->open_writes |= (access & ACCESS_WRITE) != 0;
    if (!node_is_listed(&use->declared))
        list_append(&stream->declared_uses, &use->declared);
    note_use_by_launch(stream);
    return 0;
}

void mfi_stream_close_uses(const char *call, mfut_stream *stream)
{
    while (stream->declared_uses.first) {
        struct use *use = container_of(stream->declared_uses.first, struct use, declared);
        if (use->open && close_use(call, use) != 0 && use->open_writes)
            mfi_tensor_fail(use->tensor,
                            mfi_outcome_format(MFUT_ERR_DEVICE, "%s", mfut_last_error()));
        use->open = use->open_writes = false;
        mfi_use_keep_memory(use);
    }
}

static int declare(const char *call, mfut_tensor *t, mfut_stream *stream, enum access access,
                   DLTensor *view)
{
    if (!t || !stream)
        return fail_null(call, t ? "the stream" : "the tensor");
    struct use *use = NULL;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    int code = mfi_tensor_declare(call, t, stream, access, &use);
    if (!code && view)
        *view = t->view;
    mfi_devices_unlock(&deferral);
    return code;
}

int mfut_tensor_use(mfut_tensor *t, mfut_stream *stream, DLTensor *view)
{
    return declare(__func__, t, stream, ACCESS_UPDATE, view);
}

int mfut_tensor_use_readonly(mfut_tensor *t, mfut_stream *stream, DLTensor *view)
{
    return declare(__func__, t, stream, ACCESS_READ, view);
}
