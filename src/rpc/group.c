/* The collective calls: creating, starting and shutting down a group over MPI. */
#include "base/options.h"
#include "diagnostics/debug_info.h"
#include "mpi/operation.h"
#include "rpc/endpoint.h"
#include "rpc/mpi_transport.h"

#include <stdio.h>

#define DEFAULT_TIMEOUT 60.0
#define DEFAULT_MAX_MESSAGE (SIZE_MAX > UINT32_MAX ? (size_t)((uint64_t)16 << 30) : SIZE_MAX)

_Static_assert(MFUT_RPC_MAX_NAME == WIRE_MAX_NAME && MFUT_RPC_MAX_RREFS == WIRE_MAX_FORKS,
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

/* Waits for a collective that `error` says was or was not started. Other groups go on serving,
 * unless there is no memory for that. */
static int finish_collective(const char *call, const char *what, int error, MPI_Request *request)
{
    mfut_future *f = NULL;
    if (error == MPI_SUCCESS && mfut_from_request(request, 0, &f) != 0)
        error = MPI_Wait(request, MPI_STATUS_IGNORE);
    if (!f)
        return error == MPI_SUCCESS ? 0 : mfi_fail_mpi(call, what, error);
    mfi_suggest_name(f, "%s, which needs every rank", call);
    int code = 0;
    do
        code = mfut_wait(f);
    while (!mfut_done(f));
    mfut_release(f);
    return code;
}

/* Each rank's terms are combined by taking the largest. A complement gives the smallest. */
enum { OWN_VERSION, NOT_VERSION, FAILURE, MAX_MESSAGE, NOT_MAX_MESSAGE, NAME_SIZE, TERMS };

struct founding {
    MPI_Comm comm; /* the duplicate */
    mfut_rpc_options options;
    size_t name_size;
    struct roster roster;
    int code; /* this rank's failure, which the next agreement spreads */
    int64_t terms[TERMS];
};

/* All ranks go on or all fail, so that none waits for one that has given up. */
static int agree(struct founding *founding)
{
    size_t most = founding->roster.max_message;
    int64_t *terms = founding->terms;
    terms[OWN_VERSION] = mfi_wire_version;
    terms[NOT_VERSION] = ~terms[OWN_VERSION];
    terms[FAILURE] =
        founding->code ? (int64_t)founding->roster.rank << 32 | (uint32_t)founding->code : 0;
    terms[MAX_MESSAGE] = most > INT64_MAX ? INT64_MAX : (int64_t)most;
    terms[NOT_MAX_MESSAGE] = ~terms[MAX_MESSAGE];
    terms[NAME_SIZE] = (int64_t)founding->name_size;

    char *why = founding->code ? strdup(mfut_last_error()) : NULL; /* waiting runs callbacks */
    MPI_Request request = MPI_REQUEST_NULL;
    int code = finish_collective(
        "mfut_rpc_create", "MPI_Iallreduce",
        MPI_Iallreduce(MPI_IN_PLACE, terms, TERMS, MPI_INT64_T, MPI_MAX, founding->comm, &request),
        &request);
    if (founding->code)
        code = fail(founding->code, "%s", why ? why : mfut_strerror(founding->code));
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

static int read_options(struct founding *founding, const mfut_rpc_options *given,
                        mfut_rpc *const *rpc)
{
    const char *call = "mfut_rpc_create";
    mfut_rpc_options *options = &founding->options;
    if (!rpc)
        return fail_null(call, "the place for the new rpc");
    int code = mfi_read_options(call, given, options, sizeof *options);
    if (!code)
        code = check_seconds(call, options->timeout);
    if (!code && options->name)
        code = mfi_rpc_check_name(call, "the worker's name", options->name, &founding->name_size);
    founding->roster.timeout = options->timeout > 0 ? options->timeout : DEFAULT_TIMEOUT;
    founding->roster.max_message =
        options->max_message ? options->max_message : DEFAULT_MAX_MESSAGE;
    return code;
}

static const char *name_of(const struct roster *roster, int rank)
{
    return roster->names ? roster->names + (size_t)rank * roster->name_room : "";
}

/* The rank that has this name by default, or -1. */
static int rank_by_default(const struct roster *roster, const char *name)
{
    static const char prefix[] = "worker";
    char spelled[sizeof prefix + 3 * sizeof(long)];
    if (strncmp(name, prefix, sizeof prefix - 1) != 0)
        return -1;
    long rank = strtol(name + sizeof prefix - 1, NULL, 10);
    (void)snprintf(spelled, sizeof spelled, "%s%ld", prefix, rank);
    if (rank < 0 || rank >= roster->size || strcmp(spelled, name) != 0)
        return -1;
    return name_of(roster, (int)rank)[0] ? -1 : (int)rank;
}

/* The first rank other than `except` that has this name, or -1. */
static int find_name(const struct roster *roster, const char *name, int except)
{
    for (int rank = 0; roster->names && name[0] && rank < roster->size; rank++)
        if (rank != except && strcmp(name_of(roster, rank), name) == 0)
            return rank;
    return rank_by_default(roster, name);
}

/* Lists of all ranks are kept only if the ranks differ. */
static int allocate_lists(struct founding *founding)
{
    struct roster *roster = &founding->roster;
    bool limits = founding->terms[MAX_MESSAGE] != ~founding->terms[NOT_MAX_MESSAGE];
    roster->name_room = (size_t)founding->terms[NAME_SIZE] + 1;
    roster->max_messages = limits ? calloc((size_t)roster->size, sizeof(uint64_t)) : NULL;
    roster->names = roster->name_room > 1 ? calloc((size_t)roster->size, roster->name_room) : NULL;
    if ((limits && !roster->max_messages) || (roster->name_room > 1 && !roster->names))
        return fail_nomem("mfut_rpc_create");
    if (limits)
        roster->max_messages[roster->rank] = roster->max_message;
    if (roster->names && founding->name_size)
        memcpy(roster->names + (size_t)roster->rank * roster->name_room, founding->options.name,
               founding->name_size);
    return 0;
}

static int gather(const struct founding *founding, void *list, size_t each)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (!list)
        return 0;
    return finish_collective("mfut_rpc_create", "MPI_Iallgather",
                             MPI_Iallgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, list, (int)each,
                                            MPI_BYTE, founding->comm, &request),
                             &request);
}

