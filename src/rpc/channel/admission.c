#include "rpc/channel/admission.h"

#include "exec/pool.h"

/* A caller that makes no progress must not keep the reserve from others. */
#define LIFE_OF_GRANT (100 * MILLISECOND)

void mfi_admission_open(struct admission *admission, const struct channel *channel)
{
    *admission = (struct admission){.reserve = (size_t)(channel->limits.max_queued_bytes / 2),
                                    .credit_batch = standing_credit(channel, channel->rank) / 4};
}

static void start_waiting(struct admission *admission, struct ticket *ticket)
{
    struct executor *executor = ticket->executor;
    ticket->state = TICKET_WAITING;
    list_append(&admission->waiting, &ticket->node);
    if (!executor->waiting.first)
        list_append(&admission->asking, &executor->node);
    list_append(&executor->waiting, &ticket->of_executor);
}

static void stop_waiting(struct admission *admission, struct ticket *ticket)
{
    struct executor *executor = ticket->executor;
    list_remove(&admission->waiting, &ticket->node);
    list_remove(&executor->waiting, &ticket->of_executor);
    executor->overtaken = 0;
    if (!executor->waiting.first)
        list_remove(&admission->asking, &executor->node);
}

BEGIN_HANDING_ON_MEMORY
bool mfi_admission_ask(struct admission *admission, struct peer *peer, struct executor *executor,
                       const struct frame *ask)
{
    struct ticket *ticket = malloc(sizeof *ticket);
    if (!ticket)
        return false;
    *ticket = (struct ticket){.keyed.id = {ask->number, (uint32_t)peer->route.rank},
                              .peer = peer,
                              .executor = executor,
                              .cost = ask->extra < PTRDIFF_MAX ? (size_t)ask->extra : PTRDIFF_MAX};
    mfi_table_add(&admission->tickets, &ticket->keyed);
    start_waiting(admission, ticket);
    return true;
}
END_HANDING_ON_MEMORY

static struct ticket *look_up(struct admission *admission, int caller, uint64_t number)
{
    struct keyed *found =
        mfi_table_find(&admission->tickets, (struct id){number, (uint32_t)caller}, NULL);
    return found ? container_of(found, struct ticket, keyed) : NULL;
}

struct ticket *mfi_admission_find(struct admission *admission, int caller, uint64_t number)
{
    struct ticket *ticket = look_up(admission, caller, number);
    bool is_open = ticket && (ticket->state == TICKET_GRANTED || ticket->state == TICKET_LAPSED);
    return is_open ? ticket : NULL;
}

void *mfi_admission_waiting_call(struct admission *admission, int caller, uint64_t number)
{
    const struct ticket *ticket = look_up(admission, caller, number);
    return ticket && ticket->state == TICKET_WAITING ? ticket->call : NULL;
}

/* Counts the ticket against the bound, or stops doing so. */
static void set_counted(struct admission *admission, struct ticket *ticket, bool is_counted)
{
    size_t change = (size_t)(is_counted - ticket->is_counted);
    ticket->is_counted = is_counted;
    if (!ticket->is_escape)
        admission->granted += change * ticket->cost;
    else if (ticket->executor->pool)
        admission->pool_escapes += change;
    ticket->is_escape &= is_counted;
}

static void take_room(struct admission *admission, struct ticket *ticket)
{
    ticket->executor->admitted++;
    set_counted(admission, ticket, true);
}

bool mfi_admission_redeem(struct admission *admission, struct ticket *ticket, void *call)
{
    if (ticket->state == TICKET_LAPSED && call) {
        ticket->call = call;
        set_counted(admission, ticket, false);
        start_waiting(admission, ticket);
        return false;
    }
    if (ticket->state == TICKET_LAPSED)
        take_room(admission, ticket);
    else
        list_remove(&admission->unused, &ticket->node);
    ticket->state = TICKET_USED;
    return true;
}

