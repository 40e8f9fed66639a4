/* The soak's command line and environment. */
#ifndef TESTS_SOAK_OPTIONS_H
#define TESTS_SOAK_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct options {
    double seconds;
    uint64_t seed;
    bool multiple;
    size_t leak;
    bool forget;
};

/* Exits with a usage message if they are wrong. */
struct options read_options(int argc, char **argv);

#endif
