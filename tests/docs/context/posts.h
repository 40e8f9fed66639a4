#include "rpc.h"

extern mfut_rpc *rpc;
extern long *counts;
extern int *owner, *bin;
