/* How the project's other libraries reach the core. This header is not installed, and what it
 * declares may change in any release. Through it the core carries values, and polls work, whose
 * nature it never learns. */
#ifndef MFUT_EXTENSION_H
#define MFUT_EXTENSION_H

#include <mfut.h>
#include <pthread.h>

/* For values whose future ends while work behind them is still running. Each function gets the
 * value's `owned`. There is one such table in a process. */
typedef struct {
    /* Borrowed: a future that ends as that work does. */
    mfut_future *(*finished)(void *owned);
    /* Called on a thread that has waited for the value. */
    void (*order)(void *owned);
    /* Called before a callback, for each value that it sees, with *state NULL at first; and after.
     */
    void (*enter)(void *owned, void **state);
    void (*leave)(void *state);
    /* Makes a future of the value as bytes. */
    int (*fetch_bytes)(void *owned, mfut_future **bytes);
} mfut_ext_fence;

/* A kind of value. Its address is its identity. */
typedef struct {
    const char *name;            /* with its article, as in "the future holds an object" */
    bool has_bytes;              /* mfut_value may read it */
    const mfut_ext_fence *fence; /* or NULL */
} mfut_ext_kind;

typedef struct {
    const mfut_ext_kind *kind; /* NULL for plain bytes */
    const void *data;          /* valid until `destroy` */
    size_t size;
    void *owned;
    mfut_destroy_fn *destroy;
} mfut_ext_value;

/* As mfut_set_result_owned. `call` is the name that an error message gives. */
MFUT_API int mfut_ext_set_value(const char *call, mfut_future *f, const mfut_ext_value *value);

/* The `owned` of f's value, if f has ended with one of this kind, or else NULL. */
MFUT_API void *mfut_ext_owned(const mfut_future *f, const mfut_ext_kind *kind);

/* For an ended future: if its value has to be fetched to become bytes, starts that. Otherwise
 * *bytes is NULL. */
MFUT_API int mfut_ext_fetch_bytes(const mfut_future *f, mfut_future **bytes);

/* The code of an ended future, as mfut_wait gives it, but with no waiting. */
MFUT_API int mfut_ext_code(const mfut_future *f);

/* References that do not keep a promise from being abandoned. */
MFUT_API void mfut_ext_hold(mfut_future *f);
MFUT_API void mfut_ext_unhold(mfut_future *f);

/* Between these two, whatever callback or destructor a call would run is put off until the second.
 * So the caller can hold a lock of its own across any mfut call that does not wait. */
typedef struct {
    void *core[8];
} mfut_ext_pause;

MFUT_API void mfut_ext_pause_callbacks(mfut_ext_pause *pause);
MFUT_API void mfut_ext_resume_callbacks(mfut_ext_pause *pause);

/* Whether the pause began inside a callback or a task. */
MFUT_API bool mfut_ext_paused_in_callback(const mfut_ext_pause *pause);

/* A callback in the caller's own memory, so that attaching it cannot fail. */
typedef struct mfut_ext_hook {
    void *core[3];
    void (*run)(struct mfut_ext_hook *hook);
} mfut_ext_hook;

/* Runs the hook as a callback of f. */
MFUT_API void mfut_ext_watch(mfut_future *f, mfut_ext_hook *hook);

/* In a hook, or while callbacks are paused: runs the hook after those of futures, and after earlier
 * such hooks.
 */
MFUT_API void mfut_ext_schedule(mfut_ext_hook *hook);

/* As mfut_create, but also while the library is finalizing. NULL if there is no memory. */
MFUT_API mfut_future *mfut_ext_promise(void);

/* Runs fn as the function of a new future: on the pool or, if that is NULL, here and now.
 * `generation` is that of the code which asked for it, by which finalizing recognizes a loop. */
MFUT_API int mfut_ext_call(const char *call, mfut_pool *pool, unsigned generation, mfut_task_fn *fn,
                           void *arg, mfut_future **f);

/* While finalizing: the generation of the code that this thread is running. */
MFUT_API unsigned mfut_ext_generation(void);

/* A future in words, as in "receive" and " from rank 1, tag 7". The pointers are to literals. */
typedef struct {
    const char *kind;
    const char *category; /* in a trace */
    const char *hint;     /* lines on why it may be stuck, for the watchdog; or NULL */
    char detail[96];
} mfut_ext_description;

/* All but the type is the extension's, and is fixed before the future starts. It lives as long. */
typedef struct {
    const struct mfut_ext_work_type *type;
    void *owner;
    size_t index;
    int rank;
    char subject[44];
} mfut_ext_work;

/* Either function may be NULL. They run on any thread, and the future may have ended by then.
 * `describe` may take no lock. */
typedef struct mfut_ext_work_type {
    const char *kind;
    void (*describe)(const mfut_ext_work *work, mfut_ext_description *description);
    void (*cancel)(mfut_future *f, const mfut_ext_work *work);
    bool is_accepted; /* finalizing does not cancel it, and reports it if it ends as cancelled */
} mfut_ext_work_type;

/* A future that only the extension can end. It prepares one; then it either discards it or starts
 * it; puts one outcome into it; and ends it, while callbacks are paused. Until then it needs no
 * reference. `work` may be NULL. */
