/* What every suite shares. A suite is one program: it defines `plan` and add_tests, and the harness
 * supplies main, which starts MPI, and runs each test between mfut_init and mfut_finalize.
 *
 * Check does not fork here, and a failed assertion jumps: never assert in a callback or on another
 * thread. Record what happened, and assert afterwards. */
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include <check.h>
#include <mfut.h>
#include <stdint.h>

#undef fail /* Check's is deprecated, and the library's own headers have one */

/* The launches that a suite needs: every rank count at every thread level. */
struct plan {
    const char *name;
    const char *ranks;  /* such as "2 4" */
    const char *levels; /* of "single funneled serialized multiple" */
    bool own_init;      /* the tests call mfut_init and mfut_finalize themselves */
};

#define USUAL_LEVELS "single funneled multiple"
#define THREADED_LEVELS "funneled multiple"

extern const struct plan plan;
void add_tests(TCase *tests);

extern int world_rank, world_size, thread_level;

/* MPI's own functions, found before mfut could bind them. They drive no future. */
extern struct unbound {
    int (*test)(MPI_Request *, int *, MPI_Status *);
    int (*get_status)(MPI_Request, int *, MPI_Status *);
    int (*send)(const void *, int, MPI_Datatype, int, int, MPI_Comm);
} unbound;

/* A seed from TEST_SEED or the clock: printed, and the same on every rank. Collective. */
uint64_t test_seed(void);
uint64_t next_random(uint64_t *state);

double seconds_now(void);

size_t live_futures(void);
size_t live_requests(void);

/* No progress thread runs, so nothing advances between the calls of a test. */
bool driven_inline(void);

/* Goes before an assertion on what a pass has done, since a progress thread may be in the middle of
 * that work. Without the thread it does nothing. */
#define let_thread_catch_up(condition)                                                             \
    while (!driven_inline() && !(condition))                                                       \
    mfut_progress()

#define assert_code(call, code)                                                                    \
    do {                                                                                           \
        int got_code = (call);                                                                     \
        ck_assert_msg(got_code == (code), "%s gave %d, not %s (last error: %s)", #call, got_code,  \
                      #code, mfut_last_error());                                                   \
    } while (0)

#define assert_ok(call) assert_code(call, 0)

void assert_contains_at(const char *text, const char *part, const char *file, int line);
#define assert_contains(text, part) assert_contains_at(text, part, __FILE__, __LINE__)

/* The call gives the code, and mfut_last_error() mentions the cause. */
#define assert_fails(call, code, cause)                                                            \
    do {                                                                                           \
        assert_code(call, code);                                                                   \
        assert_contains(mfut_last_error(), cause);                                                 \
    } while (0)

#endif
