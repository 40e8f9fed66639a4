#include "rpc/protocol.h"

#include <stdlib.h>

/* A control message to send, or a member of a table: a fork of `rref`, a child of `rref`, or an
 * early control message. */
struct entry {
    struct keyed keyed;
    struct entry *next;
    struct mfut_rref *rref;
    uint32_t to;
    struct control control;
};

enum { ENTRIES_PER_EVENT = 3, SPARES_KEPT = 256 };

static void recycle_entry(struct protocol *protocol, struct entry *entry)
{
    if (!entry || protocol->spare_entry_count >= (size_t)ENTRIES_PER_EVENT * SPARES_KEPT) {
        free(entry);
        return;
    }
    entry->next = protocol->spare_entries;
    protocol->spare_entries = entry;
    protocol->spare_entry_count++;
}

static void keep_record(struct protocol *protocol, struct mfut_rref *record)
{
    record->waiter = protocol->spare_records;
    protocol->spare_records = record;
    protocol->spare_record_count++;
}

static struct entry *new_entry(struct protocol *protocol)
{
    struct entry *entry = protocol->spare_entries;
    protocol->spare_entries = entry->next;
    protocol->spare_entry_count--;
    return entry;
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
    while (protocol->spare_entry_count > ENTRIES_PER_EVENT * events)
        free(new_entry(protocol));
    while (protocol->spare_record_count > events)
        free(take_record(protocol));
}

/* Most events use less than was reserved, so a message with many references leaves much over. */
bool mfi_protocol_reserve(struct protocol *protocol, size_t events)
{
    shed_spares(protocol, events + SPARES_KEPT);
    for (; protocol->spare_entry_count < ENTRIES_PER_EVENT * events;
         protocol->spare_entry_count++) {
        struct entry *entry = malloc(sizeof *entry);
        if (!entry)
            return false;
        entry->next = protocol->spare_entries;
        protocol->spare_entries = entry;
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

static struct entry *new_control(struct protocol *protocol, uint32_t to, enum control_kind kind,
                                 struct id fork)
{
    struct entry *entry = new_entry(protocol);
    entry->to = to;
    entry->control = (struct control){.kind = kind, .fork = fork};
    return entry;
}

static void post(struct protocol *protocol, struct entry *control)
{
    control->next = NULL;
    *(protocol->first_control ? &protocol->last_control->next : &protocol->first_control) = control;
    protocol->last_control = control;
}

const struct control *mfi_protocol_next_control(const struct protocol *protocol, uint32_t *rank)
{
    if (!protocol->first_control)
        return NULL;
    *rank = protocol->first_control->to;
    return &protocol->first_control->control;
}

uint64_t mfi_protocol_take_control(struct protocol *protocol, struct sequence *sequence)
{
    struct entry *control = protocol->first_control;
    protocol->first_control = control->next;
    recycle_entry(protocol, control);
    return sequence->sent++;
}

static void list_entry(struct protocol *protocol, struct table *table, struct id id,
                       struct mfut_rref *rref)
{
    struct entry *entry = new_entry(protocol);
    entry->keyed.id = id;
    entry->rref = rref;
    mfi_table_add(table, &entry->keyed);
}

/* False if there is no such entry. Otherwise *rref is what it was for. */
static bool unlist_entry(struct protocol *protocol, struct table *table, struct id id,
                         struct mfut_rref **rref)
{
    struct keyed *found = mfi_table_find(table, id, NULL);
    if (!found)
        return false;
    mfi_table_remove(table, found);
    struct entry *entry = container_of(found, struct entry, keyed);
    *rref = entry->rref;
    recycle_entry(protocol, entry);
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
    rref->deletion = new_control(protocol, fork.owner, CONTROL_DELETE, fork.id);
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
    list_entry(value->protocol, &value->protocol->forks, fork, value);
    value->forks++;
}

static bool forget_fork(struct protocol *protocol, struct id fork)
{
    struct mfut_rref *value = NULL;
    if (!unlist_entry(protocol, &protocol->forks, fork, &value))
        return false;
    value->forks--;
    drop_if_unused(value);
    return true;
}

static void confirm_fork(struct mfut_rref *value, struct id fork, uint32_t holder)
{
    record_fork(value, fork);
    post(value->protocol, new_control(value->protocol, holder, CONTROL_CONFIRM, fork));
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
    list_entry(parent->protocol, &parent->protocol->children, child, parent);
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
            post(protocol, new_control(protocol, sender, CONTROL_CHILD_ACCEPT, fork.id));
        return value;
    }
    struct mfut_rref *rref = new_handle(protocol, fork, sender == fork.owner);
    if (sender != fork.owner) {
        struct entry *request = new_control(protocol, fork.owner, CONTROL_FORK_REQUEST, fork.id);
        request->control.value = fork.value;
        post(protocol, request);
        rref->acceptance = new_control(protocol, sender, CONTROL_CHILD_ACCEPT, fork.id);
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

/* A repeated fork request would bring a deleted fork back for good, so no control message may count
 * twice. This remembers only as many control messages as have overtaken the oldest missing one. */
static bool is_news(struct protocol *protocol, struct sequence *sequence, struct id control)
{
    if (control.number < sequence->heard || mfi_table_find(&protocol->early, control, NULL))
        return false;
    if (control.number > sequence->heard) {
        list_entry(protocol, &protocol->early, control, NULL);
        return true;
    }
    struct mfut_rref *none = NULL;
    do
        control.number = ++sequence->heard;
    while (unlist_entry(protocol, &protocol->early, control, &none));
    return true;
}

bool mfi_protocol_hear(struct protocol *protocol, struct sequence *sequence, uint32_t sender,
                       uint64_t number, const struct control *control)
{
    if (!is_news(protocol, sequence, (struct id){number, sender}))
        return true;
    if (control->kind == CONTROL_CONFIRM)
        return hear_confirmation(protocol, sender, control->fork);
    if (control->kind == CONTROL_DELETE)
        return forget_fork(protocol, control->fork);

    struct mfut_rref *rref = NULL;
    if (control->kind == CONTROL_FORK_REQUEST) {
        rref = mfi_protocol_find(protocol, control->value);
        confirm_fork(rref, control->fork, sender);
    } else if (!unlist_entry(protocol, &protocol->children, control->fork, &rref)) {
        return false;
    }
    mfi_protocol_release(rref);
    return true;
}

static void free_entries(struct table *table, bool they_hold)
{
    for (struct keyed *item = mfi_table_take_all(table), *next; item; item = next) {
        struct entry *entry = container_of(item, struct entry, keyed);
        next = item->next;
        if (they_hold)
            entry->rref->references--;
        free(entry);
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
    free_entries(&protocol->children, true);
    free_entries(&protocol->forks, false);
    free_entries(&protocol->early, false);
    unlist_records(protocol, &protocol->values);
    unlist_records(protocol, &protocol->handles);
    while (protocol->first_control)
        mfi_protocol_take_control(protocol, &(struct sequence){0});
    shed_spares(protocol, 0);
    protocol->unconfirmed = 0;
}
