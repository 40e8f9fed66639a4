#include "future/trace.h"

#include "future/describe.h"

#include <stdio.h>

enum { ARROWS_FROM_INPUTS = 64 };

struct wording {
    char what[32 + sizeof((mfut_ext_description *)NULL)->detail];
};

/* The label lives as long as the wording, and the dossiers' mutex is held. */
static struct label label_of(const char *category, const struct dossier *dossier,
                             struct wording *wording)
{
    const mfut_ext_description *description = &dossier->description;
    (void)snprintf(wording->what, sizeof wording->what, "%s%s", description->kind,
                   description->detail);
    return (struct label){category, dossier->name ? dossier->name : wording->what,
                          dossier->name ? wording->what : NULL, dossier->code};
}

/* A future from before tracing began may have a dossier for its name alone. */
static struct dossier *traced_dossier(const mfut_future *f)
{
    struct dossier *dossier = mfi_dossier_of(f);
    return dossier && dossier->created ? dossier : NULL;
}

static void draw_arrow(const mfut_future *cause, struct moment to)
{
    const struct dossier *dossier = cause ? traced_dossier(cause) : NULL;
    if (dossier)
        mfi_timeline_arrow(dossier->ended, to);
}

void mfi_trace_creation(mfut_future *f)
{
    mfut_ext_description description;
    mfi_describe(f, &description);
    mfi_dossiers_lock();
    struct dossier *dossier = mfi_dossier_open(f);
    if (dossier) {
        dossier->created = clock_now();
        dossier->description = description;
    }
    mfi_dossiers_unlock();
}

static void trace_ending(const mfut_future *f, const mfut_future *upstream,
                         struct producer *producer)
{
    size_t count = 0;
    mfut_future *const *inputs =
        producer && producer->type->inputs ? producer->type->inputs(producer, &count) : NULL;
    struct wording wording;
    mfi_dossiers_lock();
    struct dossier *dossier = traced_dossier(f);
    if (dossier) {
        dossier->ended = mfi_timeline_moment(clock_now());
        dossier->code = f->outcome.code;
        struct label label = label_of("ending", dossier, &wording);
        mfi_timeline_slice(&label, dossier->ended, 0);
        draw_arrow(upstream, dossier->ended);
        for (size_t i = 0; inputs && i < count && i < ARROWS_FROM_INPUTS; i++)
            draw_arrow(inputs[i], dossier->ended);
    }
    mfi_dossiers_unlock();
}

/* Whoever ends a future that still has an upstream keeps that alive meanwhile. */
bool mfi_end_traced_and_unlock(mfut_future *f)
{
    const mfut_future *upstream = f->upstream;
    struct producer *producer = f->producer;
    f->holds++;
    bool notifies = end_untraced_and_unlock(f);
    trace_ending(f, upstream, producer);
    mfi_future_unhold(f);
    return notifies;
}

void mfi_trace_life(struct dossier *dossier)
{
    struct wording wording;
    if (!dossier->created)
        return;
    struct label label = label_of(dossier->description.category, dossier, &wording);
    mfi_timeline_span(&label, dossier->created,
                      dossier->ended.time ? dossier->ended.time : clock_now());
    dossier->created = 0;
}

void mfi_trace_stop(void)
{
    mfi_dossiers_lock();
    mfi_dossiers_visit(mfi_trace_life);
    mfi_dossiers_unlock();
    mfi_timeline_close();
}

void mfi_trace_run(const char *category, const mfut_future *f, const mfut_future *cause,
                   int64_t start)
{
    int64_t end = clock_now();
    struct moment moment = mfi_timeline_moment(start);
    struct wording wording;
    mfi_dossiers_lock();
    const struct dossier *dossier = traced_dossier(f);
    struct label label = dossier ? label_of(category, dossier, &wording)
                                 : (struct label){.category = category, .name = category};
    mfi_timeline_slice(&label, moment, end);
    draw_arrow(cause, moment);
    mfi_dossiers_unlock();
}

void mfi_trace_queueing(const char *category, const mfut_future *f)
{
    mfi_dossiers_lock();
    const struct dossier *dossier = traced_dossier(f);
    if (dossier)
        mfi_timeline_span(&(struct label){category, "waiting for a slot", dossier->name, 0},
                          dossier->created, clock_now());
    mfi_dossiers_unlock();
}

int64_t mfut_ext_trace_time(void)
{
    return trace_time();
}

void mfut_ext_trace_span(const char *category, const char *name, const char *detail, int code,
                         int64_t start)
{
    mfi_timeline_span(&(struct label){category, name, detail, code}, start, clock_now());
}
