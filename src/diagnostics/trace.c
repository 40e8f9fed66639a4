#include "diagnostics/trace.h"

#include "diagnostics/describe.h"

#include <stdio.h>

enum { ARROWS_FROM_INPUTS = 64 };

struct wording {
    char what[32 + sizeof((struct description *)NULL)->detail];
};

/* The label lives as long as the wording, and the mutex of the debug info is held. */
static struct label label_of(const char *category, const struct debug_info *info,
                             struct wording *wording)
{
    const struct description *description = &info->description;
    (void)snprintf(wording->what, sizeof wording->what, "%s%s", description->kind,
                   description->detail);
    return (struct label){category, info->name ? info->name : wording->what,
                          info->name ? wording->what : NULL, info->code};
}

/* A future from before tracing began may have debug info for its name alone. */
static struct debug_info *traced_info(const mfut_future *f)
{
    struct debug_info *info = mfi_debug_info_of(f);
    return info && info->created ? info : NULL;
}

static void draw_arrow(const mfut_future *cause, struct moment to)
{
    const struct debug_info *info = cause ? traced_info(cause) : NULL;
    if (info)
        mfi_timeline_arrow(info->ended, to);
}

void mfi_trace_creation(mfut_future *f)
{
    struct description description;
    mfi_describe(f, &description);
    mfi_debug_info_lock();
    struct debug_info *info = mfi_debug_info_open(f);
    if (info) {
        info->created = clock_now();
        info->description = description;
    }
    mfi_debug_info_unlock();
}

void mfi_trace_ending(const mfut_future *f, const mfut_future *upstream, struct producer *producer)
{
    size_t count = 0;
    mfut_future *const *inputs =
        producer && producer->type->inputs ? producer->type->inputs(producer, &count) : NULL;
    struct wording wording;
    mfi_debug_info_lock();
    struct debug_info *info = traced_info(f);
    if (info) {
        info->ended = mfi_timeline_moment(clock_now());
        info->code = f->outcome.code;
        struct label label = label_of("ending", info, &wording);
        mfi_timeline_slice(&label, info->ended, 0);
        draw_arrow(upstream, info->ended);
        for (size_t i = 0; inputs && i < count && i < ARROWS_FROM_INPUTS; i++)
            draw_arrow(inputs[i], info->ended);
    }
    mfi_debug_info_unlock();
}

void mfi_trace_life(struct debug_info *info)
{
    struct wording wording;
    if (!info->created)
        return;
    struct label label = label_of(info->description.category, info, &wording);
    mfi_timeline_span(&label, info->created, info->ended.time ? info->ended.time : clock_now());
    info->created = 0;
}

void mfi_trace_stop(void)
{
    mfi_debug_info_lock();
    mfi_debug_info_visit(mfi_trace_life);
    mfi_debug_info_unlock();
    mfi_timeline_close();
}

void mfi_trace_run(const char *category, const mfut_future *f, const mfut_future *cause,
                   int64_t start)
{
    int64_t end = clock_now();
    struct moment moment = mfi_timeline_moment(start);
    struct wording wording;
    mfi_debug_info_lock();
    const struct debug_info *info = traced_info(f);
    struct label label = info ? label_of(category, info, &wording)
                              : (struct label){.category = category, .name = category};
    mfi_timeline_slice(&label, moment, end);
    draw_arrow(cause, moment);
    mfi_debug_info_unlock();
}

void mfi_trace_queueing(const char *category, const mfut_future *f)
{
    mfi_debug_info_lock();
    const struct debug_info *info = traced_info(f);
    if (info)
        mfi_timeline_span(&(struct label){category, "waiting for a slot", info->name, 0},
                          info->created, clock_now());
    mfi_debug_info_unlock();
}

void mfi_trace_span(const char *category, const char *name, const char *detail, int code,
                    int64_t start)
{
    mfi_timeline_span(&(struct label){category, name, detail, code}, start, clock_now());
}
