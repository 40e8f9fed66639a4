/* Items carry no identity, since they may be empty. Each is compared with the oldest that its
 * sender has posted to its rank and that has not been handled. */
#include "phases.h"
#include "rpc/mailbox.h"

enum { MOST_MESSAGES = 400, LARGEST_ITEM = 3 * PACKET_CAPACITY, FIRST_FAILURE = 1000 };

/* A post or a call. */
struct message {
    struct node node; /* a post's in `unhandled`, and a call's in `deferred` */
    struct span span;
    int from, to, mailbox;
    size_t size;
    int runs;
    bool is_cancelled;
    mfut_future *reply, *promise; /* each while it is pending */
};

static struct traffic {
    int count;
    unsigned fertility, failure_chance; /* in percent */
    bool is_closed;
    struct message last_post;
    struct list unhandled[PHASE_RANKS][PHASE_RANKS], deferred;
    mfut_rpc_mailbox *mailboxes[PHASE_RANKS][MAILBOXES];
    struct message messages[MOST_MESSAGES];
} traffic;

struct phase_rank phase_ranks[PHASE_RANKS];

/* A message's bytes begin at its index. */
static unsigned char noise[LARGEST_ITEM + MOST_MESSAGES];

static int index_of(const struct message *message)
{
    return (int)(message - traffic.messages);
}

int phase_of(int rank)
{
    int phase = 0;
    while (phase < phase_ranks[rank].ends_made && mfut_done(phase_ranks[rank].ends[phase]))
        phase++;
    return phase;
}

static void expect_in_time(const struct message *message)
{
    for (int rank = 0; rank < network.ranks; rank++)
        expect(phase_of(rank) <= message->span.last, ENDED_EARLY);
}

static size_t some_size(void)
{
    int choice = pick(100);
    return choice < 50   ? draw(18)
           : choice < 75 ? draw(300)
           : choice < 85 ? 1990 + draw(70) /* about what fills the smallest buffer */
           : choice < 92 ? draw(3000)
           : choice < 96 ? PACKET_CAPACITY - 70 + draw(80)
                         : draw(LARGEST_ITEM);
}

static struct message *new_message(int from, struct span span)
{
    if (traffic.count == MOST_MESSAGES || traffic.is_closed)
        return NULL;
    struct message *message = &traffic.messages[traffic.count++];
    *message = (struct message){.span = span, .from = from, .to = pick(network.ranks)};
    if (phase_of(from) > span.first)
        message->span.first = phase_of(from);
    wake_rank(from);
    return message;
}

/* Half are like the one before, so that there are runs. */
bool make_post(int from, struct span span, enum poster poster)
{
    struct message *post = new_message(from, span);
    if (!post)
        return true;
    bool is_alike = chance(50);
    post->to = is_alike ? traffic.last_post.to : post->to;
    post->mailbox = is_alike ? traffic.last_post.mailbox : pick(MAILBOXES);
    post->size = is_alike ? traffic.last_post.size : some_size();
    traffic.last_post = *post;
    if (poster != HANDLER && phase_ranks[from].resumed < phase_of(from))
        phase_ranks[from].resumed = phase_of(from);
    struct list *unhandled = &traffic.unhandled[from][post->to];
    list_append(unhandled, &post->node);

    mfut_rpc_mailbox *mailbox = traffic.mailboxes[from][post->mailbox];
    const void *item = post->size || chance(50) ? noise + index_of(post) : NULL;
    int code = poster == PROGRAM ? try_post(mailbox, post->to, item, post->size)
                                 : mfut_rpc_post(mailbox, post->to, item, post->size);
    expect(poster == HANDLER || !mailboxes_are_paused(network.rpc[from]), "a post did not resume");
    if (code == 0)
        return true;
    expect(code == MFUT_ERR_PENDING && poster == PROGRAM, mfut_last_error());
    list_remove(unhandled, &post->node);
    traffic.count--;
    return false;
}

static void send_in_turn(const struct message *cause, int rank, enum poster poster)
{
    expect_in_time(cause);
    for (int made = 0; made < 2 && chance(traffic.fertility); made++)
        if (chance(70))
            make_post(rank, cause->span, poster);
        else
            make_call(rank, cause->span);
}

static int take_item(const void *item, size_t size, int source, void *arg)
{
    int place = (int)((mfut_rpc_mailbox **)arg - traffic.mailboxes[0]);
    int rank = place / MAILBOXES, phase = phase_of(rank);
    struct phase_rank *self = &phase_ranks[rank];
    struct node *node = list_pop(&traffic.unhandled[source][rank]);
    if (!expect(node, "an item was doubled"))
        return 0;
    struct message *post = container_of(node, struct message, node);
    size_t alignment = (size | WIRE_ALIGNMENT) & -(size | WIRE_ALIGNMENT);
    post->runs++;
    expect(post->mailbox == place % MAILBOXES && post->size == size &&
               memcmp(item, noise + index_of(post), size) == 0,
           "an item was lost, changed or overtaken");
    expect(size == 0 || (uintptr_t)item % alignment == 0, "an item is not aligned");
    expect(phase >= post->span.first, "an item was handled before its phase");
    expect(phase <= self->resumed || phase < self->ends_made,
           "an item was handled before its rank had resumed");
    phase_totals.items++;
    phase_totals.put_off += phase > post->span.first;
    send_in_turn(post, rank, CALLBACK);
    if (phase > MOST_FENCES || !chance(traffic.failure_chance))
        return 0;
    if (!self->failures[phase])
        self->failures[phase] = FIRST_FAILURE + index_of(post);
    return FIRST_FAILURE + index_of(post);
}

