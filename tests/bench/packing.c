#include "bench.h"
#include "twins.h"

#include <stdlib.h>

enum { RANKS = 2 };

uint64_t *ends_of_shares[RANKS];
static uint64_t *outgoing, *incoming;
static int share;

void packing_open(int most)
{
    share = most;
    outgoing = malloc((size_t)RANKS * (size_t)share * sizeof *outgoing);
    incoming = malloc((size_t)RANKS * (size_t)share * sizeof *incoming);
    if (!outgoing || !incoming)
        die("out of memory");
    for (int rank = 0; rank < RANKS; rank++)
        ends_of_shares[rank] = outgoing + (ptrdiff_t)rank * share;
}

void packing_close(void)
{
    free(outgoing);
    free(incoming);
}

const uint64_t *exchange(int *count)
{
    int out[RANKS], in[RANKS], out_at[RANKS], in_at[RANKS];
    for (int rank = 0; rank < RANKS; rank++) {
        out_at[rank] = rank * share;
        out[rank] = (int)(ends_of_shares[rank] - outgoing) - out_at[rank];
        ends_of_shares[rank] = outgoing + out_at[rank];
    }
    MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, MPI_COMM_WORLD);
    *count = 0;
    for (int rank = 0; rank < RANKS; rank++) {
        in_at[rank] = *count;
        *count += in[rank];
    }
    MPI_Alltoallv(outgoing, out, out_at, MPI_UINT64_T, incoming, in, in_at, MPI_UINT64_T,
                  MPI_COMM_WORLD);
    return incoming;
}
