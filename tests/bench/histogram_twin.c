#define main histogram_main
#include "../../examples/histogram.c" /* NOLINT(bugprone-suspicious-include) */
#undef main

#include "twins.h"

void histogram_open(void)
{
    start();
}

void histogram_with_posts(int count)
{
    fill(count);
}

void histogram_by_hand(int count)
{
    uint64_t state = (uint64_t)rank;
    for (int i = 0; i < count; i++) {
        uint64_t bin = next_bin(&state);
        pack((int)(bin / BINS_PER_RANK), bin);
    }
    const uint64_t *bins = exchange(&count);
    for (int i = 0; i < count; i++)
        counts[bins[i] % BINS_PER_RANK]++;
}

void histogram_check(int count)
{
    check_and_clear(count);
}

void histogram_close(void)
{
    check(mfut_rpc_shutdown(rpc));
}
