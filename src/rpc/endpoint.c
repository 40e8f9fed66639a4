/* An endpoint's life: opening, being polled, reaching quiet, closing. */
#include "base/options.h"
#include "diagnostics/unseen.h"
#include "future/closing.h"
#include "rpc/arrival.h"
#include "rpc/call.h"

#include <pthread.h>
#include <sched.h>

static pthread_mutex_t endpoints_mutex = PTHREAD_MUTEX_INITIALIZER;
static mfut_rpc *endpoints; /* all there have been; guarded by the mutex */

void mfi_rpc_wait_for_lock(mfut_rpc *rpc)
{
    for (unsigned attempts = 0; atomic_load(&rpc->locked) || !rpc_try_lock(rpc); attempts++)
        if (attempts > 2048)
            nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
        else if (attempts > 1024)
            sched_yield();
}

int mfi_rpc_check_state(const char *call, const mfut_rpc *rpc, enum endpoint_state least)
{
    if (rpc_state(rpc) >= least)
        return 0;
    return fail(MFUT_ERR_STATE, "%s: %s", call,
                rpc_state(rpc) == ENDPOINT_CLOSED ? "the rpc has been shut down"
                                                  : "call mfut_rpc_start first");
}

int mfi_rpc_check_name(const char *call, const char *what, const char *name, size_t *size)
{
    if (!name)
        return fail_null(call, what);
    *size = strnlen(name, MFUT_RPC_MAX_NAME + 1);
    if (*size > 0 && *size <= MFUT_RPC_MAX_NAME)
        return 0;
    return fail(MFUT_ERR_ARG, "%s: %s is %s; give one of 1 to %d characters", call, what,
                *size ? "too long" : "empty", MFUT_RPC_MAX_NAME);
}

static bool is_busy(const mfut_rpc *rpc)
{
    return rpc->stats.calls_pending || rpc->arrivals || rpc->transfers || rpc_has_output(rpc) ||
           rpc->flush_scheduled;
}

static void end_shutdown(struct shutdown *shutdown, int code)
{
    if (code)
        shutdown->done->outcome = mfi_outcome_format(
            code, "mfut_rpc_shutdown: %s",
            code == MFUT_ERR_MPI ? "MPI failed on some rank, and messages may have been lost"
                                 : "the rpc was closed meanwhile");
    else
        shutdown->done->outcome = outcome_empty();
    future_end(shutdown->done);
    shutdown->done = NULL;
    shutdown->frozen = true;
}

/* All is quiet when two censuses in a row find nobody busy, every packet received, and the same
 * counts. No rank sends during the second, so nothing can be in flight when it has answered. */
static bool count_towards_quiet(mfut_rpc *rpc)
{
    struct shutdown *shutdown = &rpc->shutdown;
    struct transport *transport = rpc->transport;
    if (!shutdown->counting) {
        /* A busy rank keeps the others waiting, and not counting in vain. But it joins now and
         * then, since it may be waiting for a packet that another rank knows to be lost. */
        if (!shutdown->join_by)
            shutdown->join_by = coarse_now() + SECOND;
        shutdown->counting = shutdown->frozen || !is_busy(rpc) || coarse_now() > shutdown->join_by;
        if (shutdown->counting)
            transport->type->start_census(transport, is_busy(rpc));
        return false;
    }
    struct census sum = {0};
    int code = transport->type->test_census(transport, &sum);
    if (code == MFUT_ERR_PENDING)
        return false;
    bool quiet = sum.busy == 0 && sum.sent == sum.received;
    if (code || (quiet && shutdown->frozen && sum.sent == shutdown->last.sent)) {
        end_shutdown(shutdown, code);
        return true;
    }
    /* Freezing twice in a row would keep a rank from sending what made it busy. */
    *shutdown = (struct shutdown){
        .done = shutdown->done, .frozen = quiet && !shutdown->frozen, .last = sum};
    return true;
}

static void flush_after_poll(struct embedded_callback *hook)
{
    mfut_rpc *rpc = container_of(hook, mfut_rpc, flush);
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    rpc->flush_scheduled = false;
    if (rpc_has_output(rpc))
        mfi_rpc_flush(rpc);
    rpc_unlock(rpc, &deferral);
}

