#include "rpc/table.h"

#include <stdlib.h>
#include <string.h>

static size_t size_of(const struct table *table)
{
    return table->large ? table->large_size : SMALL_TABLE;
}

static struct keyed **buckets_of(struct table *table)
{
    return table->large ? table->large : table->small;
}

/* Numbers mostly come in runs, which this keeps in neighbouring buckets. */
static struct keyed **bucket_of(struct table *table, struct id id)
{
    uint64_t hash =
        id.number + ((id.rank + (id.number >> 8 << 24)) * UINT64_C(0x9e3779b97f4a7c15) >> 32);
    return &buckets_of(table)[hash & (size_of(table) - 1)];
}

struct keyed *mfi_table_find(struct table *table, struct id id, const struct keyed *after)
{
    struct keyed *item = after ? after->next : *bucket_of(table, id);
    while (item && (item->id.number != id.number || item->id.rank != id.rank))
        item = item->next;
    return item;
}

static void link_item(struct table *table, struct keyed *item)
{
    struct keyed **bucket = bucket_of(table, item->id);
    item->next = *bucket;
    *bucket = item;
    table->count++;
}

void mfi_table_visit(struct table *table, void (*visit)(struct keyed *item, void *arg), void *arg)
{
    for (size_t i = 0; i < size_of(table); i++)
        for (struct keyed *item = buckets_of(table)[i]; item; item = item->next)
            visit(item, arg);
}

struct keyed *mfi_table_take_all(struct table *table)
{
    struct keyed *all = NULL;
    for (size_t i = 0; i < size_of(table); i++)
        for (struct keyed *item = buckets_of(table)[i], *next; item; item = next) {
            next = item->next;
            item->next = all;
            all = item;
        }
    free(table->large);
    memset(table, 0, sizeof *table);
    return all;
}

static void resize(struct table *table, size_t size)
{
    struct keyed **large = NULL;
    if (size > SMALL_TABLE && !(large = calloc(size, sizeof(struct keyed *))))
        return;
    struct keyed *item = mfi_table_take_all(table);
    table->large = large;
    table->large_size = size;
    for (struct keyed *next; item; item = next) {
        next = item->next;
        link_item(table, item);
    }
}

void mfi_table_add(struct table *table, struct keyed *item)
{
    if (table->count >= size_of(table))
        resize(table, 4 * size_of(table));
    link_item(table, item);
}

void mfi_table_remove(struct table *table, struct keyed *item)
{
    struct keyed **link = bucket_of(table, item->id);
    while (*link != item)
        link = &(*link)->next;
    *link = item->next;
    if (--table->count < size_of(table) / 32)
        resize(table, size_of(table) / 4);
}
