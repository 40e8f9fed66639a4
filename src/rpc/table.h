/* An intrusive hash table. Adding to it cannot fail: with no memory to grow, chains get longer. */
#ifndef MFUT_RPC_TABLE_H
#define MFUT_RPC_TABLE_H

#include "base/compiler.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A rank, and a number that only that rank gives out. */
struct id {
    uint64_t number;
    uint32_t rank;
};

struct keyed {
    struct keyed *next;
    struct id id;
};

enum { SMALL_TABLE = 16 };

/* Zero is an empty table. It may not be copied. */
struct table {
    struct keyed **large; /* or NULL while `small` is in use */
    size_t large_size, count;
    struct keyed *small[SMALL_TABLE];
};

/* Ids need not be unique; `after`, if not NULL, is an earlier find. */
struct keyed *mfi_table_find(struct table *table, struct id id, const struct keyed *after);
void mfi_table_add(struct table *table, struct keyed *item);
void mfi_table_remove(struct table *table, struct keyed *item);

/* The function may not change the table. */
void mfi_table_visit(struct table *table, void (*visit)(struct keyed *item, void *arg), void *arg);

/* Empties the table, and gives its items, chained by `next`. */
struct keyed *mfi_table_take_all(struct table *table);

#endif