/* Plain replies lead to nothing that has to be sent. */
static void schedule_flush(mfut_rpc *rpc)
{
    if (rpc->flush_scheduled || !(rpc->arrivals || rpc->protocol.records || rpc_has_output(rpc)))
        return;
    mfi_callback_schedule(&rpc->flush);
    rpc->flush_scheduled = true;
}

static bool poll_locked(mfut_rpc *rpc)
{
    if (!STAILQ_EMPTY(&rpc->unanswered))
        mfi_serve_retry(rpc);
    bool active = rpc_has_output(rpc) && mfi_rpc_flush(rpc);
    bool receiving = rpc->transport->type->poll(rpc->transport);
    if (receiving) {
        active = true;
        schedule_flush(rpc);
    }
    if (rpc->next_expiry)
        active |= mfi_calls_expire(rpc, receiving);
    if (rpc->shutdown.done)
        active |= count_towards_quiet(rpc);
    return active;
}

/* If another thread has the lock, the next pass will do. */
static bool poll_endpoint(struct progress_source *source, const struct pass *pass, size_t budget)
{
    (void)pass, (void)budget;
    mfut_rpc *rpc = container_of(source, mfut_rpc, source);
    if (rpc_state(rpc) != ENDPOINT_SERVING || !rpc_try_lock(rpc))
        return false;
    struct dispatch_frame deferral;
    defer_begin(&deferral);
    bool active = rpc_state(rpc) == ENDPOINT_SERVING && poll_locked(rpc);
    rpc_unlock(rpc, &deferral);
    return active;
}

/* Finalizing is not collective, so another rank may have closed its end already. This one stays
 * while answers keep coming. A call that makes a remote value is answered by its confirmation. */
static bool drain_locked(mfut_rpc *rpc)
{
    static const int64_t patience = 3 * SECOND;
    static const int64_t longest_step = 100 * MILLISECOND; /* a longer gap was spent elsewhere */
    struct draining *draining = &rpc->draining;
    size_t awaited = rpc->stats.calls_pending + rpc->protocol.unconfirmed + rpc->remotes_to_self;
    int64_t step = coarse_now() - draining->last_look;
    if (!draining->last_look || awaited < draining->fewest_awaited) {
        draining->fewest_awaited = awaited;
        mfi_renew_closing_patience();
    }
    if (awaited < draining->awaited || rpc->stats.calls_made != draining->calls_made)
        draining->silence = 0;
    else
        draining->silence += step < longest_step ? step : longest_step;
    draining->last_look += step;
    draining->awaited = awaited;
    draining->calls_made = rpc->stats.calls_made;
    if (draining->silence < patience)
        return awaited || is_busy(rpc);
    mfi_calls_give_up(rpc);
    return false;
}

static bool drain_endpoint(struct progress_source *source)
{
    mfut_rpc *rpc = container_of(source, mfut_rpc, source);
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    bool busy = rpc_state(rpc) == ENDPOINT_SERVING && drain_locked(rpc);
    rpc_unlock(rpc, &deferral);
    return busy;
}

static void finalize_endpoint(struct progress_source *source)
{
    mfut_rpc *rpc = container_of(source, mfut_rpc, source);
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    size_t unconfirmed = rpc_state(rpc) == ENDPOINT_CLOSED ? 0 : rpc->protocol.unconfirmed;
    rpc_unlock(rpc, &deferral);
    mfi_rpc_close(rpc, NULL);
    if (unconfirmed)
        mfi_report_loss(
            MFUT_ERR_CANCELLED, "",
            "mfut_finalize cut short %zu calls that make or pass on remote values, whose "
            "owners had stopped answering; call mfut_rpc_shutdown on all ranks first",
            unconfirmed);
}

static void initialize(mfut_rpc *rpc, struct transport *transport, const struct roster *roster)
{
    memset(&rpc->transport, 0, sizeof *rpc - offsetof(mfut_rpc, transport));
    rpc->transport = transport;
    rpc->roster = *roster;
    rpc->is_traced = is_tracing();
    rpc->protocol.host = &mfi_rref_host;
    rpc->protocol.rank = (uint32_t)roster->rank;
    rpc->flush.run = flush_after_poll;
    TAILQ_INIT(&rpc->dirty);
    STAILQ_INIT(&rpc->spare_packets);
    STAILQ_INIT(&rpc->unanswered);
    transport->endpoint = rpc;
    atomic_store(&rpc->state, ENDPOINT_CREATED);
}

