/* The functions that every rank serves. */
#ifndef TESTS_SOAK_SERVICE_H
#define TESTS_SOAK_SERVICE_H

#include <mfut/rpc.h>

enum { REFUSED = 10 };

/* Those that take words check them, and answer with as many, starting from the first plus 1:
 *
 *   "advance"           as a callback
 *   "advance on pool"   on the pool
 *   "relay"             by calling "advance" on the next rank
 *
 * Those that take a reference answer with its value:
 *
 *   "fetch"             by fetching it
 *   "pass on"           by passing it to "fetch" on the next rank
 *
 * "return" answers with its own arguments, and "refuse" fails with REFUSED. */
void register_service(mfut_rpc *rpc, mfut_pool *pool);

#endif
