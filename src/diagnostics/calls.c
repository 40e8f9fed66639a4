#include "diagnostics/calls.h"

#include "grequest/request.h"
#include "mpi/request_info.h"

static void add_item(struct calls_seen *calls, struct awaited_item item)
{
    if (calls->item_count < MOST_AWAITED)
        calls->items[calls->item_count++] = item;
    else
        calls->is_cut = true;
}

/* An array of futures is the program's, and its callbacks may change it meanwhile. */
static void copy_call(const struct blocked *call, bool on_main_thread, void *arg)
{
    struct calls_seen *calls = arg;
    size_t first = calls->item_count;
    if (calls->count == MOST_CALLS) {
        calls->is_cut = true;
        if (!on_main_thread)
            return;
        calls->count--;
    }
    calls->awaits_all |= call->awaits_all;
    if (call->wait.kind != WAIT_NONE)
        add_item(calls, (struct awaited_item){NULL, call->wait, MPI_REQUEST_NULL});
    for (size_t i = 0; call->requests && i < call->count; i++)
        if (call->requests[i] != MPI_REQUEST_NULL)
            add_item(calls, (struct awaited_item){.request = call->requests[i]});
    for (size_t i = 0; call->futures && i < call->count; i++) {
        const mfut_future *f = __atomic_load_n(&call->futures[i], __ATOMIC_RELAXED);
        if (f && !future_is_settled(f))
            add_item(calls, (struct awaited_item){.future = f, .request = MPI_REQUEST_NULL});
    }
    struct call_seen *place = &calls->of[calls->count++];
    if (on_main_thread && place != calls->of) {
        *place = calls->of[0];
        place = calls->of;
    }
    *place = (struct call_seen){
        call->name, on_main_thread,           call->drives, call->is_timed, call->in_callback,
        first,      calls->item_count - first};
}

/* A wait ignores these, though their handles stay in its array. */
static void drop_inactive_requests(struct calls_seen *calls)
{
    size_t kept = 0;
    for (size_t i = 0; i < calls->item_count; i++) {
        MPI_Request request = calls->items[i].request;
        if (request == MPI_REQUEST_NULL || !mfi_request_is_inactive(request)) {
            calls->items[kept++] = calls->items[i];
            continue;
        }
        for (struct call_seen *call = calls->of; call < calls->of + calls->count; call++)
            if (call->first > kept)
                call->first--;
            else if (call->first + call->count > kept)
                call->count--;
    }
    calls->item_count = kept;
}

void mfi_calls_copy(struct calls_seen *calls)
{
    calls->count = calls->item_count = 0;
    calls->is_cut = calls->awaits_all = false;
    mfi_blocked_visit(copy_call, calls);
    drop_inactive_requests(calls);
    for (struct awaited_item *item = calls->items; item < calls->items + calls->item_count;
         item++) {
        if (item->request == MPI_REQUEST_NULL)
            continue;
        item->future = mfi_request_peek_future(item->request);
        if (!item->future)
            item->wait = mfi_request_wait_of(item->request);
    }
}
