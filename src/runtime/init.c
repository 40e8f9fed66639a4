/* Starting and stopping the library. */
#include "base/notice.h"
#include "base/options.h"
#include "base/thread.h"
#include "diagnostics/unseen.h"
#include "future/closing.h"
#include "intercept/bind.h"
#include "intercept/collective_mark.h"
#include "intercept/wrap.h"
#include "mpi/completion.h"
#include "mpi/operation.h"
#include "mpi/probe.h"
#include "mpi/quirks.h"
#include "patterns/pattern.h"
#include "progress/idle.h"
#include "progress/progress.h"
#include "progress/thread.h"
#include "progress/wait.h"
#include "runtime/drain.h"
#include "runtime/settings.h"

#include <dlfcn.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards these, and starting */
static size_t users;
static enum { UNPREPARED, PREPARED, ENDING } mpi_state;

/* Under the mutex. */
static void begin_closing(void)
{
    mfi_begin_closing();
    atomic_store(&mfi_runtime.phase, PHASE_CLOSING);
}

/* Ends every future, and leaves no thread inside the library. */
static void halt(bool closes_all)
{
    mfi_drain_futures();
    mfi_end_closing();
    mfi_drain_futures();        /* of what a destructor on another thread started meanwhile */
    mfi_progress_thread_stop(); /* not sooner: a callback on it may be waiting for a promise */
    if (closes_all) {
        FOR_EACH_SOURCE(source)
            if (source->close)
                source->close(source);
        mfi_report_losses();
        mfi_diagnostics_stop(); /* not sooner: finalizing can stall too */
    }
    while (!mfi_stop_unless_deferred())
        mfi_drain_futures();
    mfi_await_drivers();
}

/* For MPI_Finalize. If the library then `goes_on`, it runs on this thread alone, for users that
 * clean up from their attributes of MPI_COMM_SELF. */
static void halt_for_all_users(bool closes_all, bool goes_on)
{
    pthread_mutex_lock(&mutex);
    bool running = users > 0;
    bool halts = running && !mfi_frame; /* a callback cannot wait for itself to return */
    users = halts && goes_on ? users : 0;
    mpi_state = ENDING;
    if (running)
        begin_closing();
    pthread_mutex_unlock(&mutex);
    if (!halts)
        return;
    mfi_mpi_grants = 1; /* MPI_Finalize is called on the main thread */
    halt(closes_all);
    pthread_mutex_lock(&mutex);
    if (users > 0) {
        store_relaxed(&mfi_runtime.callbacks_confined, true);
        store_relaxed(&mfi_runtime.mpi_confined, true);
        atomic_store(&mfi_runtime.phase, PHASE_RUNNING);
    }
    pthread_mutex_unlock(&mutex);
}

static THREAD_LOCAL bool is_inside_wrapper_of_finalize;

static bool do_nothing(void)
{
    return false;
}

/* MPI deletes the attributes of MPI_COMM_SELF at the start of MPI_Finalize, while it still works,
 * and the newest first. Only the wrapper gets another turn after the older ones. */
static int on_mpi_finalize(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm;
    (void)key;
    (void)value;
    (void)state;
    mfi_progress_thread_dismiss(); /* the next best moment, if the functions below were bypassed */
    halt_for_all_users(true, is_inside_wrapper_of_finalize);
    mfi_nudge_mpi = do_nothing;
    mfi_quirks_stop();
    return MPI_SUCCESS;
}

/* MPICH turns its locks off before it deletes those attributes, and crashes if another thread is
 * inside it then. A waiter, a task or a callback may be, until its future has settled. */
static void bring_other_threads_out_of_mpi(void)
{
#ifndef OPEN_MPI
    if (!mfi_progress_thread_dismiss() ||
        (!load_relaxed(&mfi_runtime.callbacks_confined) && atomic_load(&mfi_other_threads) > 0 &&
         mfi_any_future_unsettled()))
        halt_for_all_users(false, true);
#endif
}

