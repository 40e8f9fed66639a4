/* Names, dumps taken while everything else is in flight, and failures that nobody looks at. */
#include "soak.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { IGNORED_FAILURE = 9 };

static atomic_size_t unreported;

/* The soak looks at every other failure. */
static void on_unseen(const mfut_unseen_failure *failure, void *unused)
{
    (void)unused;
    if (failure->code != IGNORED_FAILURE || strcmp(failure->name, "ignored") != 0)
        give_up("\"%s\" has an unseen failure %d: %s", failure->name, failure->code,
                failure->message);
    require(unreported-- > 0);
}

static void install_handler(void)
{
    mfut_set_unseen_handler(on_unseen, NULL);
}

static void ignore_failure(void)
{
    mfut_future *f;
    unreported++;
    must(mfut_create(&f));
    must(mfut_set_name(f, "ignored"));
    must(mfut_set_error(f, IGNORED_FAILURE, "nobody looks at this"));
    mfut_release(f);
}

static void find_in_dump(const char *name)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    require(stream);
    must(mfut_dump(stream));
    fclose(stream);
    if (!strstr(text, name))
        give_up("this dump lacks \"%s\":\n%s", name, text);
    free(text);
}

/* A dump summarizes futures of one kind, and no other activity leaves a shield pending. */
static void dump_named_future(void)
{
    char name[32];
    uint64_t key = draw();
    mfut_future *promise, *shield;
    snprintf(name, sizeof name, "shield %" PRIx64, key);
    must(mfut_create(&promise));
    must(mfut_shield(promise, &shield));
    must(mfut_set_name(shield, "a name to be replaced"));
    must(mfut_set_name(shield, name));
    find_in_dump(name);
    must(set_word(promise, key));
    mfut_release(promise);
    expect_word("a named future", shield, key);
}

static void start(void)
{
    ignore_failure();
    dump_named_future();
}

static void count_unreported(void)
{
    count_alive("unreported failures", unreported);
}

const struct activity diagnostics = {
    .open = install_handler, .start = start, .count = count_unreported};
