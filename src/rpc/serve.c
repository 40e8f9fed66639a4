/* Running handlers, and answering calls and fetches. */
#include "compose/pending_work.h"
#include "diagnostics/debug_info.h"
#include "exec/pool.h"
#include "future/closing.h"
#include "future/result.h"
#include "rpc/arrival.h"
#include "rpc/outbox.h"

#include <stdio.h>

static struct id hash_name(const char *name, size_t size)
{
    uint64_t hash = size;
    for (size_t i = 0; i < size; i++)
        hash = hash * 31 + (unsigned char)name[i];
    return (struct id){.number = hash};
}

static bool has_name(const struct function *function, const char *name, size_t size)
{
    return function->name_size == size && memcmp(function->name, name, size) == 0;
}

static struct function *find_function(mfut_rpc *rpc, const char *name, size_t size)
{
    struct id id = hash_name(name, size);
    for (struct keyed *item = NULL; (item = mfi_table_find(&rpc->functions, id, item));) {
        struct function *function = container_of(item, struct function, keyed);
        if (has_name(function, name, size))
            return function;
    }
    return NULL;
}

static struct function *new_function(const char *name, size_t size)
{
    struct function *function = calloc(1, sizeof *function + size + 1);
    if (function) {
        function->keyed.id = hash_name(name, size);
        function->name_size = size;
        memcpy(function->name, name, size);
    }
    return function;
}

static void free_function(struct function *function)
{
    if (function->pool)
        mfi_pool_release(function->pool);
    free(function);
}

int mfut_rpc_register(mfut_rpc *rpc, const char *function, mfut_rpc_handler_fn *fn, void *arg,
                      mfut_pool *pool)
{
    if (!rpc || !fn)
        return fail_null(__func__, rpc ? "the handler" : "the rpc");
    size_t size = 0;
    int code = mfi_rpc_check_name(__func__, "the function's name", function, &size);
    if (code)
        return code;
    struct function *made = new_function(function, size);
    if (!made)
        return fail_nomem(__func__);
    made->fn = fn;
    made->arg = arg;
    made->pool = pool;
    if (pool)
        mfi_pool_retain(pool);

    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    code = mfi_rpc_check_state(__func__, rpc, ENDPOINT_CREATED);
    if (!code && find_function(rpc, function, size))
        code = fail(MFUT_ERR_ALREADY_SET, "%s: \"%s\" is already registered", __func__, function);
    if (code)
        free_function(made);
    else
        mfi_table_add(&rpc->functions, &made->keyed);
    rpc_unlock(rpc, &deferral);
    return code;
}

void mfi_serve_free_functions(mfut_rpc *rpc)
{
    rpc->last_function = NULL;
    for (struct keyed *item = mfi_table_take_all(&rpc->functions), *next; item; item = next) {
        next = item->next;
        free_function(container_of(item, struct function, keyed));
    }
}

bool mfi_serve_look_up(struct arrival *arrival, const struct frame *frame)
{
    mfut_rpc *rpc = arrival->call.rpc;
    if (!rpc->last_function || !has_name(rpc->last_function, frame->name, frame->name_size))
        rpc->last_function = find_function(rpc, frame->name, frame->name_size);
    arrival->function = rpc->last_function;
    if (arrival->function)
        return true;
    arrival->function = new_function(frame->name, frame->name_size);
    arrival->owns_function = true;
    arrival->code = MFUT_ERR_NOT_FOUND;
    arrival->complaint = "no such function is registered";
    return arrival->function != NULL;
}

/* The message with where it arose, or NULL if there is no memory. */
static char *locate(const struct arrival *arrival, const char *message)
{
    enum { LONGEST = WIRE_MAX_TEXT - 1024 };
    int rank = arrival->call.rpc->roster.rank;
    char *text = NULL;
    int size = arrival->function
                   ? asprintf(&text, "%.*s (function \"%s\" on rank %d)", LONGEST, message,
                              arrival->function->name, rank)
                   : asprintf(&text, "%.*s (%s on rank %d)", LONGEST, message,
                              arrival->kind == FRAME_FETCH ? "a value" : "a call", rank);
    return size < 0 ? NULL : text;
}