/* With MPI gone, what the last attributes left pending can only be reported. */
static void stop_without_mpi(void)
{
    pthread_mutex_lock(&mutex);
    bool running = users > 0;
    users = 0;
    atomic_store(&mfi_runtime.phase, PHASE_STOPPED);
    store_relaxed(&mfi_runtime.callbacks_confined, false);
    pthread_mutex_unlock(&mutex);
    if (running && mfi_any_future_unsettled())
        mfi_report_loss(MFUT_ERR_STATE, "",
                        "MPI_Finalize has returned with futures pending, which an attribute of "
                        "MPI_COMM_SELF started; wait for them there");
    if (running)
        mfi_report_losses();
}

static int finalize_mpi(void)
{
    bring_other_threads_out_of_mpi();
    is_inside_wrapper_of_finalize = true;
    int error = PMPI_Finalize();
    stop_without_mpi();
    return error;
}

#ifdef MPICH
/* For a program whose calls are not bound. A profiler's MPI_Finalize is still called, wherever it
 * is in the order of lookup. */
MFUT_API __attribute__((weak)) int MPI_Finalize(void)
{
    bring_other_threads_out_of_mpi();
    int (*next)(void) = NULL;
    void *symbol = dlsym(RTLD_NEXT, "MPI_Finalize");
    memcpy(&next, &symbol, sizeof next);
    return next ? next() : PMPI_Finalize();
}
#endif

/* What this sets up stays until MPI_Finalize, however often the library stops and starts. */
static int prepare_mpi(void)
{
    int rank = 0;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    store_relaxed(&mfi_world_rank, rank);

    int key = MPI_KEYVAL_INVALID;
    int error = mfi_quirks_start();
    if (error != MPI_SUCCESS)
        return mfi_fail_mpi("mfut_init", "MPI_Grequest_start", error);
    error = PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_mpi_finalize, &key, NULL);
    if (error == MPI_SUCCESS) {
        error = PMPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
        PMPI_Comm_free_keyval(&key);
    }
    if (error != MPI_SUCCESS) {
        mfi_quirks_stop();
        return mfi_fail_mpi("mfut_init", "setting an attribute on MPI_COMM_SELF", error);
    }
    mfi_completion_start();
    mfi_progress_start();
    mfi_source_add(&mfi_probes.source);
    mfi_source_add(&mfi_patterns.source);
    mfi_source_add(&mfi_mpi_operations.source);
    atomic_store(&mfi_finalize_mpi, finalize_mpi);
    mfi_nudge_mpi = mfi_quirks_nudge;
    mfi_try_to_bias_locks();
    mpi_state = PREPARED;
    return 0;
}

static int check_mpi(int *thread_level)
{
    int started = 0;
    int finished = 0;
    int is_main = 0;
    PMPI_Initialized(&started);
    PMPI_Finalized(&finished);
    if (!started)
        return fail(MFUT_ERR_STATE, "mfut_init: MPI is not running; call MPI_Init first, even in a "
                                    "program that otherwise uses only MPI Sessions");
    if (finished || mpi_state == ENDING)
        return fail(MFUT_ERR_STATE, "mfut_init: MPI_Finalize has been called");
    PMPI_Query_thread(thread_level);
    PMPI_Is_thread_main(&is_main);
    if (!is_main && *thread_level != MPI_THREAD_MULTIPLE)
        return fail_wrong_thread("mfut_init");
    if (is_main && !mfi_mpi_grants)
        mfi_mpi_grants = 1;
    return 0;
}

static int start_progress_thread(const char *asked_by, int thread_level)
{
    if (thread_level != MPI_THREAD_MULTIPLE)
        return fail(MFUT_ERR_THREAD,
                    "mfut_init: %s needs MPI_THREAD_MULTIPLE; ask MPI_Init_thread for it",
                    asked_by);
    int error = mfi_progress_thread_runs() ? 0 : mfi_progress_thread_start();
    return error ? mfi_fail_thread("mfut_init", "the progress thread", error) : 0;
}

