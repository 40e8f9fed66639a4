/* The calls of work.inc. */
#include "fortran/arguments.h"
#include "fortran/ierror.h"
#include "fortran/prototypes.h"

void mfut_f_from_poll(mfut_task_fn *poll, void *const *arg, mfut_future **f, int *ierror)
{
    finish(mfut_from_poll(poll, argument_of(arg), f), ierror);
}

void mfut_f_after(double seconds, mfut_future **f, int *ierror)
{
    finish(mfut_after(seconds, f), ierror);
}

void mfut_f_with_timeout(mfut_future *const *source, double seconds, mfut_future **f, int *ierror)
{
    finish(mfut_with_timeout(*source, seconds, f), ierror);
}

void mfut_f_pool_create(int threads, mfut_pool **pool, int *ierror)
{
    finish(mfut_pool_create(threads, pool), ierror);
}

void mfut_f_pool_destroy(mfut_pool **pool, int *ierror)
{
    int code = mfut_pool_destroy(*pool);
    if (!code)
        *pool = NULL;
    finish(code, ierror);
}

void mfut_f_submit(mfut_pool *const *pool, mfut_task_fn *fn, void *const *arg, mfut_future **f,
                   int *ierror)
{
    finish(mfut_submit(*pool, fn, argument_of(arg), f), ierror);
}

void mfut_f_then_on(mfut_pool *const *pool, mfut_future *const *parent, mfut_then_fn *fn,
                    void *const *arg, mfut_future **child, int *ierror)
{
    finish(mfut_then_on(*pool, *parent, fn, argument_of(arg), child), ierror);
}

void mfut_f_chain_on(mfut_pool *const *pool, mfut_future **f, mfut_then_fn *fn, void *const *arg,
                     int *ierror)
{
    finish(mfut_chain_on(*pool, f, fn, argument_of(arg)), ierror);
}

void mfut_f_throttle_create(const mfut_throttle_options *options, mfut_throttle **t, int *ierror)
{
    finish(mfut_throttle_create(options, t), ierror);
}

/* MFUT_ERR_STATE may be a refusal, which frees nothing, so the handle then stays. */
void mfut_f_throttle_destroy(mfut_throttle **t, int *ierror)
{
    int code = mfut_throttle_destroy(*t);
    if (code != MFUT_ERR_STATE)
        *t = NULL;
    finish(code, ierror);
}

void mfut_f_throttle_submit(mfut_throttle *const *t, size_t bytes, mfut_task_fn *launch,
                            void *const *arg, mfut_future **f, int *ierror)
{
    finish(mfut_throttle_submit(*t, bytes, launch, argument_of(arg), f), ierror);
}

void mfut_f_throttle_ready(mfut_throttle *const *t, mfut_future **f, int *ierror)
{
    finish(mfut_throttle_ready(*t, f), ierror);
}

void mfut_f_throttle_drain(mfut_throttle *const *t, mfut_future **f, int *ierror)
{
    finish(mfut_throttle_drain(*t, f), ierror);
}

void mfut_f_throttle_get_stats(mfut_throttle *const *t, mfut_throttle_stats *stats, int *ierror)
{
    finish(mfut_throttle_get_stats(*t, stats), ierror);
}