static int serve(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)unused;
    struct message *message = &traffic.messages[*(const int *)call->args->data];
    message->runs++;
    phase_totals.calls++;
    send_in_turn(message, message->to, HANDLER);
    if (chance(75) || traffic.is_closed)
        return mfut_set_result(result, noise, chance(90) ? 8 : WIRE_INLINE + 1);
    list_append(&traffic.deferred, &message->node);
    expect_ok(mfut_create(&message->promise));
    return mfut_set_from(result, message->promise);
}

void finish_deferred_call(void)
{
    struct node *node = list_pop(&traffic.deferred);
    if (!node)
        return;
    struct message *call = container_of(node, struct message, node);
    struct dispatch_frame callback;
    frame_enter(&callback);
    send_in_turn(call, call->to, CALLBACK);
    expect_ok(mfut_set_result(call->promise, NULL, 0));
    mfut_release(call->promise);
    frame_leave(&callback);
}

static void on_reply(mfut_future *reply, void *arg)
{
    struct message *call = arg;
    int code = mfut_value(reply, NULL, NULL);
    mfut_release(call->reply);
    call->reply = NULL;
    if (!call->is_cancelled && !traffic.is_closed && expect(code == 0, mfut_last_error()))
        send_in_turn(call, call->from, CALLBACK);
}

void make_call(int from, struct span span)
{
    static int arguments[WIRE_INLINE];
    struct message *call = new_message(from, span);
    if (!call)
        return;
    arguments[0] = index_of(call);
    mfut_rpc_message args = {.data = arguments, .size = chance(90) ? sizeof(int) : WIRE_INLINE + 1};
    mfut_rpc_call_options options = {sizeof options, .flags = chance(20) ? MFUT_RPC_MORE : 0};
    const char *function = chance(35) ? "pooled" : "plain";
    if (chance(25))
        expect_ok(mfut_rpc_remote(network.rpc[from], call->to, function, &args, &options, NULL));
    else if (expect_ok(mfut_rpc_async(network.rpc[from], call->to, function, &args, &options,
                                      &call->reply)))
        expect_ok(mfut_add_done_callback(call->reply, on_reply, call));
}

/* If its handler runs all the same, the fence has to wait for that. */
void cancel_some_call(void)
{
    struct message *call = traffic.count ? &traffic.messages[pick(traffic.count)] : NULL;
    if (!call || !call->reply)
        return;
    mfut_future *reply = mfut_retain(call->reply);
    call->is_cancelled = true;
    expect_ok(mfut_cancel(reply));
    mfut_release(reply);
}

void reset_traffic(void)
{
    for (size_t i = noise[1] ? sizeof noise : 0; i < sizeof noise; i++)
        noise[i] = (unsigned char)(i + i / 251);
    memset(&traffic, 0, offsetof(struct traffic, messages));
    memset(phase_ranks, 0, sizeof phase_ranks);
    traffic.fertility = (unsigned)pick(60);
    traffic.failure_chance = chance(25) ? 8 : 0;
}

void open_traffic(int rank)
{
    static const char *const names[MAILBOXES] = {"a", "b", "c"};
    mfut_rpc *rpc = network.rpc[rank];
    for (int i = 0; i < MAILBOXES; i++) {
        int which = (rank + i) % MAILBOXES;
        mfut_rpc_mailbox **mailbox = &traffic.mailboxes[rank][which];
        expect_ok(mfut_rpc_open_mailbox(rpc, names[which], take_item, mailbox, mailbox));
    }
    expect_ok(mfut_rpc_register(rpc, "plain", serve, NULL, NULL));
    expect_ok(mfut_rpc_register(rpc, "pooled", serve, NULL, as_pool(&phase_ranks[rank].pool)));
}

void check_traffic(void)
{
    for (const struct message *each = traffic.messages; each < traffic.messages + traffic.count;
         each++)
        expect(!each->reply && (each->runs == 1 || (each->runs == 0 && each->is_cancelled)),
               "a post or a call was lost or doubled");
    expect(!traffic.deferred.first, ENDED_EARLY);
    traffic.is_closed = true;
}

void close_traffic(void)
{
    for (int rank = 0; rank < network.ranks; rank++)
        while (run_next_task(&phase_ranks[rank].pool))
            continue;
    while (traffic.deferred.first)
        finish_deferred_call();
}