static bool answer_with_failure(struct arrival *arrival, struct peer *peer, int code,
                                const char *message)
{
    char *text = locate(arrival, message);
    const char *sent = text ? text : mfut_strerror(code);
    struct frame frame = {.kind = FRAME_FAILURE,
                          .number = arrival->number,
                          .code = code,
                          .data = sent,
                          .size = strlen(sent)};
    bool queued = mfi_rpc_queue(arrival->call.rpc, peer, &frame, NULL);
    free(text);
    return queued;
}

/* The result may be the arguments themselves, lent back, so the whole arrival stays until now. */
static void give_result_back(mfut_rpc *rpc, const struct loan *loan, bool abandoned)
{
    (void)rpc;
    struct arrival *arrival = loan->lender;
    if (abandoned) { /* MPI may yet read them */
        arrival->result = arrival->bytes = NULL;
        mfi_arrival_abandon_parcel(arrival);
    }
    mfi_arrival_free(arrival);
}

/* Consumes the arrival, unless it gives false for lack of memory. */
static bool try_to_answer(struct arrival *arrival)
{
    mfut_rpc *rpc = arrival->call.rpc;
    struct peer *peer = peer_of(rpc, arrival->call.source); /* which exists since it called */
    mfut_rpc_message result = {0};
    int code = arrival->code
                   ? arrival->code
                   : mfut_rpc_result(arrival->bytes ? arrival->bytes : arrival->result, &result);
    if (!code)
        code = mfi_rpc_check_message("the result", rpc, peer->rank, &result);

    struct frame frame = {.kind = FRAME_REPLY,
                          .number = arrival->number,
                          .fork_count = result.rref_count,
                          .size = result.size,
                          .data = result.data};
    bool queued = false;
    arrival->result_has_references = result.rref_count > 0;
    if (code)
        queued = answer_with_failure(arrival, peer, code,
                                     arrival->code ? arrival->complaint : mfut_last_error());
    else if (frame_has_transfer(&frame))
        return mfi_rpc_ship(rpc, peer, &frame, result.rrefs,
                            (struct loan){.give_back = give_result_back, .lender = arrival});
    else
        queued = mfi_rpc_queue(rpc, peer, &frame, result.rrefs);
    if (queued)
        mfi_arrival_free(arrival);
    return queued;
}

void mfi_serve_retry(mfut_rpc *rpc)
{
    for (struct arrival *arrival; (arrival = STAILQ_FIRST(&rpc->unanswered));) {
        STAILQ_REMOVE_HEAD(&rpc->unanswered, link);
        if (rpc_state(rpc) == ENDPOINT_CLOSED) {
            mfi_arrival_free(arrival);
        } else if (!try_to_answer(arrival)) {
            STAILQ_INSERT_HEAD(&rpc->unanswered, arrival, link);
            return;
        }
    }
}

/* If the application has set the promise itself, that stands. */
static void set_value(struct arrival *arrival)
{
    int code = arrival->code ? arrival->code : outcome_report(&arrival->result->outcome);
    if (!code)
        code = mfut_set_from(arrival->value, arrival->result);
    if (!code)
        return;
    char *text = locate(arrival, arrival->code ? arrival->complaint : mfut_last_error());
    (void)mfut_set_error(arrival->value, code, "%s", text ? text : mfut_strerror(code));
    free(text);
}

static void finish_later(struct embedded_callback *hook);

/* A value on a device is answered by a future of its bytes. True if that now has to be awaited. */
static bool awaits_bytes(struct arrival *arrival)
{
    if (arrival->code || arrival->bytes || arrival->kind == FRAME_REMOTE)
        return false;
    arrival->code = mfi_pending_work_fetch_bytes(arrival->result, &arrival->bytes);
    arrival->complaint = arrival->code == MFUT_ERR_TYPE
                             ? "only a value of exactly one tensor can be sent"
                             : "the value could not be read from its device";
    if (!arrival->bytes)
        return false;
    arrival->hook.run = finish_later;
    mfi_callback_attach(arrival->bytes, &arrival->hook);
    return true;
}

