/* Chains of C++ lambdas, each of which adds `step`. They give the sum. */
#ifndef TESTS_BENCH_CXX_CHAIN_H
#define TESTS_BENCH_CXX_CHAIN_H

#ifdef __cplusplus
extern "C" {
#endif

long cxx_chain_with_a_word(int links, long step); /* 8 bytes of captures, which are the argument */
long cxx_chain_with_a_cell(int links, long step); /* 24 bytes, which need a cell */

#ifdef __cplusplus
}
#endif

#endif
