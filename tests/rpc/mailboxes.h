/* The mailboxes that the suites of posts and fences share. */
#ifndef TESTS_RPC_MAILBOXES_H
#define TESTS_RPC_MAILBOXES_H

#include "fixtures.h"

/* Mailbox     Its function
 * ordered     takes patterns of any size that begin with a number, which each source counts from 0
 * counted     counts anything
 * relayed     counts, and passes an int on to the right, one less, until it is 0
 * scripted    is whatever `script` is */
extern mfut_rpc_mailbox *ordered, *counted, *relayed, *scripted;
extern mfut_rpc_item_fn *script;

/* Of this rank, since the rpc was created. An item is wrong if it is out of order, changed or badly
 * aligned, or if another function was running. */
extern atomic_long items, wrong_items;

/* As use_rpc_fixture, with these mailboxes, which even and odd ranks open in opposite orders. */
void use_mailbox_fixture(TCase *tests);

/* To `ordered`. It gives the code. */
int post_in_order(int rank, size_t size);

int post_int(mfut_rpc_mailbox *mailbox, int rank, int value);

/* The first asserts that it succeeds. The second gives the fence's code. */
mfut_future *begin_fence(void);
int fence(void);

#endif
