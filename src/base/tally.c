#include "base/tally.h"

#include "base/thread_exit.h"

enum { TALLY_SLOTS = 512 };

/* A slot keeps its counts when its thread exits, and the next thread adds to them. */
struct tallies mfi_tally_slots[TALLY_SLOTS];
static struct tallies overflow; /* shared by the threads that found no slot */
_Atomic size_t mfi_tally_slots_used;
static THREAD_LOCAL struct exit_hook tally_hook;
THREAD_LOCAL struct tallies *mfi_tallies;

static void give_slot_back(void)
{
    if (mfi_tallies)
        atomic_store(&mfi_tallies->taken, false);
    mfi_tallies = NULL;
}

static void take_slot(void)
{
    mfi_at_thread_exit(&tally_hook, give_slot_back);
    for (size_t i = 0; i < TALLY_SLOTS; i++) {
        if (atomic_exchange(&mfi_tally_slots[i].taken, true))
            continue;
        size_t used = atomic_load(&mfi_tally_slots_used);
        while (used <= i && !atomic_compare_exchange_weak(&mfi_tally_slots_used, &used, i + 1))
            continue;
        mfi_tallies = &mfi_tally_slots[i];
        return;
    }
}

void mfi_tally_slow(enum tally kind)
{
    if (!tally_hook.cleanup)
        take_slot();
    atomic_fetch_add(&(mfi_tallies ? mfi_tallies : &overflow)->count[kind], 1);
}

size_t mfi_tally_total(enum tally kind)
{
    size_t total = load_acquire(&overflow.count[kind]);
    size_t used = load_acquire(&mfi_tally_slots_used);
    for (size_t i = 0; i < used; i++)
        total += load_acquire(&mfi_tally_slots[i].count[kind]);
    return total;
}
