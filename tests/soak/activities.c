/* The activities that this build has. */
#include "soak.h"

static const struct activity *const all[] = {
    &messages,     &graphs, &timers, &tasks, &diagnostics,
#ifdef SOAK_RPC
    &remote_calls,
#endif
#ifdef SOAK_DEVICE
    &device_work,
#endif
};

static void call(void (*function)(void))
{
    if (function)
        function();
}

void open_activities(void)
{
    for (size_t i = 0; i < COUNT_OF(all); i++)
        call(all[i]->open);
}

/* In a random order. */
void start_activities(void)
{
    size_t order[COUNT_OF(all)] = {0};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        size_t place = draw_below(i + 1);
        order[i] = order[place];
        order[place] = i;
    }
    for (size_t i = 0; i < COUNT_OF(all); i++)
        all[order[i]]->start();
}

void count_activities(void)
{
    for (size_t i = 0; i < COUNT_OF(all); i++)
        call(all[i]->count);
}

void forget_in_activities(void)
{
    for (size_t i = 0; i < COUNT_OF(all); i++)
        call(all[i]->forget);
}

void trim_activities(void)
{
    for (size_t i = 0; i < COUNT_OF(all); i++)
        call(all[i]->trim);
}

void close_activities(void)
{
    for (size_t i = COUNT_OF(all); i-- > 0;)
        call(all[i]->close);
}
