/* The collective calls: creating, starting and shutting down a group over MPI. */
#include "base/options.h"
#include "mpi/comm_info.h"
#include "progress/blocked.h"
#include "rpc/collective.h"
#include "rpc/lifecycle.h"
#include "rpc/mailbox_check.h"
#include "rpc/roster.h"
#include "rpc/transport/mpi_network.h"
#include "runtime/settings.h"

#define DEFAULT_TIMEOUT 60.0
#define DEFAULT_MAX_QUEUED_BYTES ((size_t)64 << 20)
#define DEFAULT_MAX_MESSAGE (SIZE_MAX > UINT32_MAX ? (size_t)((uint64_t)16 << 30) : SIZE_MAX)

_Static_assert(MFUT_RPC_MAX_NAME == WIRE_MAX_NAME && MFUT_RPC_MAX_RREFS == WIRE_MAX_FORKS &&
                   MFUT_RPC_MAX_ITEM == WIRE_MAX_ITEM,
               "the public limits are the wire format's");

/* These calls both wait and call MPI. Under MPI_THREAD_SERIALIZED, another thread's wait would only
 * sleep, while the main thread could not drive without entering MPI at the same time. */
static int require_driving_thread(const char *call, int (*check)(const char *call))
{
    int code = check_may_start_mpi(call);
    if (!code)
        code = check(call);
    if (code || may_run_callbacks())
        return code;
    return fail(MFUT_ERR_THREAD,
                "%s: this thread may not make progress; use MPI's main thread, or ask "
                "MPI_Init_thread for MPI_THREAD_MULTIPLE",
                call);
}

/* Each rank's terms are combined by taking the largest. A complement gives the smallest. */
enum {
    OWN_VERSION,
    NOT_VERSION,
    FAILURE,
    MAX_MESSAGE,
    NOT_MAX_MESSAGE,
    MAX_QUEUED,
    NOT_MAX_QUEUED,
    NAME_SIZE,
    SHARES,
    TERMS
};

struct bootstrap {
    MPI_Comm comm; /* the duplicate */
    mfut_rpc_options options;
    size_t name_size;
    bool wants_shared_memory;
    struct roster roster;
    int code; /* this rank's failure, which the next agreement spreads */
    int64_t terms[TERMS];
};

/* All ranks go on or all fail, so that none waits for one that has given up. */
static int agree(struct bootstrap *bootstrap)
{
    const struct limits *limits = &bootstrap->roster.limits;
    int64_t *terms = bootstrap->terms;
    terms[OWN_VERSION] = mfi_wire_version;
    terms[NOT_VERSION] = ~terms[OWN_VERSION];
    terms[FAILURE] =
        bootstrap->code ? (int64_t)bootstrap->roster.rank << 32 | (uint32_t)bootstrap->code : 0;
    terms[MAX_MESSAGE] = (int64_t)limits->max_message;
    terms[NOT_MAX_MESSAGE] = ~terms[MAX_MESSAGE];
    terms[MAX_QUEUED] = (int64_t)limits->max_queued_bytes;
    terms[NOT_MAX_QUEUED] = ~terms[MAX_QUEUED];
    terms[SHARES] = bootstrap->wants_shared_memory;
    terms[NAME_SIZE] = (int64_t)bootstrap->name_size;

    char *why = bootstrap->code ? strdup(mfut_last_error()) : NULL; /* waiting runs callbacks */
    int code = mfi_agree_on_largest("mfut_rpc_create", terms, TERMS, bootstrap->comm);
    if (bootstrap->code)
        code = fail(bootstrap->code, "%s", why ? why : mfut_strerror(bootstrap->code));
    free(why);
    if (code)
        return code;
    if (terms[OWN_VERSION] != ~terms[NOT_VERSION])
        return fail(MFUT_ERR_STATE,
                    "mfut_rpc_create: the ranks have versions %d to %d of the wire format; run one "
                    "release of mfut on all",
                    (int)~terms[NOT_VERSION], (int)terms[OWN_VERSION]);
    code = (int)(uint32_t)terms[FAILURE];
    return code ? fail(code, "mfut_rpc_create: it failed on rank %d: %s",
                       (int)(terms[FAILURE] >> 32), mfut_strerror(code))
                : 0;
}

static uint64_t limit_of(size_t given, size_t by_default)
{
    return !given ? by_default : given > PTRDIFF_MAX ? PTRDIFF_MAX : given;
}

