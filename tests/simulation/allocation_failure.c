/* One story runs once for every allocation that it makes, with that allocation failing. Each call
 * must then be refused with nothing done, or end with MFUT_ERR_NOMEM, or go through after all. */
#define MFUT_FAULT_INJECTION 1
#include "harness.h"
#include "simulation.h"

#include <stdarg.h>
#include <stdio.h>

const struct plan plan = {.name = "allocation_failure", .ranks = "1", .levels = "single"};

enum { CALLS = 32, REFERENCES = 48, APP_ERROR = 77 };

static struct fault {
    long countdown; /* allocations until they fail; negative: none will */
    int failures;   /* how many then fail in a row */
    bool struck;
} fault = {.countdown = -1};

/* The slabs and the core ask this. The linker sends src/rpc's other allocations to the functions
 * below. */
bool mfi_allocation_fails(void)
{
    if (fault.countdown != 0) {
        fault.countdown -= fault.countdown > 0;
        return false;
    }
    fault.struck = true;
    if (--fault.failures == 0)
        fault.countdown = -1;
    return true;
}

#define WRAP(type, name, parameters, arguments)                                                    \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return mfi_allocation_fails() ? NULL : __real_##name arguments;                            \
    }

WRAP(void *, malloc, (size_t size), (size))
WRAP(void *, calloc, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, (void *memory, size_t size), (memory, size))
WRAP(char *, strdup, (const char *text), (text))

int __wrap_asprintf(char **text, const char *format, ...);

int __wrap_asprintf(char **text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = mfi_allocation_fails() ? -1 : vasprintf(text, format, arguments);
    va_end(arguments);
    return size;
}

/* A refused call is made again. Had it done anything, the counts at the end would show it. */
#define retry_unless(call, untouched)                                                              \
    do {                                                                                           \
        int code_of_try = (call);                                                                  \
        if (code_of_try == 0 ||                                                                    \
            !expect(code_of_try == MFUT_ERR_NOMEM && fault.struck, mfut_last_error()))             \
            break;                                                                                 \
        (void)expect(untouched, "a refused call gave a handle");                                   \
    } while (true)

#define retry(call) retry_unless(call, true)

static const char long_name[] = "a_name_too_long_to_lie_in_the_slot_of_a_call";
static const char bytes[2 * WIRE_INLINE] = "the same in every message";

static struct story_call {
    mfut_future *reply;
    size_t size;
    int code;
    int runs;
} calls[CALLS];
static int call_count;
static struct simulated_pool pool;

/* The size of the arguments tells which call it is. */
static int serve(const mfut_rpc_call *call, mfut_future *result, void *unused)
{
    (void)unused;
    struct story_call *made = calls;
    while (made->size != call->args->size)
        made++;
    made->runs++;
    return made->code == APP_ERROR ? APP_ERROR : mfut_rpc_set_result(result, call->args);
}

static struct story_call *new_call(size_t size, int code)
{
    calls[call_count] = (struct story_call){.size = size, .code = code};
    return &calls[call_count++];
}

static void call(int to, const char *function, mfut_rpc_message args, uint64_t flags, int code)
{
    mfut_rpc_call_options options = {.struct_size = sizeof options, .flags = flags};
    struct story_call *made = new_call(args.size, code);
    retry_unless(mfut_rpc_async(network.rpc[A], to, function, &args, &options, &made->reply),
                 !made->reply);
}

