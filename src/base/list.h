/* An intrusive list with a one-word head: a ring, entered at its first node. */
#ifndef MFUT_BASE_LIST_H
#define MFUT_BASE_LIST_H

#include "base/compiler.h"

struct node {
    struct node *next, *previous; /* previous is NULL while the node is in no list */
};

struct list {
    struct node *first;
};

static inline bool node_is_listed(const struct node *node)
{
    return node->previous != NULL;
}

HOT_INLINE void link_before(struct node *next, struct node *node)
{
    node->next = next;
    node->previous = next->previous;
    next->previous->next = node;
    next->previous = node;
}

HOT_INLINE void list_append(struct list *list, struct node *node)
{
    if (unlikely(list->first))
        link_before(list->first, node);
    else
        list->first = node->next = node->previous = node;
}

HOT_INLINE void list_prepend(struct list *list, struct node *node)
{
    list_append(list, node);
    list->first = node;
}

HOT_INLINE void list_remove(struct list *list, struct node *node)
{
    if (likely(node->next == node)) {
        list->first = NULL;
    } else {
        node->previous->next = node->next;
        node->next->previous = node->previous;
        if (list->first == node)
            list->first = node->next;
    }
    node->previous = NULL;
}

/* Removes and returns the first node, or NULL. */
HOT_INLINE struct node *list_pop(struct list *list)
{
    struct node *node = list->first;
    if (node)
        list_remove(list, node);
    return node;
}

/* The node after `node`, or NULL at the end. */
static inline struct node *list_next(const struct list *list, const struct node *node)
{
    return node->next == list->first ? NULL : node->next;
}

/* Puts `node` where `old` is. */
static inline void list_replace(struct list *list, struct node *old, struct node *node)
{
    link_before(old, node);
    if (list->first == old)
        list->first = node;
    list_remove(list, old);
}

#endif