static int add_user(struct settings *settings)
{
    int thread_level = MPI_THREAD_SINGLE;
    int code = check_mpi(&thread_level);
    if (!code && current_phase() == PHASE_CLOSING)
        code = fail(MFUT_ERR_STATE, "mfut_init: the last mfut_finalize has begun");
    if (!code && mpi_state == UNPREPARED)
        code = prepare_mpi();
    if (!code)
        code = mfi_blame_environment(mfi_read_environment(settings));
    settings->diagnostics.thread_level = thread_level;
    if (!code && users == 0)
        code = mfi_blame_environment(mfi_diagnostics_start(&settings->diagnostics));
    if (code)
        return code;
    if (settings->program_wants_thread)
        code = start_progress_thread("MFUT_PROGRESS_THREAD", thread_level);
    else if (settings->environment_wants_thread)
        code = mfi_blame_environment(start_progress_thread("MFUT_PROGRESS=thread", thread_level));
    if (code && users == 0)
        mfi_diagnostics_stop();
    if (code)
        return code;
    if (users++ == 0) {
        bool forwarded = mfi_calls_are_forwarded();
        store_relaxed(&mfi_wrapped, settings->calls_are_bound || forwarded);
        if (!load_relaxed(&mfi_wrapped))
            mfi_quirks_prepare_unwrapped(thread_level);
        store_relaxed(&mfi_wrappers_idle, !settings->binds_calls && !forwarded);
        store_relaxed(&mfi_waits_never_sleep, settings->waits_never_sleep);
        store_relaxed(&mfi_runtime.callbacks_confined, thread_level < MPI_THREAD_MULTIPLE);
        store_relaxed(&mfi_runtime.mpi_confined, thread_level < MPI_THREAD_SERIALIZED);
        atomic_store(&mfi_runtime.phase, PHASE_RUNNING);
    }
    return 0;
}

/* This is outside the mutex, which a constructor may want while it has the loader's lock. */
static int bind_calls(struct settings *settings)
{
    int started = 0;
    int code = mfi_check_mpi_library("mfut_init");
    if (code)
        return code;
    mfi_keep_loaded();
    PMPI_Initialized(&started);
    code = mfi_blame_environment(
        mfi_read_switch("mfut_init", "MFUT_INTERCEPT", &settings->binds_calls));
    if (code || !started || !settings->binds_calls)
        return code;
    return mfi_bind_calls(mfi_environment_wants_watchdog(), &settings->calls_are_bound);
}

int mfut_init(const mfut_options *options)
{
    struct settings settings;
    int code = mfi_read_init_options(options, &settings);
    if (!code)
        code = bind_calls(&settings);
    if (code)
        return code;
    pthread_mutex_lock(&mutex);
    code = add_user(&settings);
    pthread_mutex_unlock(&mutex);
    return code;
}

static int remove_user(bool *last)
{
    if (users == 0)
        return fail(MFUT_ERR_STATE, "mfut_finalize: there is no mfut_init left to match it");
    *last = users == 1;
    if (*last && !may_run_callbacks())
        return fail_wrong_thread("mfut_finalize");
    users--;
    if (*last)
        begin_closing();
    return 0;
}

int mfut_finalize(void)
{
    int code = check_not_in_callback(__func__);
    if (code)
        return code;
    bool last = false;
    pthread_mutex_lock(&mutex);
    code = remove_user(&last);
    pthread_mutex_unlock(&mutex);
    if (!code && last)
        halt(true);
    return code;
}

unsigned mfut_driven_by(void)
{
    if (current_phase() == PHASE_STOPPED)
        return 0;
    bool wrapped = load_relaxed(&mfi_wrapped);
    return (HAS_POLL_HOOK || wrapped ? MFUT_DRIVEN_BY_OWN_REQUESTS : 0U) |
           (wrapped ? MFUT_DRIVEN_BY_POINT_TO_POINT : 0U) |
           (wrapped && any_comm_is_driven() ? MFUT_DRIVEN_BY_COLLECTIVES : 0U) |
           (mfi_progress_thread_runs() ? MFUT_DRIVEN_BY_THREAD : 0U);
}

int mfut_get_stats(mfut_stats *stats)
{
    mfut_stats ours = {.live_futures = mfi_live_futures(),
                       .live_requests = atomic_load(&mfi_live_requests)};
    return mfi_write_stats(__func__, stats, &ours, sizeof ours);
}
