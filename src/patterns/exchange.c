/* A sparse exchange, by the nonblocking consensus of Hoefler, Siebert and Lumsdaine: synchronous
 * sends, and then a nonblocking barrier, with probing all the while. */
#include "mpi/bytes.h"
#include "mpi/completion.h"
#include "mpi/envelope.h"
#include "mpi/operation.h"
#include "patterns/private_comm.h"
#include "patterns/reader.h"

#include <stdio.h>

/* A round's number gives its tag. Fewer rounds are pending than half of the tags that every MPI
 * has, so none can meet another with its tag. */
enum { TAGS = 32768, SENDS_AT_ONCE = 256, MESSAGES_PER_POLL = 64 };
_Static_assert(MFUT_MAX_EXCHANGES < TAGS / 2, "rounds must not mix");

enum stage { AWAITING_COMM, SENDING, AWAITING_TURN, IN_BARRIER, FINISHING };

struct exchange {
    struct pattern pattern;
    struct reader reader;
    struct private_comm *private_comm; /* with a reference, until this has ended */
    MPI_Comm parent;                   /* for diagnostics */
    size_t round;
    _Atomic(enum stage) stage; /* this and the next: diagnostics peek at them */
    _Atomic size_t sent;       /* messages that have been matched, as far as is known */
    size_t posted, count;
    MPI_Request barrier;
    MPI_Request *requests; /* of the messages from `sent` to `posted`; they lie behind the list */
    mfut_outgoing messages[];
};

static const char this_call[] = "mfut_exchange";

/* The most MPI requests that it holds: a receive's, the barrier's and its sends'. */
static size_t most_requests(size_t count)
{
    return 2 + (count < SENDS_AT_ONCE ? count : SENDS_AT_ONCE);
}

static void post_sends(struct exchange *exchange)
{
    size_t first = exchange->posted;
    store_relaxed(&exchange->sent, first);
    for (; exchange->posted < exchange->count && exchange->posted - first < SENDS_AT_ONCE;
         exchange->posted++) {
        const mfut_outgoing *message = &exchange->messages[exchange->posted];
        MPI_Request *request = &exchange->requests[exchange->posted - first];
        struct bytes bytes;
        int error = bytes_describe(message->size, &bytes);
        if (error == MPI_SUCCESS)
            error = PMPI_Issend(message->data, bytes.count, bytes.type, message->rank,
                                exchange->reader.tag, exchange->reader.comm, request);
        bytes_done(&bytes);
        if (likely(error == MPI_SUCCESS))
            continue;
        *request = MPI_REQUEST_NULL;
        mfi_pattern_fail_with_error(&exchange->pattern, "a send of mfut_exchange", error);
    }
}

static bool test(struct exchange *exchange, MPI_Request *request)
{
    int done = 0;
    mfi_frame->is_polling = true;
    int error = PMPI_Test(request, &done, MPI_STATUS_IGNORE);
    mfi_frame->is_polling = false;
    if (unlikely(error != MPI_SUCCESS))
        mfi_pattern_fail_with_error(&exchange->pattern, this_call, error);
    return done || error != MPI_SUCCESS;
}

/* An array call takes an error to the global handler. But a send has none here that is not MPI's
 * own breakdown, since its arguments have been checked. */
static bool all_are_sent(struct exchange *exchange)
{
    for (size_t count; (count = exchange->posted - load_relaxed(&exchange->sent)) > 0;
         post_sends(exchange)) {
        int done = 0;
        int error = PMPI_Testall((int)count, exchange->requests, &done, MPI_STATUSES_IGNORE);
        if (unlikely(error != MPI_SUCCESS))
            mfi_pattern_fail_with_error(&exchange->pattern, "a send of mfut_exchange", error);
        if (!done)
            return false;
        mfi_frame->has_worked = true;
    }
    return true;
}

static void begin(struct exchange *exchange)
{
    const struct private_comm *private_comm = exchange->private_comm;
    bool has_comm = private_comm->error == MPI_SUCCESS;
    exchange->reader.comm = private_comm->comm;
    store_relaxed(&exchange->stage, has_comm ? SENDING : FINISHING);
    if (has_comm)
        post_sends(exchange);
    else
        mfi_pattern_fail_with_error(&exchange->pattern, "MPI_Comm_idup in mfut_exchange",
                                    private_comm->error);
}

