/* A hand-off between threads, against the same in C++. That side is a module, std_future.cpp, so
 * that all else builds without a C++ compiler. */
#include "handoff.h"
#include "partner.h"

#include <dlfcn.h>
#include <unistd.h>

enum { TRIPS = 200 };

static const char module_path[] = "tests/bench/std_future.so";
static const char row_name[] = "hand-off to a thread and back";

static mfut_future *questions[TRIPS], *answers[TRIPS];

static void create(int trips)
{
    for (int i = 0; i < trips; i++) {
        check(mfut_create(&questions[i]));
        check(mfut_create(&answers[i]));
    }
}

static long ask(int trips)
{
    long number = 0;
    for (int i = 0; i < trips; i++) {
        check(mfut_set_result(questions[i], &number, sizeof number));
        check(mfut_get(answers[i], &number, sizeof number));
    }
    return number;
}

static void answer(int trips)
{
    for (int i = 0; i < trips; i++) {
        long number = 0;
        check(mfut_get(questions[i], &number, sizeof number));
        number++;
        check(mfut_set_result(answers[i], &number, sizeof number));
    }
}

static void release(int trips)
{
    for (int i = 0; i < trips; i++) {
        mfut_release(questions[i]);
        mfut_release(answers[i]);
    }
}

static const struct handoff with_mfut = {create, ask, answer, release}, *with_std, *chosen;

static void choose(bool of_work)
{
    chosen = of_work ? &with_mfut : with_std;
}

static void ask_and_check(int trips)
{
    check_answer(chosen->ask(trips), trips);
}

static void hand_off(int trips)
{
    chosen->create(trips);
    run_on_both_threads(ask_and_check, chosen->answer, trips);
    chosen->release(trips);
}

void run_handoff(void)
{
    if (!is_wanted(row_name))
        return;
    if (access(module_path, F_OK) != 0) {
        print_left_out(row_name, "its baseline needs a C++ compiler; name one in CXX");
        return;
    }
    void *module = dlopen(module_path, RTLD_NOW);
    with_std = module ? dlsym(module, "std_handoff") : NULL;
    if (!with_std)
        die(dlerror());
    if (!start_partner(row_name))
        return;
    run_row(&(struct row){row_name, TRIPS, hand_off, hand_off, "std::promise and std::future",
                          NO_TARGET},
            choose);
    stop_partner();
}
