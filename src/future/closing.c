#include "future/closing.h"

#include "future/describe.h"
#include "future/dossier.h"
#include "future/unseen.h"

#include <mfut/diagnostics.h>

/* A loop that starts n copies of itself makes n to this power of futures before it is refused. */
enum { FREE_GENERATIONS = 6 };

static atomic_bool is_closing, is_impatient, loop_reported;
static _Atomic int64_t loops_end_at; /* 0 until a loop asks */
static THREAD_LOCAL unsigned generation_outside_functions = FREE_GENERATIONS;

void mfi_begin_closing(void)
{
    mfi_renew_closing_patience();
    atomic_store(&loop_reported, false);
    atomic_store(&is_impatient, false);
    atomic_store(&is_closing, true);
}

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

/* The innermost scope in which a callback or a function is running, from `scope` outwards. */
static const struct scope *running_scope(const struct scope *scope)
{
    while (scope && !scope->producing && !scope->notifying)
        scope = scope->outer;
    return scope;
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
    const struct scope *scope = running_scope(mfi_scope);
    unsigned latest = scope ? 0 : generation_outside_functions;
    for (; scope; scope = scope->producing ? NULL : running_scope(scope->outer)) {
        const mfut_future *f = scope->producing ? scope->producing : scope->notifying;
        unsigned generation = load_relaxed(&f->flags) / FLAG_GENERATION_ONE;
        latest = generation > latest ? generation : latest;
    }
    return latest;
}

/* Whether this is a cancel handler, or a callback of something that was cancelled or abandoned. */
static bool is_cleaning_up(void)
{
    const struct scope *scope = running_scope(mfi_scope);
    const mfut_future *f = scope ? scope->notifying : NULL;
    return f && (!future_has_ended(f) || f->outcome.code == MFUT_ERR_CANCELLED ||
                 f->outcome.code == MFUT_ERR_ABANDONED);
}

static bool loops_have_time(void)
{
    int64_t now = clock_now();
    int64_t end = 0;
    return atomic_compare_exchange_strong(&loops_end_at, &end, now + CLOSING_PATIENCE) || now < end;
}

bool mfi_may_start_late(const char *call)
{
    if (!mfi_scope || !atomic_load(&is_closing) || is_cleaning_up()) {
        mfi_explain_not_running(call);
        return false;
    }
    if (mfi_running_generation() < FREE_GENERATIONS)
        mfi_renew_closing_patience();
    if (mfi_running_generation() < FREE_GENERATIONS || loops_have_time())
        return true;
    if (!atomic_exchange(&loop_reported, true))
        mfi_report_loss(MFUT_ERR_STATE, "",
                        "mfut_finalize cut short a loop that kept starting work: %s was refused",
                        call);
    mfi_explain_not_running(call);
    return false;
}

unsigned mfi_flags_of_late_future(void)
{
    unsigned generation = mfi_running_generation();
    unsigned flags = FLAG_CLOSING_MET | FLAG_CLOSING_FRESH |
                     (generation + (generation < FREE_GENERATIONS)) * FLAG_GENERATION_ONE;
    if (atomic_load(&is_impatient))
        flags |= FLAG_CANCEL_REQUESTED | FLAG_CLOSING_ASKED;
    return flags;
}

int mfi_check_may_sleep(const char *call)
{
    const struct scope *scope = running_scope(mfi_scope);
    const mfut_future *f = scope ? scope->producing : NULL;
    if (!f || !has_flag(f, FLAG_CLOSING_ASKED) || has_flag(f, FLAG_CLOSING_FRESH))
        return 0;
    mfi_explain_not_running(call);
    return MFUT_ERR_STATE;
}

void mfi_report_if_cut_short(mfut_future *f)
{
    int code = f->outcome.code;
    spin_lock(&f->lock);
    bool reports = has_flag(f, FLAG_CLOSING_MET) && f->producer && f->producer->type->is_accepted &&
                   !program_cancelled(f) &&
                   (code == MFUT_ERR_CANCELLED || code == MFUT_ERR_ABANDONED);
    change_flags(f, 0, FLAG_CLOSING_MET);
    spin_unlock(&f->lock);
    if (!reports)
        return;
    mfut_ext_description description;
    char name[MFUT_MAX_NAME + 1] = "";
    mfi_describe(f, &description);
    mfi_copy_name(f, name, sizeof name);
    mfi_report_loss(code, name, "mfut_finalize cut short a %s%s: %s", description.kind,
                    description.detail, mfi_outcome_message(&f->outcome));
}
