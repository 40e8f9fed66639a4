#include "mailboxes.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_RANKS = 4 };

mfut_rpc_mailbox *ordered, *counted, *relayed, *scripted;
mfut_rpc_item_fn *script;
atomic_long items, wrong_items;

static unsigned next_to[MOST_RANKS], next_from[MOST_RANKS];
static atomic_int running;

static unsigned char byte_of(unsigned number, size_t place)
{
    return (unsigned char)((place < 4 ? number >> 8 * place : number + place));
}

static int take_in_order(const void *item, size_t size, int source, void *unused)
{
    (void)unused;
    size_t alignment = size & -size;
    unsigned number = next_from[source]++;
    bool is_wrong = running++ != 0 || (size && (uintptr_t)item % (alignment < 16 ? alignment : 16));
    for (size_t i = 0; i < size; i++)
        is_wrong |= ((const unsigned char *)item)[i] != byte_of(number, i);
    wrong_items += is_wrong;
    items++;
    running--;
    return 0;
}

int post_in_order(int rank, size_t size)
{
    unsigned char *item = malloc(size + 1);
    if (!item)
        abort();
    for (size_t i = 0; i < size; i++)
        item[i] = byte_of(next_to[rank], i);
    int code = mfut_rpc_post(ordered, rank, size ? item : NULL, size);
    next_to[rank] += code == 0;
    memset(item, 0, size);
    free(item);
    return code;
}

static int count(const void *item, size_t size, int source, void *unused)
{
    (void)item, (void)size, (void)source, (void)unused;
    wrong_items += running++ != 0;
    items++;
    running--;
    return 0;
}

static int relay(const void *item, size_t size, int source, void *unused)
{
    int hops = *(const int *)item;
    count(item, size, source, unused);
    return hops ? post_int(relayed, right(), hops - 1) : 0;
}

static int follow_script(const void *item, size_t size, int source, void *unused)
{
    return script(item, size, source, unused);
}

static void open_mailboxes(mfut_rpc *created)
{
    static const struct {
        const char *name;
        mfut_rpc_item_fn *fn;
        mfut_rpc_mailbox **mailbox;
    } all[] = {{"ordered", take_in_order, &ordered},
               {"counted", count, &counted},
               {"relayed", relay, &relayed},
               {"scripted", follow_script, &scripted}};
    items = wrong_items = 0;
    memset(next_to, 0, sizeof next_to);
    memset(next_from, 0, sizeof next_from);
    for (size_t k = 0; k < COUNT(all); k++) {
        size_t i = world_rank % 2 ? k : COUNT(all) - 1 - k;
        assert_ok(mfut_rpc_open_mailbox(created, all[i].name, all[i].fn, NULL, all[i].mailbox));
    }
}

static void check_items(void)
{
    ck_assert_int_eq(wrong_items, 0);
}

void use_mailbox_fixture(TCase *tests)
{
    prepare_rpc = open_mailboxes;
    tcase_add_checked_fixture(tests, NULL, check_items);
    use_rpc_fixture(tests);
}

int post_int(mfut_rpc_mailbox *mailbox, int rank, int value)
{
    return mfut_rpc_post(mailbox, rank, &value, sizeof value);
}

mfut_future *begin_fence(void)
{
    mfut_future *f;
    assert_ok(mfut_rpc_fence(rpc, &f));
    return f;
}

int fence(void)
{
    return finish(begin_fence());
}
