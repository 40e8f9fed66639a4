#include "common.h"

#include <string.h>

enum { N = 1000, STEPS = 10 };

extern struct ring {
    double block[N], inbox[N], outbox[N];
    FILE *file;
} ring;
extern int left, right;
extern MPI_Request requests[2];
