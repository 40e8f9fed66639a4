/* The basics, for those who know PyTorch's torch.futures. Each part opens with its Python twin.
 *
 * usage: mpiexec -n 1 basics */
#include <mfut.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Any code that is not the library's is the application's, and passes through untouched. */
enum { BAD_VALUE = 1 };

static _Noreturn void die(const char *reason)
{
    fprintf(stderr, "basics: %s\n", reason);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

static void check(int code)
{
    if (code != MFUT_SUCCESS)
        die(mfut_last_error());
}

static void expect(bool holds, const char *claim)
{
    printf("%s: %s\n", claim, holds ? "yes" : "NO");
    if (!holds)
        die("wrong answer");
}

static int set_int(mfut_future *f, int value)
{
    return mfut_set_result(f, &value, sizeof value);
}

static int get_int(mfut_future *f)
{
    int value;
    check(mfut_get(f, &value, sizeof value));
    return value;
}

/* fut = Future(); fut.set_result(42); fut.wait() */
static void set_and_wait(void)
{
    mfut_future *f;
    check(mfut_create(&f));
    expect(!mfut_done(f), "a new future is pending");
    check(set_int(f, 42));
    expect(get_int(f) == 42, "it gives the value that was set");
    expect(set_int(f, 43) == MFUT_ERR_ALREADY_SET, "a second set is refused");
    mfut_release(f);
}

/* Returning the parent's code passes its failure on, as an uncaught exception would. */
static int add(mfut_future *parent, mfut_future *result, void *amount)
{
    int value;
    int code = mfut_get(parent, &value, sizeof value);
    return code ? code : set_int(result, value + *(int *)amount);
}

/* child = fut.then(lambda f: f.value() + 10) */
static void then(void)
{
    int ten = 10;
    mfut_future *f, *child;
    check(mfut_create(&f));
    check(mfut_then(f, add, &ten, &child));
    check(set_int(f, 5));
    expect(get_int(child) == 15, "then gives a future of its function's result");
    mfut_release(child);
    mfut_release(f);
}

/* fut.set_exception(ValueError("...")); fut.then(...).wait() raises it */
static void fail(void)
{
    int one = 1;
    mfut_future *f, *child;
    check(mfut_create(&f));
    check(mfut_then(f, add, &one, &child));
    check(mfut_set_error(f, BAD_VALUE, "%d is not a size", -3));
    expect(mfut_wait(child) == BAD_VALUE, "an error reaches the child");
    expect(strcmp(mfut_error_message(child), "-3 is not a size") == 0, "so does its message");
    mfut_release(child);
    mfut_release(f);
}

static void add_to_total(mfut_future *f, void *total)
{
    *(int *)total += get_int(f);
}

/* fut.add_done_callback(lambda f: ...) */
static void add_done_callback(void)
{
    int total = 0;
    mfut_future *f;
    check(mfut_create(&f));
    check(mfut_add_done_callback(f, add_to_total, &total));
    check(set_int(f, 7));
    expect(total == 7, "a callback runs when the future ends");
    check(mfut_add_done_callback(f, add_to_total, &total));
    expect(total == 14, "or at once, if it has ended");
    mfut_release(f);
}

/* [f.value() for f in collect_all([a, b]).wait()] */
static void collect_all(void)
{
    mfut_future *parts[2], *all;
    check(mfut_create(&parts[0]));
    check(mfut_create(&parts[1]));
    check(mfut_collect_all(parts, 2, &all));
    check(set_int(parts[1], 20));
    expect(!mfut_done(all), "collect_all waits for every input");
    check(set_int(parts[0], 10));
    mfut_release(parts[0]);
    mfut_release(parts[1]);

    mfut_future *const *inputs;
    size_t count;
    check(mfut_wait(all));
    check(mfut_inputs(all, &inputs, &count));
    expect(count == 2 && get_int(inputs[0]) == 10 && get_int(inputs[1]) == 20,
           "it keeps them, in the order given");
    mfut_release(all);
}

/* wait_all([a, b]) */
static void wait_all(void)
{
    mfut_future *parts[3];
    for (int i = 0; i < 3; i++)
        check(mfut_create(&parts[i]));
    check(set_int(parts[0], 1));
    check(mfut_set_error(parts[2], BAD_VALUE, "no luck"));
    expect(mfut_wait_all(parts, 3) == BAD_VALUE, "wait_all reports a failure without waiting");
    check(set_int(parts[1], 2));
    expect(mfut_wait_all(parts, 2) == MFUT_SUCCESS, "it succeeds when every input has");
    for (int i = 0; i < 3; i++)
        mfut_release(parts[i]);
}

int main(int argc, char **argv)
{
    if (getenv("MFUT_PROGRESS")) /* which may ask for the progress thread */
        MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    else
        MPI_Init(&argc, &argv);
    check(mfut_init(NULL));

    set_and_wait();
    then();
    fail();
    add_done_callback();
    collect_all();
    wait_all();

    int ranks;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    check(mfut_finalize());
    printf("basics: ok on %d rank%s\n", ranks, ranks == 1 ? "" : "s");
    MPI_Finalize();
    return EXIT_SUCCESS;
}
