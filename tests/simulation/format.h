#ifndef TESTS_SIMULATION_FORMAT_H
#define TESTS_SIMULATION_FORMAT_H

#include "harness.h"

/* Overwrites the length in a frame's header. */
void set_length(unsigned char *frame, size_t length);

void add_format_tests(TCase *tests);

#endif
