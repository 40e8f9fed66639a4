/* Growing the pools of mfut and MPI past what a round can need. Left to chance, a pool may take a
 * step of a mebibyte long after the warm-up, which would look like a leak. */
#include "soak.h"

enum { SPARE_SLOTS = 4096, FLOOD_MESSAGES = 256, FLOOD_SIZES = 8, FLOOD_MAX_BYTES = 8000 };

static void do_nothing(void *unused)
{
    (void)unused;
}

/* Each thread keeps some of the library's free slots to itself, and may take minutes to collect its
 * share. This makes enough for all at once. Leaked slots soon use them up. */
static void stock_slabs(void)
{
    static mfut_future *futures[SPARE_SLOTS];
    for (size_t i = 0; i < SPARE_SLOTS; i++) {
        must(mfut_create(&futures[i]));
        /* The first lies in the future, and the second in a slot of the other slab. */
        must(mfut_defer(futures[i], do_nothing, NULL));
        must(mfut_defer(futures[i], do_nothing, NULL));
    }
    for (size_t i = 0; i < SPARE_SLOTS; i++) {
        must(mfut_set_result(futures[i], NULL, 0));
        mfut_release(futures[i]);
    }
}

static void finish(mfut_future *f)
{
    must(mfut_wait(f));
    mfut_release(f);
}

/* MPI keeps a message that nobody expects yet in a pool for its size. The last message has a tag of
 * its own and is received first, so the others have all been kept by then. */
static void flood(int to, int from)
{
    static char out[FLOOD_MAX_BYTES], in[FLOOD_MAX_BYTES];
    mfut_future *sends[FLOOD_MESSAGES + 1], *f;
    for (int i = 0; i < FLOOD_MESSAGES; i++)
        must(mfut_isend(out, FLOOD_MAX_BYTES >> (i % FLOOD_SIZES), MPI_BYTE, to, TAG_FLOOD,
                        MPI_COMM_WORLD, &sends[i]));
    must(mfut_isend(NULL, 0, MPI_BYTE, to, TAG_FLOOD_END, MPI_COMM_WORLD, &sends[FLOOD_MESSAGES]));

    must(mfut_irecv(NULL, 0, MPI_BYTE, from, TAG_FLOOD_END, MPI_COMM_WORLD, &f));
    finish(f);
    for (int i = 0; i < FLOOD_MESSAGES; i++) {
        must(mfut_irecv(in, sizeof in, MPI_BYTE, from, TAG_FLOOD, MPI_COMM_WORLD, &f));
        finish(f);
    }
    for (size_t i = 0; i < COUNT_OF(sends); i++)
        finish(sends[i]);
}

void stock_pools(void)
{
    stock_slabs();
    for (int distance = 0; distance < world_size; distance++)
        flood((world_rank + distance) % world_size,
              (world_rank + world_size - distance) % world_size);
}
