/* What the tests of the patterns share. */
#ifndef TESTS_PATTERNS_H
#define TESTS_PATTERNS_H

#include "../bridge/peers.h"

void add_tests_of_sets(TCase *tests);
void add_tests_of_messages(TCase *tests);
void add_tests_of_exchanges(TCase *tests);

/* Whether mfut_dump has this text now. If not, it prints the dump. */
bool dump_has(const char *text);

/* Makes progress and yields. */
void take_a_turn(void);

#endif
