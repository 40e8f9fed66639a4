#include "mpi/duplicating.h"

#include "base/lock.h"

atomic_size_t mfi_duplicating_count;

static spinlock lock; /* guards `entries` */
static struct list entries;

void mfi_duplicating_begin(struct duplicating *entry, MPI_Comm parent)
{
    entry->parent = parent;
    spin_lock(&lock);
    list_append(&entries, &entry->node);
    spin_unlock(&lock);
    atomic_fetch_add(&mfi_duplicating_count, 1);
}

void mfi_duplicating_end(struct duplicating *entry)
{
    spin_lock(&lock);
    list_remove(&entries, &entry->node);
    spin_unlock(&lock);
    atomic_fetch_sub(&mfi_duplicating_count, 1);
}

bool mfi_is_duplicating(MPI_Comm parent)
{
    spin_lock(&lock);
    struct node *node = entries.first;
    while (node && container_of(node, struct duplicating, node)->parent != parent)
        node = list_next(&entries, node);
    spin_unlock(&lock);
    return node != NULL;
}
