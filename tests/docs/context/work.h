#include "common.h"

#include <unistd.h>

extern double *buffer, *block, **blocks;
extern int peer, count;
extern size_t block_bytes;
extern mfut_future *received, *limited;
extern mfut_pool *pool;
extern mfut_throttle *throttle;
mfut_then_fn transform;
mfut_task_fn make_and_send;