static bool try_to_open(mfut_rpc *rpc, struct transport *transport, const struct roster *roster)
{
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    bool unused = rpc_state(rpc) == ENDPOINT_CLOSED && !rpc->protocol.records && !rpc->arrivals &&
                  !rpc->flush_scheduled;
    if (unused)
        initialize(rpc, transport, roster);
    rpc_unlock(rpc, &deferral);
    return unused;
}

mfut_rpc *mfi_rpc_open(struct transport *transport, const struct roster *roster)
{
    pthread_mutex_lock(&endpoints_mutex);
    mfut_rpc *rpc = endpoints;
    while (rpc && (rpc_state(rpc) != ENDPOINT_CLOSED || !try_to_open(rpc, transport, roster)))
        rpc = rpc->next_endpoint;
    if (!rpc && (rpc = calloc(1, sizeof *rpc))) {
        rpc->source = (struct progress_source){.poll = poll_endpoint,
                                               .drain = drain_endpoint,
                                               .close = finalize_endpoint,
                                               .urgency = POLL_IN_MPI};
        rpc->next_endpoint = endpoints;
        endpoints = rpc;
        initialize(rpc, transport, roster);
        mfi_source_add(&rpc->source);
    }
    pthread_mutex_unlock(&endpoints_mutex);
    return rpc;
}

static void serve_locked(mfut_rpc *rpc)
{
    if (atomic_exchange(&rpc->state, ENDPOINT_SERVING) != ENDPOINT_SERVING)
        mfi_source_start(&rpc->source);
}

void mfi_rpc_begin_serving(mfut_rpc *rpc)
{
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    serve_locked(rpc);
    rpc_unlock(rpc, &deferral);
}

void mfi_rpc_begin_shutdown(mfut_rpc *rpc, mfut_future *done, mfut_future **handle)
{
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    serve_locked(rpc);
    future_publish(done, handle);
    rpc->shutdown.done = done;
    rpc_unlock(rpc, &deferral);
}

static mfut_rpc_stats current_stats(const mfut_rpc *rpc)
{
    mfut_rpc_stats stats = rpc->stats;
    stats.peers = rpc->peers.count;
    stats.owned_values = rpc->protocol.values.count;
    stats.forks = rpc->protocol.forks.count;
    stats.handles = rpc->protocol.handles.count;
    stats.pending_handles = rpc->protocol.unconfirmed + rpc->protocol.children.count;
    return stats;
}

int mfut_rpc_get_stats(mfut_rpc *rpc, mfut_rpc_stats *stats)
{
    if (!rpc)
        return fail_null(__func__, "the rpc");
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    mfut_rpc_stats ours = current_stats(rpc);
    int code = mfi_rpc_check_state(__func__, rpc, ENDPOINT_CREATED);
    rpc_unlock(rpc, &deferral);
    return code ? code : mfi_write_stats(__func__, stats, &ours, sizeof ours);
}

/* Arrivals that still have a hook to run free themselves, and the last frees the functions. */
static void close_locked(mfut_rpc *rpc)
{
    mfi_rpc_flush(rpc);
    if (atomic_exchange(&rpc->state, ENDPOINT_CLOSED) == ENDPOINT_SERVING)
        mfi_source_stop(&rpc->source);
    if (rpc->shutdown.done)
        end_shutdown(&rpc->shutdown, MFUT_ERR_STATE);
    rpc->transport->type->close(rpc->transport);
    mfi_rpc_free_peers(rpc);
    mfi_calls_abandon(rpc);
    mfi_serve_retry(rpc);
    mfi_protocol_close(&rpc->protocol);
    mfi_rpc_free_spare_arrivals(rpc);
    if (rpc->arrivals == 0)
        mfi_serve_free_functions(rpc);
    free(rpc->roster.max_messages);
    free(rpc->roster.names);
}

void mfi_rpc_close(mfut_rpc *rpc, mfut_rpc_stats *stats)
{
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    if (stats) {
        *stats = current_stats(rpc);
        stats->values_let_go = stats->owned_values;
        stats->handles_let_go = stats->handles;
        stats->owned_values = stats->forks = stats->handles = stats->pending_handles = 0;
    }
    if (rpc_state(rpc) != ENDPOINT_CLOSED)
        close_locked(rpc);
    rpc_unlock(rpc, &deferral);
}