/* Collectives must start in the same order on all ranks. The release pairs with the next round's
 * acquire. */
static enum stage start_barrier_in_turn(struct exchange *exchange)
{
    struct private_comm *private_comm = exchange->private_comm;
    if (load_acquire(&private_comm->next_barrier) != exchange->round)
        return AWAITING_TURN;
    int error = PMPI_Ibarrier(private_comm->comm, &exchange->barrier);
    store_release(&private_comm->next_barrier, exchange->round + 1);
    if (error == MPI_SUCCESS)
        return IN_BARRIER;
    mfi_pattern_fail_with_error(&exchange->pattern, "MPI_Ibarrier in mfut_exchange", error);
    return FINISHING;
}

/* A rank enters the barrier once its messages have been matched. So when that ends, all have been.
 */
static bool poll_exchange(struct pattern *pattern)
{
    struct exchange *exchange = container_of(pattern, struct exchange, pattern);
    struct private_comm *private_comm = exchange->private_comm;
    if (unlikely(load_relaxed(&exchange->stage) == AWAITING_COMM)) {
        if (exchange->round == 0)
            mfi_private_comm_poll(private_comm);
        if (!load_acquire(&private_comm->is_ready))
            return false;
        begin(exchange);
    }
    enum stage stage = load_relaxed(&exchange->stage);
    for (int i = 0; i < MESSAGES_PER_POLL; i++)
        if (!mfi_reader_step(&exchange->reader, pattern, this_call, stage != FINISHING))
            break;
    if (stage == SENDING && all_are_sent(exchange))
        stage = AWAITING_TURN;
    if (stage == AWAITING_TURN)
        stage = start_barrier_in_turn(exchange);
    if (stage == IN_BARRIER && test(exchange, &exchange->barrier))
        stage = FINISHING;
    store_relaxed(&exchange->stage, stage);
    if (stage != FINISHING || exchange->reader.stage != READER_IDLE)
        return false;
    reader_close(&exchange->reader);
    counter_add(&mfi_further_requests, -(ptrdiff_t)most_requests(exchange->count));
    counter_add(&private_comm->rounds_ended, 1);
    mfi_private_comm_release(private_comm);
    return true;
}

static void describe_exchange(const struct producer *producer, struct description *description)
{
    const struct exchange *exchange = (const struct exchange *)producer;
    enum stage stage = load_relaxed(&exchange->stage);
    size_t sent = load_relaxed(&exchange->sent);
    char state[56] = "";
    char comm[COMM_WORDS];
    description->wait = (struct peer_wait){this_call, exchange->parent, .kind = WAIT_MEETING};
    if (stage == SENDING && sent < exchange->count) {
        size_t length = (size_t)snprintf(state, sizeof state, "sending to rank %d",
                                         exchange->messages[sent].rank);
        for (size_t i = sent + 1; i < exchange->count && i <= sent + 3; i++)
            length +=
                (size_t)(i < sent + 3 ? snprintf(state + length, sizeof state - length, ", %d",
                                                 exchange->messages[i].rank)
                                      : snprintf(state + length, sizeof state - length, "..."));
    }
    (void)snprintf(description->detail, sizeof description->detail, " %zu on %s: %s",
                   exchange->round, mfi_word_comm(comm, exchange->parent),
                   state[0]                 ? state
                   : stage == AWAITING_TURN ? "behind an earlier one"
                                            : "waiting for other ranks");
    description->hint =
        "every rank of the communicator has to call mfut_exchange as often, and drive progress";
}

static void free_exchange(struct producer *producer)
{
    free(container_of(producer, struct exchange, pattern.pollable.producer));
}

static int check_messages(const mfut_outgoing messages[], size_t count, int ranks)
{
    for (size_t i = 0; i < count; i++) {
        int rank = messages[i].rank;
        if (unlikely((rank < 0 || rank >= ranks) && rank != MPI_PROC_NULL))
            return fail(MFUT_ERR_ARG, "%s: message %zu is for rank %d; give one from 0 to %d",
                        this_call, i, rank, ranks - 1);
        if (unlikely(!messages[i].data && messages[i].size))
            return fail(MFUT_ERR_ARG, "%s: the data of message %zu is NULL but its size is %zu",
                        this_call, i, messages[i].size);
    }
    return 0;
}

