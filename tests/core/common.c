#include "common.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>

mfut_future *new_promise(void)
{
    mfut_future *f;
    assert_ok(mfut_create(&f));
    return f;
}

mfut_future *ended_with(int value)
{
    mfut_future *f = new_promise();
    assert_ok(set_int(f, value));
    return f;
}

mfut_future *failed_with(int code, const char *message)
{
    mfut_future *f = new_promise();
    assert_ok(mfut_set_error(f, code, "%s", message));
    return f;
}

mfut_future *then(mfut_future *parent, mfut_then_fn *fn, void *arg)
{
    mfut_future *child;
    assert_ok(mfut_then(parent, fn, arg, &child));
    return child;
}

mfut_future *link_to(mfut_future *source)
{
    mfut_future *f = new_promise();
    assert_ok(mfut_set_from(f, source));
    return f;
}

mfut_future *shield_of(mfut_future *source)
{
    mfut_future *f;
    assert_ok(mfut_shield(source, &f));
    return f;
}

mfut_future *all_of(mfut_future *const futures[], size_t count)
{
    mfut_future *all;
    assert_ok(mfut_collect_all(futures, count, &all));
    return all;
}

mfut_future *any_of(mfut_future *const futures[], size_t count)
{
    mfut_future *any;
    assert_ok(mfut_collect_any(futures, count, &any));
    return any;
}

mfut_future *polled(mfut_task_fn *poll, void *arg)
{
    mfut_future *f;
    assert_ok(mfut_from_poll(poll, arg, &f));
    return f;
}

void *stale_pointer(void)
{
    static max_align_t target;
    return &target;
}

int set_int(mfut_future *f, int value)
{
    return mfut_set_result(f, &value, sizeof value);
}

int code_of(const mfut_future *f)
{
    return mfut_value(f, NULL, NULL);
}

void release_all(mfut_future *const futures[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        mfut_release(futures[i]);
}

bool holds(const mfut_future *f, const void *bytes, size_t size)
{
    const void *data;
    size_t actual_size;
    return mfut_value(f, &data, &actual_size) == 0 && actual_size == size &&
           (size == 0 || memcmp(data, bytes, size) == 0);
}

static void testify(struct witness *witness, int code)
{
    if (!witness)
        return;
    witness->code = code;
    witness->thread = pthread_self();
    witness->calls++;
}

void witness_callback(mfut_future *f, void *witness)
{
    testify(witness, code_of(f));
}

void witness_destroy(void *witness)
{
    testify(witness, 0);
}

int add_one(mfut_future *parent, mfut_future *result, void *witness)
{
    const void *data;
    size_t size;
    int code = mfut_value(parent, &data, &size);
    testify(witness, code);
    if (code != 0)
        return code;
    return size == sizeof(int) ? set_int(result, *(const int *)data + 1) : MFUT_ERR_TYPE;
}

void accept_cancel(mfut_future *promise, void *witness)
{
    testify(witness, code_of(promise));
    mfut_set_error(promise, MFUT_ERR_CANCELLED, "the handler gave up");
}

bool ran_once_here(const struct witness *witness)
{
    return witness->calls == 1 && pthread_equal(witness->thread, pthread_self());
}

int link_result(mfut_future *parent, mfut_future *result, void *source)
{
    (void)parent;
    return mfut_set_from(result, source);
}

int wait_for_other(mfut_future *parent, mfut_future *result, void *other)
{
    (void)parent;
    (void)result;
    return mfut_wait(other);
}

int count_down(mfut_future *result, void *polls_left)
{
    int *left = polls_left;
    return --*left > 0 ? MFUT_ERR_PENDING : set_int(result, *left);
}

int poll_until_cancelled(mfut_future *result, void *unused)
{
    (void)unused;
    return mfut_cancel_requested(result) ? MFUT_ERR_CANCELLED : MFUT_ERR_PENDING;
}

void mark_destroy(void *mark)
{
    const struct mark *own = mark;
    size_t length = strlen(own->text);
    own->text[length] = own->letter;
    own->text[length + 1] = '\0';
}

void mark_callback(mfut_future *f, void *mark)
{
    (void)f;
    mark_destroy(mark);
}

int mark_then(mfut_future *parent, mfut_future *result, void *mark)
{
    (void)result;
    mark_callback(parent, mark);
    return 0;
}

static void *thread_main(void *arg)
{
    struct thread *thread = arg;
    thread->result = thread->fn(thread->arg);
    thread->finished = true;
    return NULL;
}

void start_thread_with_stack(struct thread *thread, size_t stack_size, int (*fn)(void *), void *arg)
{
    pthread_attr_t attributes;
    ck_assert_int_eq(pthread_attr_init(&attributes), 0);
    if (stack_size != 0)
        ck_assert_int_eq(pthread_attr_setstacksize(&attributes, stack_size), 0);
    *thread = (struct thread){.fn = fn, .arg = arg};
    ck_assert_int_eq(pthread_create(&thread->id, &attributes, thread_main, thread), 0);
    pthread_attr_destroy(&attributes);
}

void start_thread(struct thread *thread, int (*fn)(void *), void *arg)
{
    start_thread_with_stack(thread, 0, fn, arg);
}

int join_thread(struct thread *thread)
{
    ck_assert_int_eq(pthread_join(thread->id, NULL), 0);
    return thread->result;
}

int on_other_thread(int (*fn)(void *), void *arg)
{
    struct thread thread;
    start_thread(&thread, fn, arg);
    return join_thread(&thread);
}

int release_future(void *f)
{
    mfut_release(f);
    return 0;
}

int wait_for_future(void *f)
{
    return mfut_wait(f);
}

void await_flag(const atomic_bool *flag)
{
    while (!*flag)
        sched_yield();
}

static atomic_int raised_errors;

static void count_raised_error(MPI_Comm *comm, int *code, ...) /* NOLINT(*-non-const-parameter) */
{
    (void)comm, (void)code;
    raised_errors++;
}

void count_raised_errors(void)
{
    MPI_Errhandler handler;
    raised_errors = 0;
    MPI_Comm_create_errhandler(count_raised_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);
}

int stop_counting_raised_errors(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    return raised_errors;
}

static void collect_report(const mfut_unseen_failure *failure, void *arg)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    struct reports *reports = arg;
    pthread_mutex_lock(&mutex);
    reports->code = failure->code;
    snprintf(reports->message, sizeof reports->message, "%s", failure->message);
    snprintf(reports->name, sizeof reports->name, "%s", failure->name);
    reports->count++;
    pthread_mutex_unlock(&mutex);
}

void collect_reports(struct reports *reports)
{
    if (reports)
        *reports = (struct reports){0};
    mfut_set_unseen_handler(reports ? collect_report : NULL, reports);
}
