#include "options.h"

#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static _Noreturn void usage(void)
{
    fputs("usage: [TEST_SEED=n] soak [OPTION...] SECONDS\n"
          "  --multiple     use MPI_THREAD_MULTIPLE, as when MFUT_PROGRESS is set\n"
          "These two plant faults, so the soak must fail:\n"
          "  --leak=BYTES   leak a block of that size in every round\n"
          "  --forget       leak one of each kind of thing that is counted at the end\n",
          stderr);
    exit(2);
}

static uint64_t whole_number(const char *text)
{
    char *end;
    uint64_t number = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end)
        usage();
    return number;
}

static double duration(const char *text)
{
    char *end;
    double seconds = strtod(text, &end);
    if (*end || !isfinite(seconds) || seconds <= 0)
        usage();
    return seconds;
}

struct options read_options(int argc, char **argv)
{
    static const struct option known[] = {{"multiple", no_argument, NULL, 'm'},
                                          {"leak", required_argument, NULL, 'l'},
                                          {"forget", no_argument, NULL, 'f'},
                                          {0}};
    const char *seed = getenv("TEST_SEED");
    struct options options = {.seed = seed && *seed ? whole_number(seed) : (uint64_t)time(NULL),
                              .multiple = getenv("MFUT_PROGRESS") != NULL};

    for (int letter; (letter = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        if (letter == 'm')
            options.multiple = true;
        else if (letter == 'l')
            options.leak = whole_number(optarg);
        else if (letter == 'f')
            options.forget = true;
        else
            usage();
    }
    if (optind != argc - 1)
        usage();
    options.seconds = duration(argv[optind]);
    return options;
}
