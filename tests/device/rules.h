#ifndef TESTS_DEVICE_RULES_H
#define TESTS_DEVICE_RULES_H

#include "fixtures.h"

/* The code of the operator "broken", and of the host function. */
enum { BROKEN = 71 };
int broken_function(void *unused);

/* Since device_of_run. */
extern int unseen_failures;

/* The test gives its _i to the second. */
void add_on_each_device(TCase *tests, const TTest *test);
mfut_device *device_of_run(int run);

void add_tests_of_streams(TCase *tests);
void add_tests_of_tensors(TCase *tests);
void add_random_programs(TCase *tests);

#endif
