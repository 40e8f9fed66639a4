#include "rpc/protocol.h"

#include <stdlib.h>

/* A note to send, or a member of a table: a fork of `rref`, a child of `rref`, or an early note. */
struct slip {
    struct keyed keyed;
    struct slip *next;
    struct mfut_rref *rref;
    uint32_t to;
    struct note note;
};

enum { SLIPS_PER_EVENT = 3, SPARES_KEPT = 256 };

static void recycle_slip(struct protocol *protocol, struct slip *slip)
{
    if (!slip || protocol->spare_slip_count >= (size_t)SLIPS_PER_EVENT * SPARES_KEPT) {
        free(slip);
        return;
    }
    slip->next = protocol->spare_slips;
    protocol->spare_slips = slip;
    protocol->spare_slip_count++;
}

static void keep_record(struct protocol *protocol, struct mfut_rref *record)
{
    record->waiter = protocol->spare_records;
    protocol->spare_records = record;
    protocol->spare_record_count++;
}

static struct slip *new_slip(struct protocol *protocol)
{
    struct slip *slip = protocol->spare_slips;
    protocol->spare_slips = slip->next;
    protocol->spare_slip_count--;
    return slip;
}

static struct mfut_rref *take_record(struct protocol *protocol)
{
    struct mfut_rref *record = protocol->spare_records;
    protocol->spare_records = record->waiter;
    protocol->spare_record_count--;
    return record;
}

static void shed_spares(struct protocol *protocol, size_t events)
{
    while (protocol->spare_slip_count > SLIPS_PER_EVENT * events)
        free(new_slip(protocol));
    while (protocol->spare_record_count > events)
        free(take_record(protocol));
}

/* Most events use less than was reserved, so a message with many references leaves much over. */
bool mfi_protocol_reserve(struct protocol *protocol, size_t events)
{
    shed_spares(protocol, events + SPARES_KEPT);
    for (; protocol->spare_slip_count < SLIPS_PER_EVENT * events; protocol->spare_slip_count++) {
        struct slip *slip = malloc(sizeof *slip);
        if (!slip)
            return false;
        slip->next = protocol->spare_slips;
        protocol->spare_slips = slip;
    }
    while (protocol->spare_record_count < events) {
        struct mfut_rref *record = malloc(sizeof *record);
        if (!record)
            return false;
        keep_record(protocol, record);
    }
    return true;
}

static struct mfut_rref *new_record(struct protocol *protocol, struct table *table,
                                    struct fork fork)
{
    struct mfut_rref *rref = take_record(protocol);
    *rref = (struct mfut_rref){.keyed.id = fork.id,
                               .protocol = protocol,
                               .value = fork.value,
                               .owner = fork.owner,
                               .listed = true,
                               .references = 1};
    mfi_table_add(table, &rref->keyed);
    protocol->records++;
    return rref;
}

static void free_record(struct mfut_rref *rref)
{
    struct protocol *protocol = rref->protocol;
    protocol->records--;
    if (rref->listed && protocol->spare_record_count < SPARES_KEPT)
        keep_record(protocol, rref);
    else
        free(rref);
}

static struct slip *new_note(struct protocol *protocol, uint32_t to, enum note_kind kind,
                             struct id fork)
{
    struct slip *slip = new_slip(protocol);
    slip->to = to;
    slip->note = (struct note){.kind = kind, .fork = fork};
    return slip;
}

static void post(struct protocol *protocol, struct slip *note)
{
    note->next = NULL;
    *(protocol->first_note ? &protocol->last_note->next : &protocol->first_note) = note;
    protocol->last_note = note;
}

const struct note *mfi_protocol_next_note(const struct protocol *protocol, uint32_t *rank)
{
    if (!protocol->first_note)
        return NULL;
    *rank = protocol->first_note->to;
    return &protocol->first_note->note;
}

uint64_t mfi_protocol_take_note(struct protocol *protocol, struct channel *channel)
{
    struct slip *note = protocol->first_note;
    protocol->first_note = note->next;
    recycle_slip(protocol, note);
    return channel->sent++;
}

static void list_slip(struct protocol *protocol, struct table *table, struct id id,
                      struct mfut_rref *rref)
{
    struct slip *slip = new_slip(protocol);
    slip->keyed.id = id;
    slip->rref = rref;
    mfi_table_add(table, &slip->keyed);
}

