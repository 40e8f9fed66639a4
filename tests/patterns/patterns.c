#include "patterns.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>

const struct plan plan = {"patterns", "1 2 4", THREADED_LEVELS, false};

bool dump_has(const char *text)
{
    char *dump = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&dump, &size);
    assert_ok(mfut_dump(stream));
    fclose(stream);
    bool found = strstr(dump, text) != NULL;
    if (!found)
        fputs(dump, stdout);
    free(dump);
    return found;
}

void take_a_turn(void)
{
    (void)mfut_progress();
    sched_yield();
}

void add_tests(TCase *tests)
{
    add_tests_of_sets(tests);
    add_tests_of_messages(tests);
    add_tests_of_exchanges(tests);
}
