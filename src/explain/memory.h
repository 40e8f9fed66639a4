/* Memory that lasts until the program exits. If there is none, it exits with a message. */
#ifndef MFUT_EXPLAIN_MEMORY_H
#define MFUT_EXPLAIN_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

/* Zeroed, and never NULL. */
__attribute__((returns_nonnull)) void *allocate(size_t count, size_t size);
#define ALLOCATE(count, type) ((type *)allocate((size_t)(count), sizeof(type)))

/* A growing array, which starts as zeros. */
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *of;                                                                                  \
        int count;                                                                                 \
    }

/* Gives the array with room for one more item. */
__attribute__((returns_nonnull)) void *with_room(void *items, int count, size_t size);

/* NOLINTBEGIN(bugprone-sizeof-expression): some lists are of pointers */
#define APPEND(list, ...)                                                                          \
    ((list).of = with_room((list).of, (list).count, sizeof *(list).of),                            \
     (list).of[(list).count] = (__VA_ARGS__), (void)(list).count++)
#define SORT(list, compare)                                                                        \
    ((list).count > 1 ? qsort((list).of, (size_t)(list).count, sizeof *(list).of, compare)         \
                      : (void)0)
/* NOLINTEND(bugprone-sizeof-expression) */

/* For comparison functions: returns at the first pair that differs. */
#define ORDER_BY(a, b)                                                                             \
    do {                                                                                           \
        if ((a) != (b))                                                                            \
            return (a) < (b) ? -1 : 1;                                                             \
    } while (0)

#endif
