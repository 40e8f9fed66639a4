#include "future/closing.h"

/* A loop that starts n copies of itself makes n to this power of futures before it is refused. */
enum { FREE_GENERATIONS = 6 };

static atomic_bool is_closing, is_impatient, loop_reported;
static _Atomic int64_t loops_end_at; /* 0 until a loop asks */
static THREAD_LOCAL unsigned generation_outside_functions = FREE_GENERATIONS;

void mfi_lose_closing_patience(void)
{
    atomic_store(&is_impatient, true);
}

void mfi_end_closing(void)
{
    atomic_store(&is_closing, false);
}

void mfi_renew_closing_patience(void)
{
    atomic_store(&loops_end_at, 0);
}

/* The innermost frame in which a callback or a function is running, from `frame` outwards. */
static const struct dispatch_frame *running_frame(const struct dispatch_frame *frame)
{
    while (frame && !frame->producing && !frame->notifying)
        frame = frame->outer;
    return frame;
}

unsigned mfi_swap_generation(unsigned generation)
{
    unsigned before = generation_outside_functions;
    generation_outside_functions = generation;
    return before;
}

/* A callback may have been attached to an old future by young code, so what encloses it counts too.
 */
unsigned mfi_running_generation(void)
{
    const struct dispatch_frame *frame = running_frame(mfi_frame);
    unsigned latest = frame ? 0 : generation_outside_functions;
    for (; frame; frame = frame->producing ? NULL : running_frame(frame->outer)) {
        const mfut_future *f = frame->producing ? frame->producing : frame->notifying;
        unsigned generation = load_relaxed(&f->flags) / FLAG_GENERATION_ONE;
        latest = generation > latest ? generation : latest;
    }
    return latest;
}

/* Whether this is a cancel handler, or a callback of something that was cancelled or abandoned. */
static bool is_cleaning_up(void)
{
    const struct dispatch_frame *frame = running_frame(mfi_frame);
    const mfut_future *f = frame ? frame->notifying : NULL;
    return f && (!future_has_ended(f) || f->outcome.code == MFUT_ERR_CANCELLED ||
                 f->outcome.code == MFUT_ERR_ABANDONED);
}

static bool loops_have_time(void)
{
    int64_t now = clock_now();
    int64_t end = 0;
    if (atomic_compare_exchange_strong(&loops_end_at, &end, now + CLOSING_PATIENCE) || now < end)
        return true;
    if (!atomic_exchange(&loop_reported, true))
        mfi_observer->loop_cut_short();
    return false;
}

/* Whether the running function was asked to cancel a good while ago, and has gone on. */
static bool is_overdue(void)
{
    const struct dispatch_frame *frame = running_frame(mfi_frame);
    const mfut_future *f = frame ? frame->producing : NULL;
    return f && has_flag(f, FLAG_CLOSING_ASKED) && !has_flag(f, FLAG_CLOSING_FRESH);
}

static bool may_start(void)
{
    if (!mfi_frame || !atomic_load(&is_closing) || is_cleaning_up())
        return false;
    if (mfi_running_generation() >= FREE_GENERATIONS)
        return loops_have_time();
    if (!is_overdue())
        mfi_renew_closing_patience();
    return true;
}

int mfi_check_not_looping(const char *call)
{
    if (!is_overdue() || loops_have_time())
        return 0;
    return fail(MFUT_ERR_STATE, "%s: the last mfut_finalize has asked this function to cancel",
                call);
}

static unsigned flags_of_new_future(void)
{
    unsigned generation = is_overdue() ? FREE_GENERATIONS : mfi_running_generation();
    unsigned flags = FLAG_CLOSING_MET | FLAG_CLOSING_FRESH |
                     (generation + (generation < FREE_GENERATIONS)) * FLAG_GENERATION_ONE;
    if (atomic_load(&is_impatient))
        flags |= FLAG_CANCEL_REQUESTED | FLAG_CLOSING_ASKED;
    return flags;
}

void mfi_begin_closing(void)
{
    static const struct closing_rules rules = {may_start, flags_of_new_future};
    atomic_store(&mfi_runtime.closing_rules, &rules);
    mfi_renew_closing_patience();
    atomic_store(&loop_reported, false);
    atomic_store(&is_impatient, false);
    atomic_store(&is_closing, true);
}