MFUT_API mfut_future *mfut_ext_prepare(const mfut_ext_work_type *type, mfut_ext_work **work);
MFUT_API void mfut_ext_discard(mfut_future *f);
MFUT_API void mfut_ext_start(mfut_future *f, mfut_future **handle);
MFUT_API void mfut_ext_put_error(mfut_future *f, int code, const char *format, ...)
    MFUT_PRINTF(3, 4);
MFUT_API void mfut_ext_end(mfut_future *f);

/* Keeps the error that has been put from being reported as unseen. */
MFUT_API void mfut_ext_excuse_error(mfut_future *f);

/* With no memory, these put a failure instead. The second then gives false, and consumes nothing.
 */
MFUT_API void mfut_ext_put_bytes(mfut_future *f, const void *data, size_t size);
MFUT_API bool mfut_ext_put_value(mfut_future *f, const mfut_ext_value *value);

/* Slots of a throttle for work that has no launch. Without `force`, one is taken only if nothing is
 * queued and one is free. All must be given back before the throttle is destroyed. */
MFUT_API bool mfut_ext_throttle_take(mfut_throttle *t, bool force);
MFUT_API void mfut_ext_throttle_give_back(mfut_throttle *t);
MFUT_API void mfut_ext_throttle_limit_bytes(mfut_throttle *t, size_t bytes);

/* As mfut_throttle_destroy, but a failure that no drain has given stays unseen. */
MFUT_API void mfut_ext_throttle_drop(mfut_throttle *t);

/* From inside a launch, at most once: its slot is also held until `work` has ended. */
MFUT_API void mfut_ext_throttle_hold_until(mfut_future *result, mfut_future *work);

/* Keeps a pool fit for mfut_submit, even after mfut_pool_destroy. It then starts threads on demand.
 */
MFUT_API void mfut_ext_pool_retain(mfut_pool *pool);
MFUT_API void mfut_ext_pool_release(mfut_pool *pool);

/* Names a future unless it has a name, or there is no memory. */
MFUT_API void mfut_ext_suggest_name(mfut_future *f, const char *format, ...) MFUT_PRINTF(2, 3);

/* The first gives 0 unless a trace is being taken. The second puts in it what has gone on from such
 * a time until now. The category is a literal; `detail` may be NULL. */
MFUT_API int64_t mfut_ext_trace_time(void);
MFUT_API void mfut_ext_trace_span(const char *category, const char *name, const char *detail,
                                  int code, int64_t start);

/* Starts a thread as the core does its own. Gives 0 or an errno. */
MFUT_API int mfut_ext_start_thread(pthread_t *thread, void *(*run)(void *), void *arg);

/* Ends the naps of threads that drive progress. */
MFUT_API void mfut_ext_wake(void);

/* The core's checks, and its record of the last error. Each gives 0 or a code. */
enum {
    MFUT_EXT_RUNNING = 1,
    MFUT_EXT_MAY_START_MPI = 2,
    MFUT_EXT_MAY_WAIT = 4,
    MFUT_EXT_NOT_IN_CALLBACK = 8
};
MFUT_API int mfut_ext_require(const char *call, unsigned conditions);
MFUT_API int mfut_ext_read_options(const char *call, const void *theirs, void *ours, size_t size);
MFUT_API int mfut_ext_write_stats(const char *call, void *theirs, const void *ours, size_t size);
MFUT_API int mfut_ext_check_seconds(const char *call, double seconds);
/* It leaves *count alone if the environment variable is unset or empty. */
MFUT_API int mfut_ext_read_count(const char *call, const char *variable, size_t *count);
MFUT_API int mfut_ext_fail_mpi(const char *call, const char *what, int error);
MFUT_API void mfut_ext_record_error(int code, const char *format, ...) MFUT_PRINTF(2, 3);
#define mfut_ext_fail(code, ...) (mfut_ext_record_error(code, __VA_ARGS__), (code))

/* Whether this thread may call MPI without the application's knowing. */
MFUT_API bool mfut_ext_may_call_mpi(void);

/* Work that is not a future of its own, such as a server. */
typedef struct mfut_ext_source {
    /* Part of every pass of progress, so it may be re-entered, and run on several threads. Tells
     * whether it got anything done. */
    bool (*poll)(struct mfut_ext_source *source);
    /* Called over and over by the last mfut_finalize, which goes on while it gives true. May be
     * NULL. */
    bool (*drain)(struct mfut_ext_source *source);
    /* Called by the last mfut_finalize, once every future has ended. */
    void (*finalize)(struct mfut_ext_source *source);
    struct mfut_ext_source *next; /* the core's */
} mfut_ext_source;

/* Adds a source, whose memory must last for the life of the process. Adding it again does nothing.
 */
MFUT_API void mfut_ext_add_source(mfut_ext_source *source);

/* For a source's drain function: its work has got further, so late work is given more time. */
MFUT_API void mfut_ext_renew_patience(void);

/* Reports lost work that has no future, as an unseen failure. */
MFUT_API void mfut_ext_report_loss(int code, const char *message);

/* Says that a source has begun (1) or ceased (-1) to need polling even when no future is pending,
 * and whether its poll lets MPI progress. */
MFUT_API void mfut_ext_count_server(int change, bool tests_mpi);

/* For the constructor of a library that calls MPI, in case it is loaded after mfut_init: keeps its
 * PMPI_ calls from going to the wrappers. */
MFUT_API void mfut_ext_note_library_loaded(void);

/* Says on stderr if the MPI in this process is not the kind that mfut was built for. */
MFUT_API void mfut_ext_warn_of_other_mpi(const char *who);

#endif
