#include "common.h"

extern double *halo, *edge, *grid;
extern int left, right;
extern MPI_Request requests[2];
mfut_then_fn unpack;
