#include "explain/messages.h"

#include "explain/activity.h"

#include <stdlib.h>

typedef LIST(struct wait *) message_list;
typedef int order_fn(const void *, const void *);

static int by_ends(const void *a, const void *b)
{
    const struct wait *x = *(struct wait *const *)a;
    const struct wait *y = *(struct wait *const *)b;
    ORDER_BY(x->peer, y->peer);
    ORDER_BY(x->rank, y->rank);
    return 0;
}

static int by_envelope(const void *a, const void *b)
{
    const struct wait *x = *(struct wait *const *)a;
    const struct wait *y = *(struct wait *const *)b;
    ORDER_BY(x->rank, y->rank);
    ORDER_BY(x->use->comm->index, y->use->comm->index);
    ORDER_BY(x->tag, y->tag);
    return 0;
}

/* Gives the index of the first message that does not come before `key`. */
static int lower_bound(message_list sorted, const struct wait *key, order_fn *order)
{
    int low = 0;
    for (int high = sorted.count; low < high;) {
        int middle = low + (high - low) / 2;
        if (order(&sorted.of[middle], &key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Those for a rank, from a source that may be ANY. The list is sorted by_ends. */
static message_list sent_to(message_list sorted, int rank, int source)
{
    struct wait first = {.peer = rank, .rank = source};
    struct wait end = {.peer = rank + (source == ANY), .rank = source == ANY ? ANY : source + 1};
    int start = lower_bound(sorted, &first, by_ends);
    int count = lower_bound(sorted, &end, by_ends) - start;
    return (message_list){count ? sorted.of + start : NULL, count};
}

static bool has_tag(const struct wait *receive, const struct wait *message)
{
    return receive->tag == ANY || receive->tag == message->tag;
}

/* Which of several like messages a receive would get makes no difference here. */
static void match_receive(struct wait *receive, message_list all)
{
    message_list sent = sent_to(all, receive->rank, receive->peer);
    for (int i = 0; i < sent.count; i++)
        if (sent.of[i]->use->comm == receive->use->comm && has_tag(receive, sent.of[i])) {
            receive->match = sent.of[i];
            sent.of[i]->match = receive;
        }
}

static void consider(struct near_miss *best, struct near_miss found)
{
    bool blocks = found.receive->blocks || (found.message->blocks && found.receive->peer != ANY);
    if (blocks && (found.miss < best->miss ||
                   (found.miss == best->miss && found.receive->blocks && !best->receive->blocks)))
        *best = found;
}

static void find_near_miss(const struct wait *receive, message_list by_receiver,
                           message_list by_sender, struct near_miss *best)
{
    message_list sent = sent_to(by_receiver, receive->rank, ANY);
    for (int i = 0; i < sent.count; i++) {
        const struct wait *message = sent.of[i];
        bool tag = has_tag(receive, message);
        bool comm = message->use->comm == receive->use->comm;
        bool source = receive->peer == ANY || receive->peer == message->rank;
        enum miss miss = !tag ? MISS_TAG : !comm ? MISS_COMM : MISS_SOURCE;
        if (tag + comm + source == 2)
            consider(best, (struct near_miss){miss, receive, message});
    }
    const struct wait *key =
        &(struct wait){.rank = receive->peer, .tag = receive->tag, .use = receive->use};
    int found = lower_bound(by_sender, key, by_envelope);
    if (found < by_sender.count && by_envelope(&by_sender.of[found], &key) == 0)
        consider(best, (struct near_miss){MISS_DESTINATION, receive, by_sender.of[found]});
}

/* A rank has taken no message on a communicator that it has never used. */
static void add_unseen_messages(const struct job *job, const struct report *sender,
                                message_list *all)
{
    for (int i = 0; i < sender->comms.count; i++) {
        const struct comm_use *use = &sender->comms.of[i];
        const struct report *receiver =
            use->sent_to == ANY ? NULL : job->ranks[use->sent_to].report;
        if (!receiver || use->sent_tag == ANY || use_of(receiver, use->comm))
            continue;
        struct wait *message = ALLOCATE(1, struct wait);
        *message = (struct wait){SEND, sender->rank, use->sent_to, use->sent_tag,      ANY,
                                 "",   "",           use,          .has_arrived = true};
        APPEND(*all, message);
    }
}

near_miss_list match_messages(const struct job *job)
{
    message_list all = {0};
    message_list by_receiver = {0};
    message_list by_sender = {0};
    near_miss_list misses = {0};
    for (int rank = 0; rank < job->size; rank++) {
        const struct report *report = job->ranks[rank].report;
        FOR_EACH_WAIT(wait, report)
            if (wait->kind == SEND)
                APPEND(all, wait);
        for (int i = 0; report && i < report->arrivals.count; i++)
            APPEND(all, &report->arrivals.of[i]);
        if (report)
            add_unseen_messages(job, report, &all);
    }
    SORT(all, by_ends);
    for (int rank = 0; rank < job->size; rank++)
        FOR_EACH_WAIT(wait, job->ranks[rank].report)
            if (wait->kind == RECEIVE)
                match_receive(wait, all);

    /* A send that nothing has tested may have been received long ago. */
    for (int i = 0; i < all.count; i++)
        if (!all.of[i]->match && (all.of[i]->has_arrived || is_attended(job, all.of[i]))) {
            APPEND(by_receiver, all.of[i]);
            APPEND(by_sender, all.of[i]);
        }
    SORT(by_sender, by_envelope);
    for (int rank = 0; rank < job->size; rank++) {
        struct near_miss best = {MISS_NONE, NULL, NULL};
        FOR_EACH_WAIT(wait, job->ranks[rank].report)
            if (wait->kind == RECEIVE && !wait->match)
                find_near_miss(wait, by_receiver, by_sender, &best);
        if (best.miss != MISS_NONE)
            APPEND(misses, best);
    }
    return misses;
}
