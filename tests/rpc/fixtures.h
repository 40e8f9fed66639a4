/* What the rpc suites share. Every test has an rpc over all ranks, which serves the functions
 * below. Unless a test gives ranks roles, each calls the one to its right. Whatever asserts is for
 * the test's own thread, outside callbacks. */
#ifndef TESTS_RPC_FIXTURES_H
#define TESTS_RPC_FIXTURES_H

#include "../core/common.h"

#include <mfut/rpc.h>

/* Function    Gives
 * "echo"      its arguments
 * "gated"     its arguments, once the callee's gate is open
 * "fail"      APP_ERROR and "no good"
 * "object"    a local object, whose destruction is counted
 * "make"      the int that is its argument, whose destruction is counted
 * "make late" the same, once the callee's gate is open
 * "keep"      nothing, and retains its reference in `kept`
 * "sum"       the sum of the ints behind its references, as an int
 * "relay"     what "sum" does, after as many hops to the right as its int says
 * "check"     the size of its bytes, as a size_t, or APP_ERROR unless they are a pattern */
extern mfut_rpc *rpc;
extern mfut_future *gate;

/* Of this rank, since the test began. */
extern atomic_int echoed, at_gate, made, destroyed, summed;
extern _Atomic(mfut_rref *) kept;

enum { KIB = 1024, MIB = 1024 * KIB };

/* Afterwards, the rpc must shut down with nothing left over, unless the test has set it to NULL.
 * TEST_TRANSPORT=messages keeps all ranks from sharing memory, and "mixed" all but the first two.
 */
void use_rpc_fixture(TCase *tests);

/* If a suite sets this, it is called for each rpc that is created below. */
extern void (*prepare_rpc)(mfut_rpc *created);

/* Collective. The first registers the functions, and the second starts the rpc too. */
mfut_rpc *created_rpc(MPI_Comm comm, const mfut_rpc_options *options);
mfut_rpc *started_rpc(MPI_Comm comm, const mfut_rpc_options *options);

/* Collective. These shut `rpc` down. */
mfut_rpc_stats shut_down(void);
void restart_with(const mfut_rpc_options *options);
void restart_with_shared_memory(const char *setting); /* of MFUT_RPC_SHM, for this rpc alone */

mfut_rpc_stats stats(void);
void open_gate(void);

int left(void);
int right(void);

/* Barriers. A rank serves during the first, and not during the second. */
void meet(void);
void meet_without_serving(void);

/* Only without a progress thread can a rank hold messages back by not serving. */
bool serves_only_when_driven(void);

void take_a_turn(void);
#define serve_until(condition)                                                                     \
    while (!(condition))                                                                           \
    take_a_turn()

#define BYTES(pointer, count) (&(mfut_rpc_message){.data = (pointer), .size = (count)})
#define INT(value) BYTES(&(int){value}, sizeof(int))
#define REFERENCES(list, count) (&(mfut_rpc_message){.rrefs = (list), .rref_count = (count)})
#define REFERENCE(rref) REFERENCES((mfut_rref *[]){rref}, 1)
#define RELAYED(hops, rref) (&(mfut_rpc_message){&(int){hops}, sizeof(int), &(rref), 1})
#define OPTIONS(...) (&(mfut_rpc_options){.struct_size = sizeof(mfut_rpc_options), __VA_ARGS__})
#define CALL_OPTIONS(...)                                                                          \
    (&(mfut_rpc_call_options){.struct_size = sizeof(mfut_rpc_call_options), __VA_ARGS__})

/* These assert that they succeed. */
mfut_future *call(int rank, const char *function, const mfut_rpc_message *args);
mfut_future *call_with(int rank, const char *function, const mfut_rpc_message *args,
                       const mfut_rpc_call_options *options);
mfut_rref *remote(int rank, const char *function, const mfut_rpc_message *args);
mfut_future *fetch(mfut_rref *rref);
/* A reference to an int of this rank's, whose destruction is counted. */
mfut_rref *own(int value);

/* These wait for a future and release it, and never assert. They give its code; its int, or else
 * its negative code; and whether it holds a pattern of that size. */
int finish(mfut_future *f);
int int_from(mfut_future *f);
bool pattern_from(mfut_future *f, size_t size);

/* Bytes that depend on their place and on the size, to be freed. Most of a large one is zero, so
 * that it takes little time and memory. */
unsigned char *new_pattern(size_t size);
bool is_pattern(const void *data, size_t size);

mfut_rpc_handler_fn echo, check_pattern;

#endif
