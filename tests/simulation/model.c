#include "model.h"

struct world world;

size_t check_values(void)
{
    bool needed[MOST_VALUES] = {0};
    size_t alive = 0;
    for (int i = 0; i < world.handle_count; i++)
        needed[world.handles[i].value] = true;
    for (int i = world.value_count - 1; i >= 0; i--) {
        const struct value *value = &world.values[i];
        expect(!needed[i] || value->freed == 0, FREED_EARLY);
        expect(needed[i] || value->freed == value->made, "a value was never freed");
        for (int k = 0; needed[i] && k < value->label.count; k++)
            needed[value->label.values[k]] = true;
        alive += needed[i] ? 1 + (value->kind == VALUE_NESTED && value->made) : 0;
    }
    return alive;
}

static void check_jobs(void)
{
    for (const struct job *job = world.jobs; job < world.jobs + world.job_count; job++) {
        if (job->kind == JOB_CALL || job->kind == JOB_REMOTE)
            expect(job->runs == !job->dropped, "a call was lost, or ran though it was dropped");
        if (job->kind == JOB_CALL || job->kind == JOB_FETCH)
            expect(job->answers == 1, "a call was never answered");
    }
}

size_t check_quiet(void)
{
    for (size_t i = 0; i < network.in_flight; i++)
        expect(network.flight[i]->kind == EVENT_WAVE, "shutdown ended with a message in flight");
    for (int rank = 0; rank < network.ranks; rank++) {
        mfut_rpc_stats stats = stats_of(rank);
        expect(stats.calls_pending + stats.pending_handles == 0, "shutdown ended too soon");
        expect(stats.malformed == 0, "a sound message was refused");
    }
    check_jobs();
    return check_values();
}
