/* What a fragment on any page may take for granted. */
#include <mfut.h>
#include <stdio.h>
#include <stdlib.h>

extern int argc, n;
extern char **argv;
extern MPI_Comm comm;
extern MPI_Request request;
extern mfut_future *f;
