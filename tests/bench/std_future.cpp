// The baseline of handoff.c.
#include "handoff.h"

#include <future>
#include <vector>

struct Channel {
    std::promise<long> promise;
    std::future<long> future = promise.get_future();
};

static std::vector<Channel> questions, answers;

static void create(int trips)
{
    questions.resize(trips);
    answers.resize(trips);
}

static long ask(int trips)
{
    long number = 0;
    for (int i = 0; i < trips; i++) {
        questions[i].promise.set_value(number);
        number = answers[i].future.get();
    }
    return number;
}

static void answer(int trips)
{
    for (int i = 0; i < trips; i++)
        answers[i].promise.set_value(questions[i].future.get() + 1);
}

static void release(int)
{
    questions.clear();
    answers.clear();
}

extern "C" const handoff std_handoff = {create, ask, answer, release};