static int fill_roster(struct founding *founding)
{
    struct roster *roster = &founding->roster;
    int code = agree(founding);
    if (code)
        return code;
    founding->code = allocate_lists(founding);
    code = agree(founding);
    if (!code)
        code = gather(founding, roster->max_messages, sizeof(uint64_t));
    return code ? code : gather(founding, roster->names, roster->name_room);
}

static int open_endpoint(struct founding *founding, mfut_rpc **rpc)
{
    const struct roster *roster = &founding->roster;
    int twin = find_name(roster, name_of(roster, roster->rank), roster->rank);
    if (twin >= 0)
        return fail(MFUT_ERR_ARG,
                    "mfut_rpc_create: rank %d has the name \"%s\" too; give each rank its own",
                    twin, name_of(roster, roster->rank));
    struct mpi_transport *transport = mfi_mpi_transport_create();
    *rpc = transport ? mfi_rpc_open(&transport->transport, roster) : NULL;
    if (!*rpc) {
        free(transport);
        return fail_nomem("mfut_rpc_create");
    }
    transport->comm = founding->comm;
    return 0;
}

static int duplicate(MPI_Comm comm, struct founding *founding)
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
    code = finish_collective(call, "MPI_Comm_idup", MPI_Comm_idup(comm, &founding->comm, &request),
                             &request);
    if (code)
        return code;
    MPI_Comm_set_errhandler(founding->comm, MPI_ERRORS_RETURN);
    MPI_Comm_rank(founding->comm, &founding->roster.rank);
    MPI_Comm_size(founding->comm, &founding->roster.size);
    return 0;
}

int mfut_rpc_create(MPI_Comm comm, const mfut_rpc_options *options, mfut_rpc **rpc)
{
    struct founding founding = {.comm = MPI_COMM_NULL};
    mfut_rpc *made = NULL;
    if (rpc)
        *rpc = NULL;
    int code = duplicate(comm, &founding);
    if (code)
        return code;
    founding.code = read_options(&founding, options, rpc);
    code = fill_roster(&founding);
    if (!code) {
        founding.code = open_endpoint(&founding, &made);
        code = agree(&founding);
    }
    if (!code && rpc) {
        *rpc = made;
    } else if (made) {
        mfi_rpc_close(made, NULL);
    } else {
        MPI_Comm_free(&founding.comm);
        free(founding.roster.max_messages);
        free(founding.roster.names);
    }
    return code;
}

int mfut_rpc_rank_of(const mfut_rpc *rpc, const char *worker, int *rank)
{
    if (!rpc || !worker || !rank)
        return fail_null(__func__, !rpc      ? "the rpc"
                                   : !worker ? "the worker's name"
                                             : "the place for the rank");
    int code = mfi_rpc_check_state(__func__, rpc, ENDPOINT_CREATED);
    if (code)
        return code;
    int found = find_name(&rpc->roster, worker, -1);
    if (found < 0)
        return fail(MFUT_ERR_NOT_FOUND, "%s: no rank has the name \"%s\"", __func__, worker);
    *rank = found;
    return 0;
}

static int check_collective(const char *call, const mfut_rpc *rpc, int (*check)(const char *call))
{
    if (!rpc)
        return fail_null(call, "the rpc");
    int code = require_driving_thread(call, check);
    return code ? code : mfi_rpc_check_state(call, rpc, ENDPOINT_CREATED);
}

int mfut_rpc_start(mfut_rpc *rpc)
{
    int code = check_collective(__func__, rpc, check_wait_depth);
    if (code)
        return code;
    enum endpoint_state created = ENDPOINT_CREATED;
    if (!atomic_compare_exchange_strong(&rpc->state, &created, ENDPOINT_STARTING))
        return fail(MFUT_ERR_STATE, "%s: the rpc has already been started", __func__);
    struct mpi_transport *transport = mpi_transport_of(rpc->transport);
    MPI_Request request = MPI_REQUEST_NULL;
    transport->is_quiet = false;
    code = finish_collective(__func__, "MPI_Ibarrier", MPI_Ibarrier(transport->comm, &request),
                             &request);
    if (code)
        atomic_store(&rpc->state, ENDPOINT_CREATED);
    else
        mfi_rpc_begin_serving(rpc);
    return code;
}

static int shut_down(const char *call, mfut_rpc *rpc, mfut_rpc_stats *last)
{
    int code = check_collective(call, rpc, check_not_in_callback);
    if (code)
        return code;
    static const struct producer_type type = {.kind = "shutdown of an rpc, which needs every rank",
                                              .dispose = mfi_producer_free};
    mfut_future *done = future_of_type(&type);
    if (!done)
        return fail_nomem(call);
    mfi_rpc_begin_shutdown(rpc, done, &done);
    mpi_transport_of(rpc->transport)->is_quiet = mfut_wait(done) == 0;
    mfi_rpc_close(rpc, last);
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