static int read_options(struct bootstrap *bootstrap, const mfut_rpc_options *given,
                        mfut_rpc *const *rpc)
{
    const char *call = "mfut_rpc_create";
    mfut_rpc_options *options = &bootstrap->options;
    if (!rpc)
        return fail_null(call, "the place for the new rpc");
    int code = mfi_read_options(call, given, options, sizeof *options);
    if (!code)
        code = check_seconds(call, options->timeout);
    if (!code && options->name)
        code = mfi_rpc_check_name(call, "the worker's name", options->name, &bootstrap->name_size);
    bootstrap->roster.timeout = options->timeout > 0 ? options->timeout : DEFAULT_TIMEOUT;
    bootstrap->roster.limits =
        (struct limits){limit_of(options->max_message, DEFAULT_MAX_MESSAGE),
                        limit_of(options->max_queued_bytes, DEFAULT_MAX_QUEUED_BYTES)};
    return code ? code
                : mfi_blame_environment(
                      mfi_read_switch(call, "MFUT_RPC_SHM", &bootstrap->wants_shared_memory));
}

/* Lists of all ranks are kept only if the ranks differ. */
static int allocate_lists(struct bootstrap *bootstrap)
{
    struct roster *roster = &bootstrap->roster;
    bool limits = bootstrap->terms[MAX_MESSAGE] != ~bootstrap->terms[NOT_MAX_MESSAGE] ||
                  bootstrap->terms[MAX_QUEUED] != ~bootstrap->terms[NOT_MAX_QUEUED];
    roster->name_room = (size_t)bootstrap->terms[NAME_SIZE] + 1;
    roster->all_limits = limits ? calloc((size_t)roster->size, sizeof(struct limits)) : NULL;
    roster->names = roster->name_room > 1 ? calloc((size_t)roster->size, roster->name_room) : NULL;
    if ((limits && !roster->all_limits) || (roster->name_room > 1 && !roster->names))
        return fail_nomem("mfut_rpc_create");
    if (limits)
        roster->all_limits[roster->rank] = roster->limits;
    if (roster->names && bootstrap->name_size)
        memcpy(roster->names + (size_t)roster->rank * roster->name_room, bootstrap->options.name,
               bootstrap->name_size);
    return 0;
}

static int gather(const struct bootstrap *bootstrap, void *list, size_t each)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (!list)
        return 0;
    return mfi_finish_collective("mfut_rpc_create", "MPI_Iallgather",
                                 MPI_Iallgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, list, (int)each,
                                                MPI_BYTE, bootstrap->comm, &request),
                                 &request);
}

static int fill_roster(struct bootstrap *bootstrap)
{
    struct roster *roster = &bootstrap->roster;
    int code = agree(bootstrap);
    if (code)
        return code;
    bootstrap->code = allocate_lists(bootstrap);
    code = agree(bootstrap);
    if (!code)
        code = gather(bootstrap, roster->all_limits, sizeof(struct limits));
    return code ? code : gather(bootstrap, roster->names, roster->name_room);
}

static int open_endpoint(struct bootstrap *bootstrap, mfut_rpc **rpc)
{
    const struct roster *roster = &bootstrap->roster;
    int twin = mfi_roster_find(roster, given_name(roster, roster->rank), roster->rank);
    if (twin >= 0)
        return fail(MFUT_ERR_ARG,
                    "mfut_rpc_create: rank %d has the name \"%s\" too; give each rank its own",
                    twin, given_name(roster, roster->rank));
    struct mpi_network *network = mfi_mpi_network_create(bootstrap->comm);
    *rpc = network ? mfi_rpc_open(&network->network, roster) : NULL;
    if (!*rpc) {
        if (network)
            network->network.type->dispose(&network->network);
        return fail_nomem("mfut_rpc_create");
    }
    network->frees_comm = true;
    mfi_comm_remember(network->comm);
    return 0;
}

static int duplicate(MPI_Comm comm, struct bootstrap *bootstrap)
{
    const char *call = "mfut_rpc_create";
    int inter = 0;
    int code = require_driving_thread(call, check_wait_depth);
    if (code)
        return code;
    if (comm == MPI_COMM_NULL || MPI_Comm_test_inter(comm, &inter) != MPI_SUCCESS || inter)
        return fail(MFUT_ERR_ARG,
                    "%s: comm is null or an inter-communicator; give an intra-communicator", call);
    MPI_Request request = MPI_REQUEST_NULL;
    code = mfi_finish_collective(call, "MPI_Comm_idup",
                                 MPI_Comm_idup(comm, &bootstrap->comm, &request), &request);
    if (code)
        return code;
    MPI_Comm_set_errhandler(bootstrap->comm, MPI_ERRORS_RETURN);
    bootstrap->roster.given_comm = comm;
    if (is_watching())
        mfi_comm_note(comm);
    MPI_Comm_rank(bootstrap->comm, &bootstrap->roster.rank);
    MPI_Comm_size(bootstrap->comm, &bootstrap->roster.size);
    return 0;
}