/* False if there is no such slip. Otherwise *rref is what it was for. */
static bool unlist_slip(struct protocol *protocol, struct table *table, struct id id,
                        struct mfut_rref **rref)
{
    struct keyed *found = mfi_table_find(table, id, NULL);
    if (!found)
        return false;
    mfi_table_remove(table, found);
    struct slip *slip = container_of(found, struct slip, keyed);
    *rref = slip->rref;
    recycle_slip(protocol, slip);
    return true;
}

uint64_t mfi_protocol_new_number(struct protocol *protocol)
{
    return ++protocol->last_number;
}

static struct id new_id(struct protocol *protocol)
{
    return (struct id){mfi_protocol_new_number(protocol), protocol->rank};
}

static bool is_owned(const struct mfut_rref *rref)
{
    return rref->owner == rref->protocol->rank;
}

/* A value whose creation has not been seen stays, however its forks come and go meanwhile. A fork
 * stays until it is confirmed, or its deletion could overtake its recording. */
static void drop_if_unused(struct mfut_rref *rref)
{
    struct protocol *protocol = rref->protocol;
    if (rref->references > 0)
        return;
    if (!rref->listed) {
        free_record(rref);
    } else if (is_owned(rref) && rref->created && rref->forks == 0) {
        protocol->host->let_go(rref);
        mfi_table_remove(&protocol->values, &rref->keyed);
        free_record(rref);
    } else if (!is_owned(rref) && atomic_load(&rref->confirmed)) {
        post(protocol, rref->deletion);
        mfi_table_remove(&protocol->handles, &rref->keyed);
        free_record(rref);
    }
}

void mfi_protocol_release(struct mfut_rref *rref)
{
    rref->references--;
    drop_if_unused(rref);
}

struct mfut_rref *mfi_protocol_find(struct protocol *protocol, struct id value)
{
    struct keyed *found = mfi_table_find(&protocol->values, value, NULL);
    if (found) {
        struct mfut_rref *rref = container_of(found, struct mfut_rref, keyed);
        rref->references++;
        return rref;
    }
    struct mfut_rref *rref =
        new_record(protocol, &protocol->values, (struct fork){protocol->rank, value, value});
    atomic_init(&rref->confirmed, true);
    return rref;
}

struct mfut_rref *mfi_protocol_own(struct protocol *protocol, void *content)
{
    struct mfut_rref *rref = mfi_protocol_find(protocol, new_id(protocol));
    rref->created = true;
    rref->content = content;
    return rref;
}

static struct mfut_rref *new_handle(struct protocol *protocol, struct fork fork, bool confirmed)
{
    struct mfut_rref *rref = new_record(protocol, &protocol->handles, fork);
    rref->deletion = new_note(protocol, fork.owner, NOTE_DELETE, fork.id);
    atomic_init(&rref->confirmed, confirmed);
    protocol->unconfirmed += !confirmed;
    return rref;
}

/* The creator's fork has the id of the value. */
struct mfut_rref *mfi_protocol_request(struct protocol *protocol, uint32_t owner, uint64_t number)
{
    struct id id = {number, protocol->rank};
    if (owner == protocol->rank)
        return mfi_protocol_find(protocol, id);
    return new_handle(protocol, (struct fork){owner, id, id}, false);
}

static void record_fork(struct mfut_rref *value, struct id fork)
{
    list_slip(value->protocol, &value->protocol->forks, fork, value);
    value->forks++;
}

static bool forget_fork(struct protocol *protocol, struct id fork)
{
    struct mfut_rref *value = NULL;
    if (!unlist_slip(protocol, &protocol->forks, fork, &value))
        return false;
    value->forks--;
    drop_if_unused(value);
    return true;
}

static void confirm_fork(struct mfut_rref *value, struct id fork, uint32_t holder)
{
    record_fork(value, fork);
    post(value->protocol, new_note(value->protocol, holder, NOTE_CONFIRM, fork));
}

bool mfi_protocol_create(struct mfut_rref *value)
{
    if (value->created)
        return false;
    value->created = true;
    if (value->value.rank != value->owner)
        confirm_fork(value, value->value, value->value.rank);
    return true;
}

/* Until the owner knows of the child, only its parent keeps the value alive. */
static void hold_for_child(struct mfut_rref *parent, struct id child)
{
    list_slip(parent->protocol, &parent->protocol->children, child, parent);
    parent->references++;
}

struct fork mfi_protocol_export(struct mfut_rref *rref)
{
    struct fork fork = {rref->owner, rref->value, new_id(rref->protocol)};
    if (is_owned(rref))
        record_fork(rref, fork.id);
    else
        hold_for_child(rref, fork.id);
    return fork;
}