/* `may_share` lets the answer wait for the others of its poll. */
static void finish(struct arrival *arrival, bool may_share)
{
    mfut_rpc *rpc = arrival->call.rpc;
    if (awaits_bytes(arrival))
        return;
    if (arrival->value)
        set_value(arrival);
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    rpc->stats.calls_served++;
    if (arrival->kind == FRAME_REMOTE || rpc_state(rpc) == ENDPOINT_CLOSED)
        mfi_arrival_free(arrival);
    else if (!try_to_answer(arrival))
        STAILQ_INSERT_TAIL(&rpc->unanswered, arrival, link);
    if (!may_share || !rpc->flush_scheduled || rpc->arrivals == 0)
        mfi_rpc_flush(rpc);
    rpc_unlock(rpc, &deferral);
}

static void finish_after_callbacks(struct embedded_callback *hook)
{
    finish(container_of(hook, struct arrival, hook), false);
}

/* Once its callbacks are over, the arrival's handle of the result is the last, unless the
 * application keeps one. */
static void finish_later(struct embedded_callback *hook)
{
    hook->run = finish_after_callbacks;
    mfi_callback_schedule(hook);
}

/* A name costs more than a small call, so only traces and answers that take a while get one. */
static void name_result(const struct arrival *arrival, mfut_future *result)
{
    mfi_suggest_name(result, "%s for rank %d", arrival->function->name, arrival->call.source);
}

static int call_handler(mfut_future *result, void *arg)
{
    const struct arrival *arrival = arg;
    if (arrival->call.rpc->is_traced)
        name_result(arrival, result);
    return arrival->function->fn(&arrival->call, result, arrival->function->arg);
}

/* Runs the handler here and now, as the function of a new future. */
static int run_handler(struct arrival *arrival)
{
    static const struct producer_type type = {.kind = "handler", .dispose = mfi_producer_free};
    int code = check_running("a handler");
    mfut_future *result = code ? NULL : future_of_type(&type);
    if (!result)
        return code ? code : fail_nomem("a handler");
    struct dispatch_frame frame;
    frame_enter(&frame);
    future_publish(result, &arrival->result);
    unsigned errors = result_open(result);
    int64_t start = trace_time();
    code = call_handler(result, arrival);
    trace_run("handler", result, NULL, start);
    result_finish(result, code, NULL, errors);
    frame_leave(&frame);
    return 0;
}

static void start_handler(struct arrival *arrival)
{
    mfut_pool *pool = arrival->function->pool;
    unsigned outer_generation = mfi_swap_generation(arrival->generation);
    arrival->code =
        pool ? mfut_submit(pool, call_handler, arrival, &arrival->result) : run_handler(arrival);
    mfi_swap_generation(outer_generation);
    if (arrival->code)
        arrival->complaint = arrival->code == MFUT_ERR_STATE
                                 ? "the callee is finalizing mfut"
                                 : "out of memory for the handler's result";
}

static void serve(struct embedded_callback *hook)
{
    struct arrival *arrival = container_of(hook, struct arrival, hook);
    if (!arrival->code && rpc_state(arrival->call.rpc) == ENDPOINT_CLOSED) {
        arrival->code = MFUT_ERR_STATE;
        arrival->complaint = "the rpc was closed";
    }
    if (!arrival->code && arrival->function)
        start_handler(arrival);
    if (arrival->code || mfut_done(arrival->result)) {
        finish(arrival, true);
        return;
    }
    if (arrival->function)
        name_result(arrival, arrival->result);
    hook->run = finish_later;
    mfi_callback_attach(arrival->result, hook);
}

void mfi_serve(struct arrival *arrival)
{
    arrival->hook.run = serve;
    mfi_callback_schedule(&arrival->hook);
}