static int find_size(MPI_Comm comm, const struct private_comm *private_comm, int *size)
{
    int is_inter = 0;
    if (private_comm) {
        *size = private_comm->size;
        if (load_relaxed(&private_comm->next_round) - load_relaxed(&private_comm->rounds_ended) <
            MFUT_MAX_EXCHANGES)
            return 0;
        return fail(MFUT_ERR_LIMIT,
                    "%s: %d exchanges are pending on this communicator; wait for some", this_call,
                    MFUT_MAX_EXCHANGES);
    }
    PMPI_Comm_test_inter(comm, &is_inter);
    PMPI_Comm_size(comm, size);
    return is_inter
               ? fail(MFUT_ERR_ARG, "%s: comm is an inter-communicator; give an intra-communicator",
                      this_call)
               : 0;
}

/* With an unpublished future. NULL if there is no memory. */
static struct exchange *make_exchange(const mfut_outgoing messages[], size_t count)
{
    static const struct pattern_type type = {
        PATTERN_TYPE(.kind = "exchange", .describe = describe_exchange, .dispose = free_exchange),
        poll_exchange};
    size_t requests = count < SENDS_AT_ONCE ? count : SENDS_AT_ONCE;
    struct exchange *exchange = heap_alloc_array(sizeof *exchange + requests * sizeof(MPI_Request),
                                                 count, sizeof *messages);
    if (!exchange || !pattern_open(&exchange->pattern, &type)) {
        free(exchange);
        return NULL;
    }
    if (count)
        memcpy(exchange->messages, messages, count * sizeof *messages);
    exchange->requests = (MPI_Request *)(void *)&exchange->messages[count];
    exchange->count = count;
    exchange->posted = 0;
    atomic_init(&exchange->sent, 0);
    atomic_init(&exchange->stage, AWAITING_COMM);
    return exchange;
}

/* Whatever can be refused comes before the round is counted, so a call can be made again. */
int mfut_exchange(const mfut_outgoing messages[], size_t count, MPI_Comm comm, mfut_message_fn *fn,
                  void *arg, mfut_future **f)
{
    struct private_comm *private_comm = NULL;
    int size = 0;
    clear_output(f);
    if (!fn || (count && !messages))
        return fail_null(__func__, fn ? "the list of messages" : "the function");
    if (comm == MPI_COMM_NULL)
        return fail(MFUT_ERR_ARG, "%s: comm is MPI_COMM_NULL", __func__);
    int code = check_may_start_mpi(__func__);
    if (!code)
        code = mfi_private_comm_find(__func__, comm, &private_comm);
    if (!code)
        code = find_size(comm, private_comm, &size);
    if (!code)
        code = check_messages(messages, count, size);
    if (!code)
        code = check_room_for_requests(__func__, most_requests(count));
    struct exchange *exchange = code ? NULL : make_exchange(messages, count);
    if (!code && !exchange)
        code = fail_nomem(__func__);
    if (!code && !private_comm)
        code = mfi_private_comm_create(__func__, comm, size, &private_comm);
    if (code || !exchange || !private_comm) {
        if (exchange)
            future_discard(exchange->pattern.pollable.producer.future);
        free(exchange);
        if (private_comm)
            mfi_private_comm_release(private_comm);
        return code;
    }
    counter_add(&mfi_further_requests, (ptrdiff_t)most_requests(count));
    exchange->private_comm = private_comm;
    exchange->parent = comm;
    exchange->round = counter_add(&private_comm->next_round, 1) - 1;
    exchange->reader = (struct reader){MPI_ANY_SOURCE, (int)(exchange->round % TAGS), MPI_COMM_NULL,
                                       fn, .arg = arg};
    if (load_acquire(&private_comm->is_ready))
        begin(exchange);
    mfi_pollable_start(&exchange->pattern.pollable, f);
    return 0;
}
