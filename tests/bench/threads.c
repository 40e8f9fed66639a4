/* Two threads that share the library but no future.
 *
 * The library skips its locks until a second thread has used it, and never after. So the rows with
 * a target compare two threads with one that takes locks too. The state before cannot be
 * interleaved with those: it is measured first, and compared through the bare request. */
#include "partner.h"

#include <stdio.h>
#include <stdlib.h>

/* Enough that waking the partner does not count. */
enum { ITEMS = 400 * LINKS };

static const struct {
    const char *name;
    const struct row *row;
} kinds[] = {{"promises", &local_rows[PROMISE_ROW]}, {"chains", &local_rows[CHAIN_ROW]}};

enum { KINDS = sizeof kinds / sizeof *kinds };

static workload *shared_work;

static void half_on_each_thread(int items)
{
    run_on_both_threads(shared_work, shared_work, items / 2);
}

/* Like a promise's life, but with nothing of mfut in it. */
static void allocate_and_free(int items)
{
    for (int i = 0; i < items; i++) {
        volatile long *number = malloc(sizeof *number);
        if (!number)
            die("out of memory");
        *number = i;
        check_answer(*number, i);
        free((void *)number);
    }
}

/* What the machine gives a second thread: little, if its two CPUs are one core's or are busy. */
static void run_control(void)
{
    shared_work = allocate_and_free;
    run_row(&(struct row){"malloc and free without mfut, two threads", 2 * ITEMS,
                          half_on_each_thread, shared_work, "one thread", NO_TARGET},
            NULL);
}

static double run_one_thread(int kind, const char *state)
{
    char name[64];
    struct row row = *kinds[kind].row;
    snprintf(name, sizeof name, "%s, one thread, %s", kinds[kind].name, state);
    row.name = name;
    row.target = NO_TARGET;
    return run_row(&row, NULL);
}

static void run_with_locks(int kind, double without_locks)
{
    char name[64];
    double with_locks = run_one_thread(kind, "with locks");

    /* The ratio is of times, and the target is 1.7 times the throughput. */
    shared_work = kinds[kind].row->work;
    snprintf(name, sizeof name, "%s, two threads", kinds[kind].name);
    double ratio = run_row(&(struct row){name, ITEMS, half_on_each_thread, shared_work,
                                         "one thread, with locks", 1 / 1.7},
                           NULL);

    ratio *= with_locks / without_locks;
    snprintf(name, sizeof name, "%s, two threads, derived", kinds[kind].name);
    if (!isnan(ratio))
        print_derived(name, ratio, "one thread, before any locks");
}

void run_two_threads(void)
{
    double without_locks[KINDS];
    if (!start_partner("promises and chains, two threads"))
        return;
    for (int kind = 0; kind < KINDS; kind++)
        without_locks[kind] = run_one_thread(kind, "before any locks");
    run_on_both_threads(one_chain, one_chain, 1);
    for (int kind = 0; kind < KINDS; kind++)
        run_with_locks(kind, without_locks[kind]);
    run_control();
    stop_partner();
}