/* The bytes of a small call come with it, so it cannot be made to wait again. Its grant stays
 * counted, but no longer keeps its executor from escaping. */
static void lapse_old_grants(struct admission *admission)
{
    while (admission->unused.first) {
        struct ticket *ticket = container_of(admission->unused.first, struct ticket, node);
        if (coarse_now() < ticket->lapses_at)
            return;
        list_remove(&admission->unused, &ticket->node);
        ticket->executor->admitted--;
        set_counted(admission, ticket,
                    ticket->cost <= cost_of_call(&(struct frame){.size = WIRE_INLINE}));
        ticket->state = TICKET_LAPSED;
    }
}

/* One message may go over the bound: the one that is larger than the reserve, or else a pool's
 * escape. A call that begins as soon as it has come is not counted. */
static bool fits(const struct admission *admission, const struct ticket *ticket)
{
    return admission->granted + ticket->cost <= admission->reserve ||
           (admission->granted == 0 && admission->pool_escapes == 0 &&
            ticket->executor->admitted == 0);
}

/* Calls on credit can keep a pool from ever being free. Once they have used more than all credit
 * there is, the pool is known to be moving. */
static bool may_escape(const struct admission *admission, const struct executor *executor)
{
    bool is_over_bound = admission->pool_escapes > 0 || admission->granted > admission->reserve;
    return executor->admitted == 0 &&
           (!executor->pool || !is_over_bound || executor->overtaken > admission->reserve ||
            mfi_pool_is_free(executor->pool));
}

struct ticket *mfi_admission_next(struct admission *admission)
{
    if (!admission->waiting.first)
        return NULL;
    lapse_old_grants(admission);
    struct ticket *oldest = container_of(admission->waiting.first, struct ticket, node);
    oldest->is_escape = false;
    if (fits(admission, oldest))
        return oldest;
    for (struct node *node = admission->asking.first; node;
         node = list_next(&admission->asking, node)) {
        struct executor *executor = container_of(node, struct executor, node);
        if (may_escape(admission, executor)) {
            struct ticket *ticket =
                container_of(executor->waiting.first, struct ticket, of_executor);
            ticket->is_escape = true;
            return ticket;
        }
    }
    return NULL;
}

void mfi_admission_grant(struct admission *admission, struct ticket *ticket)
{
    struct executor *executor = ticket->executor;
    stop_waiting(admission, ticket);
    take_room(admission, ticket);
    if (ticket->is_escape && executor->waiting.first) { /* executors escape by turns */
        list_remove(&admission->asking, &executor->node);
        list_append(&admission->asking, &executor->node);
    }
    ticket->state = ticket->call ? TICKET_USED : TICKET_GRANTED;
    if (ticket->call)
        return;
    ticket->lapses_at = coarse_now() + LIFE_OF_GRANT;
    list_append(&admission->unused, &ticket->node);
}

void mfi_admission_release(struct admission *admission, struct ticket *ticket)
{
    if (ticket->state == TICKET_GRANTED)
        list_remove(&admission->unused, &ticket->node);
    if (ticket->state == TICKET_WAITING)
        stop_waiting(admission, ticket);
    else if (ticket->state != TICKET_LAPSED)
        ticket->executor->admitted--;
    set_counted(admission, ticket, false);
    mfi_table_remove(&admission->tickets, &ticket->keyed);
    free(ticket);
}

/* With no memory the credit goes with the next, and the caller asks meanwhile. */
void mfi_admission_send_credit(struct channel *channel, struct peer *peer)
{
    if (mfi_channel_queue(channel, peer, &(struct frame){FRAME_CREDIT, .number = peer->owed}, NULL))
        peer->owed = 0;
}

void mfi_admission_close(struct admission *admission)
{
    for (struct keyed *item = mfi_table_take_all(&admission->tickets), *next; item; item = next) {
        next = item->next;
        free(container_of(item, struct ticket, keyed));
    }
    *admission = (struct admission){0};
}