struct mfut_rref *mfi_protocol_import(struct protocol *protocol, uint32_t sender, struct fork fork)
{
    if (fork.owner == protocol->rank) {
        struct mfut_rref *value = mfi_protocol_find(protocol, fork.value);
        if (sender == protocol->rank)
            forget_fork(protocol, fork.id);
        else
            post(protocol, new_note(protocol, sender, NOTE_CHILD_ACCEPT, fork.id));
        return value;
    }
    struct mfut_rref *rref = new_handle(protocol, fork, sender == fork.owner);
    if (sender != fork.owner) {
        struct slip *request = new_note(protocol, fork.owner, NOTE_FORK_REQUEST, fork.id);
        request->note.value = fork.value;
        post(protocol, request);
        rref->acceptance = new_note(protocol, sender, NOTE_CHILD_ACCEPT, fork.id);
    }
    return rref;
}

static bool hear_confirmation(struct protocol *protocol, uint32_t sender, struct id fork)
{
    struct keyed *found = mfi_table_find(&protocol->handles, fork, NULL);
    struct mfut_rref *rref = found ? container_of(found, struct mfut_rref, keyed) : NULL;
    if (!rref || rref->owner != sender || atomic_exchange(&rref->confirmed, true))
        return false;
    void *waiter = rref->waiter;
    if (rref->acceptance)
        post(protocol, rref->acceptance);
    rref->acceptance = NULL;
    rref->waiter = NULL;
    protocol->unconfirmed--;
    drop_if_unused(rref);
    if (waiter)
        protocol->host->confirmed(waiter);
    return true;
}

/* A repeated fork request would bring a deleted fork back for good, so no note may count twice.
 * This remembers only as many notes as have overtaken the oldest missing one. */
static bool is_news(struct protocol *protocol, struct channel *channel, struct id note)
{
    if (note.number < channel->heard || mfi_table_find(&protocol->early, note, NULL))
        return false;
    if (note.number > channel->heard) {
        list_slip(protocol, &protocol->early, note, NULL);
        return true;
    }
    struct mfut_rref *none = NULL;
    do
        note.number = ++channel->heard;
    while (unlist_slip(protocol, &protocol->early, note, &none));
    return true;
}

bool mfi_protocol_hear(struct protocol *protocol, struct channel *channel, uint32_t sender,
                       uint64_t sequence, const struct note *note)
{
    if (!is_news(protocol, channel, (struct id){sequence, sender}))
        return true;
    if (note->kind == NOTE_CONFIRM)
        return hear_confirmation(protocol, sender, note->fork);
    if (note->kind == NOTE_DELETE)
        return forget_fork(protocol, note->fork);

    struct mfut_rref *rref = NULL;
    if (note->kind == NOTE_FORK_REQUEST) {
        rref = mfi_protocol_find(protocol, note->value);
        confirm_fork(rref, note->fork, sender);
    } else if (!unlist_slip(protocol, &protocol->children, note->fork, &rref)) {
        return false;
    }
    mfi_protocol_release(rref);
    return true;
}

static void free_slips(struct table *table, bool they_hold)
{
    for (struct keyed *item = mfi_table_take_all(table), *next; item; item = next) {
        struct slip *slip = container_of(item, struct slip, keyed);
        next = item->next;
        if (they_hold)
            slip->rref->references--;
        free(slip);
    }
}

static void unlist_records(struct protocol *protocol, struct table *table)
{
    for (struct keyed *item = mfi_table_take_all(table), *next; item; item = next) {
        struct mfut_rref *rref = container_of(item, struct mfut_rref, keyed);
        void *waiter = rref->waiter;
        next = item->next;
        protocol->host->let_go(rref);
        free(rref->acceptance);
        free(rref->deletion);
        rref->listed = false;
        rref->content = rref->waiter = NULL;
        rref->acceptance = rref->deletion = NULL;
        drop_if_unused(rref);
        if (waiter)
            protocol->host->confirmed(waiter);
    }
}

void mfi_protocol_close(struct protocol *protocol)
{
    free_slips(&protocol->children, true);
    free_slips(&protocol->forks, false);
    free_slips(&protocol->early, false);
    unlist_records(protocol, &protocol->values);
    unlist_records(protocol, &protocol->handles);
    while (protocol->first_note)
        mfi_protocol_take_note(protocol, &(struct channel){0});
    shed_spares(protocol, 0);
    protocol->unconfirmed = 0;
}
