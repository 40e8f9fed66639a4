/* What the library keeps for each thread, and the counters that are spread over threads. */
#ifndef MFUT_BASE_THREAD_H
#define MFUT_BASE_THREAD_H

#include "base/compiler.h"

#include <pthread.h>
#include <signal.h>

/* Events that only ever count up. Each thread counts its own, so that threads share no line. */
enum tally { TALLY_CREATED, TALLY_REOPENED, TALLY_SETTLED, TALLY_FREED, TALLY_KINDS };

struct tallies {
    _Alignas(CACHE_LINE) _Atomic size_t count[TALLY_KINDS]; /* written by the thread that has it */
    atomic_bool taken;
};

INTERNAL THREAD_LOCAL struct tallies *mfi_tallies;

/* Runs `cleanup` when the calling thread exits. A module calls this when it first keeps something
 * for a thread; `hook` is thread-local, and may be armed again by its own cleanup's callers.
 * False if the system has no room for that, and the cleanup will not run. */
struct exit_hook {
    void (*cleanup)(void); /* NULL while not armed */
    struct exit_hook *next;
};
bool mfi_at_thread_exit(struct exit_hook *hook, void (*cleanup)(void));

/* Blocks every signal but faults in the calling thread. `before`, unless NULL, gets the old mask.
 */
void mfi_block_signals(sigset_t *before);

/* Starts a thread that blocks every signal but faults, so that the application's signals go to its
 * own threads. `attributes` may be NULL. Debuggers and traces show the name, which has at most 15
 * characters. Gives 0 or an errno. */
int mfi_start_thread(pthread_t *thread, const pthread_attr_t *attributes, const char *name,
                     void *(*run)(void *), void *arg);

/* Records that `what` could not be started, and gives the code for that errno. */
COLD int mfi_fail_thread(const char *call, const char *what, int error);

/* Only when all slots are used does a thread count anywhere else. */
INTERNAL struct tallies mfi_tally_slots[];
INTERNAL _Atomic size_t mfi_tally_slots_used;

void mfi_tally_slow(enum tally kind);
size_t mfi_tally_total(enum tally kind);

/* The release pairs with the acquire in mfi_tally_total: a reader that sums a later event first
 * and an earlier one afterwards never sees more of the later. */
HOT_INLINE void tally(enum tally kind)
{
    struct tallies *mine = mfi_tallies;
    if (likely(mine))
        store_release(&mine->count[kind], load_relaxed(&mine->count[kind]) + 1);
    else
        mfi_tally_slow(kind);
}

/* A shortcut for the path of every wrapped MPI call: true if at most one thread has ever counted,
 * and all its futures have settled. False says nothing. */
HOT_INLINE bool lone_tally_is_settled(void)
{
    const _Atomic size_t *count = mfi_tally_slots[0].count;
    size_t settled = load_acquire(&count[TALLY_SETTLED]);
    return load_acquire(&count[TALLY_CREATED]) + load_acquire(&count[TALLY_REOPENED]) == settled &&
           load_acquire(&mfi_tally_slots_used) <= 1;
}

#endif