static void make_calls(mfut_rref *const rrefs[])
{
    for (size_t size = 10; size < 20; size++)
        call(B, "f", (mfut_rpc_message){bytes, size, NULL, 0}, MFUT_RPC_MORE, 0);
    call(C, long_name, (mfut_rpc_message){bytes, 200, NULL, 0}, 0, 0);
    call(C, "f", (mfut_rpc_message){bytes, WIRE_INLINE, rrefs, REFERENCES}, 0,
         0); /* in fragments */
    call(C, "pooled", (mfut_rpc_message){bytes, 23, NULL, 0}, 0, 0);
    call(C, "pooled", (mfut_rpc_message){bytes, sizeof bytes - 3, rrefs, 1}, 0, 0);
    call(B, "f", (mfut_rpc_message){bytes, sizeof bytes, rrefs, 2}, 0, 0);
    call(A, "f", (mfut_rpc_message){bytes, sizeof bytes - 1, rrefs, 2}, MFUT_RPC_BORROW, 0);
    call(C, "f", (mfut_rpc_message){bytes, 21, NULL, 0}, 0, APP_ERROR);
    call(C, "missing", (mfut_rpc_message){bytes, 22, rrefs, 2}, 0, MFUT_ERR_NOT_FOUND);
}

static void check_calls(void)
{
    for (const struct story_call *made = calls; made < calls + call_count; made++) {
        const void *data = NULL;
        size_t size = 0;
        int code = mfut_value(made->reply, &data, &size);
        expect(code == made->code || (code == MFUT_ERR_NOMEM && fault.struck), mfut_last_error());
        expect(code || (size == made->size && !memcmp(data, bytes, size)), "a reply changed");
        expect(made->runs <= 1, "a handler ran twice");
        expect(made->runs == 1 || (code && code != APP_ERROR), "a call was lost");
        mfut_release(made->reply);
    }
}

static bool is_grant(const struct event *event)
{
    return event->frame.kind == FRAME_GRANT;
}

static void story(void)
{
    mfut_future *value = NULL, *local = NULL, *ready = NULL;
    mfut_rref *rrefs[REFERENCES], *own = NULL;
    call_count = 0;
    for (int rank = 0; rank < SCENE_RANKS; rank++) {
        retry(mfut_rpc_register(network.rpc[rank], "f", serve, NULL, NULL));
        retry(mfut_rpc_register(network.rpc[rank], long_name, serve, NULL, NULL));
        retry(mfut_rpc_register(network.rpc[rank], "pooled", serve, NULL, as_pool(&pool)));
    }
    retry(mfut_create(&value));
    retry_unless(mfut_rref_create(network.rpc[A], value, &rrefs[0]), !rrefs[0]);

    struct story_call *remote = new_call(sizeof bytes - 2, 0), *at_home = new_call(1, APP_ERROR);
    retry(mfut_rpc_remote(network.rpc[A], B, "f",
                          &(mfut_rpc_message){bytes, remote->size, rrefs, 1}, NULL, &rrefs[1]));
    retry(mfut_rpc_remote(network.rpc[A], A, "f", &(mfut_rpc_message){bytes, 1, NULL, 0}, NULL,
                          &own));
    retry(mfut_rref_local(own, &local));
    retry(mfut_rref_to_here(own, &at_home->reply));
    retry(mfut_rref_to_here(rrefs[1], &remote->reply));
    retry_unless(mfut_rref_ready(rrefs[1], &ready), !ready);
    for (int i = 2; i < REFERENCES; i++)
        rrefs[i] = rrefs[i < 8];
    make_calls(rrefs);
    mfut_rref_release(rrefs[0]);
    mfut_rref_release(rrefs[1]);
    mfut_rref_release(own);
    for (int i = 0; i < 20; i++, network.now += SECOND) /* grants lapse */
        settle_except(is_grant);
    do
        settle();
    while (run_next_task(&pool));
    expect(mfut_done(local), "a value was never made");
    expect(mfut_value(ready, NULL, NULL) != MFUT_ERR_PENDING, "a value was never ready");
    mfut_release(ready);
    check_calls();
    mfut_release(local);
    mfut_release(value);
}

/* One allocation fails, and then several in a row, so that the ways out of a failure fail too.
 * Calls go on credit in the first two runs, and mostly on grants in the others. */