int mfut_rpc_create(MPI_Comm comm, const mfut_rpc_options *options, mfut_rpc **rpc)
{
    struct bootstrap bootstrap = {.comm = MPI_COMM_NULL};
    mfut_rpc *made = NULL;
    if (rpc)
        *rpc = NULL;
    int code = duplicate(comm, &bootstrap);
    if (code)
        return code;
    bootstrap.code = read_options(&bootstrap, options, rpc);
    code = fill_roster(&bootstrap);
    if (!code) {
        bootstrap.code = open_endpoint(&bootstrap, &made);
        code = agree(&bootstrap);
    }
    if (!code && made && bootstrap.terms[SHARES] && bootstrap.roster.size > 1) {
        mfi_gather_for_blocking_call(__func__, bootstrap.comm);
        mfi_mpi_network_share_memory(mpi_network_of(made->channel.network),
                                     bootstrap.wants_shared_memory);
    }
    if (!code && rpc) {
        *rpc = made;
    } else if (made) {
        mfi_rpc_close(made, NULL);
    } else {
        MPI_Comm_free(&bootstrap.comm);
        free(bootstrap.roster.all_limits);
        free(bootstrap.roster.names);
    }
    return code;
}

static int check_collective(const char *call, const mfut_rpc *rpc, int (*check)(const char *call))
{
    if (!rpc)
        return fail_null(call, "the rpc");
    int code = require_driving_thread(call, check);
    return code ? code : rpc_check_state(call, rpc, ENDPOINT_CREATED);
}

int mfut_rpc_start(mfut_rpc *rpc)
{
    int code = check_collective(__func__, rpc, check_wait_depth);
    if (code)
        return code;
    enum endpoint_state created = ENDPOINT_CREATED;
    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral); /* no mailbox is opened from here on */
    bool is_first = atomic_compare_exchange_strong(&rpc->state, &created, ENDPOINT_STARTING);
    rpc_unlock(rpc, &deferral);
    if (!is_first)
        return fail(MFUT_ERR_STATE, "%s: the rpc has already been started", __func__);
    struct mpi_network *network = mpi_network_of(rpc->channel.network);
    network->frees_comm = false;
    code = mfi_compare_mailboxes(__func__, rpc, network->comm);
    if (code)
        atomic_store(&rpc->state, ENDPOINT_CREATED);
    else
        mfi_rpc_begin_serving(rpc);
    return code;
}

struct shutdown {
    struct producer producer;
    MPI_Comm comm;
};

static void describe_shutdown(const struct producer *producer, struct description *description)
{
    description->wait = (struct peer_wait){
        "mfut_rpc_shutdown", ((const struct shutdown *)producer)->comm, .kind = WAIT_MEETING};
}

/* Without quiet, packets may still come. They must not reach the next communicator that MPI makes,
 * so then this one keeps its context. */
static int shut_down(const char *call, mfut_rpc *rpc, mfut_rpc_stats *last)
{
    int code = check_collective(call, rpc, check_not_in_callback);
    if (code)
        return code;
    static const struct producer_type type = {.kind = "shutdown of an rpc, which needs every rank",
                                              .describe = describe_shutdown,
                                              .dispose = mfi_producer_free};
    struct shutdown *shutdown = producer_create(&type, FLAG_WATCHER_SPARE);
    if (!shutdown)
        return fail_nomem(call);
    shutdown->comm = rpc->roster.given_comm;
    mfut_future *done = shutdown->producer.future;
    struct mpi_network *network = mpi_network_of(rpc->channel.network);
    MPI_Comm comm = network->comm;
    struct window *window = network->node.window;
    bool may_have_windows = network->has_tried_sharing;
    network->frees_comm = false;
    mfi_rpc_begin_shutdown(rpc, done, &done);
    (void)mfut_wait(done);
    bool is_quiet = rpc->termination.is_quiet;
    mfi_rpc_close(rpc, last);
    if (is_quiet && may_have_windows)
        mfi_gather_for_blocking_call(call, comm);
    if (is_quiet && window)
        mfi_window_free(window);
    if (is_quiet)
        mfi_comm_free(comm);
    code = mfut_wait(done); /* destructors may have changed the last error */
    mfut_release(done);
    return code;
}

int mfut_rpc_shutdown(mfut_rpc *rpc)
{
    return shut_down(__func__, rpc, NULL);
}

int mfut_rpc_shutdown_with_stats(mfut_rpc *rpc, mfut_rpc_stats *stats)
{
    mfut_rpc_stats last = {0};
    int code = mfi_write_stats(__func__, stats, &last, sizeof last);
    if (!code)
        code = shut_down(__func__, rpc, &last);
    return code ? code : mfi_write_stats(__func__, stats, &last, sizeof last);
}
