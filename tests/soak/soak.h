/* What the files of the soak share. The soak is a loop of rounds. In each, every activity starts
 * some work and says how its futures must end; then one MPI call waits for all of it. */
#ifndef TESTS_SOAK_SOAK_H
#define TESTS_SOAK_SOAK_H

#include <mfut.h>

#define COUNT_OF(array) (sizeof(array) / sizeof(array)[0])

/* Any function but `start` may be NULL. */
struct activity {
    void (*open)(void);   /* collective */
    void (*start)(void);  /* its part of a round */
    void (*count)(void);  /* calls count_alive for each kind of thing that it can leak */
    void (*forget)(void); /* leaks one of each of those, to show that they are noticed */
    void (*trim)(void);   /* empties caches, before memory is measured */
    void (*close)(void);  /* collective */
};

extern const struct activity messages, graphs, timers, tasks, diagnostics;
extern const struct activity remote_calls, device_work;

enum { TAG_RING, TAG_SIZED, TAG_PROBED, TAG_TENSOR, TAG_FLOOD, TAG_FLOOD_END, TAG_NEVER_SENT };

extern int world_rank, world_size;

/* activities.c: each of these applies to all activities that were built. */

void open_activities(void);
void start_activities(void);
void count_activities(void);
void forget_in_activities(void);
void trim_activities(void);
void close_activities(void);

/* choices.c: only the main thread draws, outside callbacks, and every rank draws the same. */

void seed_choices(uint64_t seed);
uint64_t draw(void);
size_t draw_below(size_t limit);

/* From 1 to `most`, with small sizes the likeliest; or always `most`, while that is forced. */
size_t draw_size(size_t most);
void force_largest_sizes(bool forced);

/* In seconds, and short enough not to hold a round up. */
double draw_delay(void);

/* Every rank's `to` has that rank as its `from`. */
struct neighbours {
    int to, from;
};
struct neighbours draw_neighbours(void);

/* words.c: data is a run of 64-bit words that follow from the first, so any rank can check it. */

uint64_t *new_words(uint64_t first, size_t count); /* to be freed */
bool are_words(const void *data, size_t size, uint64_t first, size_t count);
uint64_t word_of(const mfut_future *f);
int set_word(mfut_future *f, uint64_t word);

/* A then function, whose result is its parent's one word plus 1. */
int add_one(mfut_future *parent, mfut_future *result, void *unused);

/* round.c: the `expect` functions take over f, and give the request that the round waits for. */

MPI_Request *expect_words(const char *what, mfut_future *f, uint64_t first, size_t count);
MPI_Request *expect_word(const char *what, mfut_future *f, uint64_t word);
MPI_Request *expect_empty(const char *what, mfut_future *f);
MPI_Request *expect_failure(const char *what, mfut_future *f, int code, const char *in_message);

/* Collective. Returns whether all ranks want another round. */
bool run_round(bool wants_another);
size_t rounds_done(void);
size_t answers_checked(void);

/* A barrier that drives futures, so that other ranks' calls are served. */
void meet(void);

/* census.c */

void count_alive(const char *what, size_t count);

/* Collective. Gives what is in flight some seconds to end, and names what is left on stderr. */
bool nothing_stays_alive(double patience);
bool nothing_outlives_the_library(void);

/* memory.c */

struct memory {
    long resident, heap; /* in KiB */
};

void steady_allocator(void); /* before any thread starts */
bool memory_is_measurable(void);
struct memory measure_memory(void);

/* Collective. Prints the growth of every rank, and names a broken bound on stderr. */
bool memory_stayed_flat(struct memory before, struct memory after, size_t rounds);

/* stock.c */

void stock_pools(void); /* collective */

/* verdict.c: any thread may call these. */

void complain(const char *format, ...) MFUT_PRINTF(1, 2);
_Noreturn void give_up(const char *format, ...) MFUT_PRINTF(1, 2);
void must_succeed(int code, const char *call, const char *file, int line);

#define must(call) must_succeed(call, #call, __FILE__, __LINE__)
#define require(condition)                                                                         \
    ((condition) ? (void)0 : give_up("%s:%d: %s is false", __FILE__, __LINE__, #condition))

#endif
