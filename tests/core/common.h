/* Futures, callbacks and assertions that the core suites share. Whatever asserts is for the test's
 * own thread, outside callbacks; it also writes to Check's log, so keep it out of long loops. */
#ifndef TESTS_CORE_COMMON_H
#define TESTS_CORE_COMMON_H

#include "harness.h"

#include <pthread.h>
#include <stdatomic.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* A list of futures and its length, as two arguments. */
#define FUTURES(...)                                                                               \
    (mfut_future *[]){__VA_ARGS__}, sizeof((mfut_future *[]){__VA_ARGS__}) / sizeof(mfut_future *)

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZED 1
#endif
#endif
#ifndef SANITIZED
#define SANITIZED 0
#endif

enum { APP_ERROR = 42, OTHER_APP_ERROR = -7 };

/* These assert that they succeed. */
mfut_future *new_promise(void);
mfut_future *ended_with(int value);
mfut_future *failed_with(int code, const char *message);
mfut_future *then(mfut_future *parent, mfut_then_fn *fn, void *arg);
mfut_future *link_to(mfut_future *source);
mfut_future *shield_of(mfut_future *source);
mfut_future *all_of(mfut_future *const futures[], size_t count);
mfut_future *any_of(mfut_future *const futures[], size_t count);
mfut_future *polled(mfut_task_fn *poll, void *arg);

/* Not NULL, and never to be used: shows that a call writes its output. */
void *stale_pointer(void);

int set_int(mfut_future *f, int value);
int code_of(const mfut_future *f);
void release_all(mfut_future *const futures[], size_t count);
#define RELEASE(...) release_all(FUTURES(__VA_ARGS__))

/* None of these waits or makes progress. */
bool holds(const mfut_future *f, const void *bytes, size_t size);
#define assert_holds(f, type, value)                                                               \
    ck_assert_msg(holds(f, &(type){value}, sizeof(type)), "%s (code %d) does not hold %s", #f,     \
                  code_of(f), #value)
#define assert_int(f, value) assert_holds(f, int, value)
#define assert_winner(any, index) assert_holds(any, size_t, index)
#define assert_empty(f)                                                                            \
    ck_assert_msg(holds(f, NULL, 0), "%s (code %d) is not empty", #f, code_of(f))
#define assert_pending(f) assert_code(code_of(f), MFUT_ERR_PENDING)
#define assert_cancelled(f) assert_code(code_of(f), MFUT_ERR_CANCELLED)
#define assert_failed(f, code, message)                                                            \
    do {                                                                                           \
        assert_code(code_of(f), code);                                                             \
        ck_assert_str_eq(mfut_error_message(f), message);                                          \
    } while (0)

/* How often a function ran, and what it last saw. The functions below take one as their argument.
 */
struct witness {
    atomic_int calls;
    atomic_int code;
    _Atomic pthread_t thread;
};

void witness_callback(mfut_future *f, void *witness);
void witness_destroy(void *witness);
/* Gives the parent's int plus one, or the parent's failure. The witness may be NULL. */
int add_one(mfut_future *parent, mfut_future *result, void *witness);
/* A cancel handler that ends its promise as cancelled. The witness may be NULL. */
void accept_cancel(mfut_future *promise, void *witness);

bool ran_once_here(const struct witness *witness);

/* A then function that links its result to the future that is its argument. */
int link_result(mfut_future *parent, mfut_future *result, void *source);
/* A then function that waits for the future that is its argument, and returns that code. */
int wait_for_other(mfut_future *parent, mfut_future *result, void *other);

/* A poll that gives the int 0 once it has counted its argument, an int, down to that. */
int count_down(mfut_future *result, void *polls_left);
/* A poll that ends only when it is asked to cancel. */
int poll_until_cancelled(mfut_future *result, void *unused);

/* The order in which callbacks ran: each appends its letter to one text. */
struct mark {
    char *text;
    char letter;
};

void mark_destroy(void *mark);
void mark_callback(mfut_future *f, void *mark);
int mark_then(mfut_future *parent, mfut_future *result, void *mark);

/* A function on a thread of its own. join_thread gives what it returned. */
struct thread {
    pthread_t id;
    int (*fn)(void *arg);
    void *arg;
    int result;
    atomic_bool finished;
};

/* A stack_size of 0 is the default. */
void start_thread_with_stack(struct thread *thread, size_t stack_size, int (*fn)(void *),
                             void *arg);
void start_thread(struct thread *thread, int (*fn)(void *), void *arg);
int join_thread(struct thread *thread);
int on_other_thread(int (*fn)(void *), void *arg);

/* mfut_release and mfut_wait, in the form that a thread runs. */
int release_future(void *f);
int wait_for_future(void *f);

/* Between these, errors on MPI_COMM_WORLD return. The second gives how many there were. */
void count_raised_errors(void);
int stop_counting_raised_errors(void);

/* Counts the reports of unseen failures from now on, and keeps the last. NULL ends that. */
struct reports {
    atomic_int count;
    int code;
    char message[256], name[64];
};

void collect_reports(struct reports *reports);

/* Yields until another thread has set the flag. */
void await_flag(const atomic_bool *flag);

#endif