START_TEST(no_call_is_lost_and_nothing_leaks_whichever_allocation_fails)
{
    long failing = 0;
    for (bool struck = true; struck; failing++) {
        open_scene_with(_i < 2 ? PTRDIFF_MAX : 12000);
        fault = (struct fault){.countdown = failing, .failures = _i % 2 ? 7 : 1};
        story();
        finish_scene();
        struck = fault.struck;
        fault.countdown = -1;
        expect(live_futures() == 0, "a future is left");
        const char *problem = take_problem();
        ck_assert_msg(!problem, "with allocation %ld failing: %s", failing, problem);
    }
    ck_assert_int_gt(failing, 200);
}
END_TEST

static const size_t item_sizes[] = {8, 8, 0, 1900, 1900, 3000, sizeof bytes, 1900, 8};
enum { ITEMS = sizeof item_sizes / sizeof *item_sizes };

static mfut_rpc_mailbox *mailboxes[SCENE_RANKS];
static size_t items_handled[SCENE_RANKS];
static struct fault suspended;

/* B passes A's items on to C, where the empty one fails. */
static int take_item(const void *item, size_t size, int source, void *unused)
{
    (void)unused;
    expect(size == item_sizes[items_handled[source + 1]++ % ITEMS] && !memcmp(item, bytes, size),
           "an item was lost or changed");
    if (source == A)
        retry(mfut_rpc_post(mailboxes[B], C, item, size));
    return source == B && size == 0 ? APP_ERROR : 0;
}

/* The rest of a network's opening cannot bear a failure. */
static void open_mailbox(int rank)
{
    network.rpc[rank]->roster.post_budget = 3000;
    items_handled[rank] = 0;
    fault = suspended;
    retry_unless(mfut_rpc_open_mailbox(network.rpc[rank], "m", take_item, NULL, &mailboxes[rank]),
                 !mailboxes[rank]);
    suspended = fault;
    fault.countdown = -1;
}

static int post_when_there_is_room(size_t size)
{
    int code = try_post(mailboxes[A], B, bytes, size);
    for (int round = 0; round < 100 && code == MFUT_ERR_PENDING; round++) {
        run_round();
        code = try_post(mailboxes[A], B, bytes, size);
    }
    return code;
}

/* The ranks join the fence slowly, so that they report whom it lacks. */
static void run_phase(size_t phase)
{
    mfut_future *fences[SCENE_RANKS] = {0};
    retry(mfut_rpc_resume(network.rpc[B]));
    for (int i = 0; i < ITEMS; i++)
        retry(post_when_there_is_room(item_sizes[i]));
    for (int rank = 0; rank < SCENE_RANKS; rank++) {
        retry_unless(mfut_rpc_fence(network.rpc[rank], &fences[rank]), !fences[rank]);
        for (int round = 0; round < 3; round++)
            run_round();
    }
    for (int rank = 0; rank < SCENE_RANKS; rank++) {
        for (int round = 0; round < 100 && !mfut_done(fences[rank]); round++)
            run_round();
        expect(mfut_value(fences[rank], NULL, NULL) == APP_ERROR, "a fence lost its failure");
        expect(items_handled[C] == (phase + 1) * ITEMS, "an item was lost or doubled");
        mfut_release(fences[rank]);
    }
}

START_TEST(no_post_is_lost_and_fences_end_whichever_allocation_fails)
{
    long failing = 0;
    for (bool struck = true; struck; failing++) {
        suspended = (struct fault){.countdown = failing, .failures = _i ? 7 : 1};
        network.before_serving = open_mailbox;
        open_network(SCENE_RANKS, SIZE_MAX);
        fault = suspended;
        run_phase(0);
        run_phase(1);
        struck = fault.struck;
        fault.countdown = -1;
        expect_ok(await_shutdown());
        close_network();
        expect(live_futures() == 0, "a future is left");
        const char *problem = take_problem();
        ck_assert_msg(!problem, "with allocation %ld failing: %s", failing, problem);
    }
    ck_assert_int_gt(failing, 50);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, no_call_is_lost_and_nothing_leaks_whichever_allocation_fails, 0, 4);
    tcase_add_loop_test(tests, no_post_is_lost_and_fences_end_whichever_allocation_fails, 0, 2);
}
