/* Measuring memory, and the bounds on its growth.
 *
 * The bounds leave room for the pools of mfut and MPI, which grow to their highest use. They do not
 * depend on the length of the run. The smallest block of the heap takes 32 bytes, so leaking one in
 * each round breaks the heap's bound in 16,384 rounds, and the resident one in 32,768. */
#include "soak.h"

#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

enum { RESIDENT_BOUND_KIB = 1024, HEAP_BOUND_KIB = 512 };

#ifdef __GLIBC__
#if __GLIBC_PREREQ(2, 33)
#define HAS_MALLINFO2
#endif
#endif

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define IS_SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define IS_SANITIZED
#endif
#endif

/* Otherwise each thread has an arena, whose free top is out of the reach of malloc_trim. */
void steady_allocator(void)
{
#ifdef HAS_MALLINFO2
    mallopt(M_ARENA_MAX, 1);
#endif
}

/* What is in use. Free pages go back to the system, and so are not resident afterwards. */
static long heap_kib(void)
{
#ifdef HAS_MALLINFO2
    malloc_trim(0);
    struct mallinfo2 heap = mallinfo2();
    return (long)((heap.uordblks + heap.hblkhd) / 1024);
#else
    return 0;
#endif
}

/* A sanitizer has its own allocator, which holds freed blocks back. */
bool memory_is_measurable(void)
{
#if defined(HAS_MALLINFO2) && !defined(IS_SANITIZED)
    return true;
#else
    return false;
#endif
}

/* Without shared pages: code and MPI's segments are bounded, but are touched bit by bit. */
static long resident_kib(void)
{
    char line[256], *rest;
    FILE *file = fopen("/proc/self/statm", "r");
    require(file && fgets(line, sizeof line, file));
    fclose(file);
    (void)strtol(line, &rest, 10);
    long resident = strtol(rest, &rest, 10);
    long shared = strtol(rest, NULL, 10);
    require(resident > shared);
    return (resident - shared) * (sysconf(_SC_PAGESIZE) / 1024);
}

struct memory measure_memory(void)
{
    trim_activities();
    long heap = heap_kib();
    return (struct memory){.resident = resident_kib(), .heap = heap};
}

static bool is_within(const char *what, long growth, long bound)
{
    if (growth > bound)
        complain("%s grew by %ld KiB, and may by %ld", what, growth, bound);
    return growth <= bound;
}

static void print_growth(const long figures[][4], size_t rounds)
{
    for (int rank = 0; rank < world_size; rank++) {
        const long *own = figures[rank];
        printf("soak: rank %d: resident %ld KiB %+ld, heap %ld KiB %+ld\n", rank, own[0], own[1],
               own[2], own[3]);
    }
    printf("soak: the bounds, +%d and +%d KiB, are %.1f and %.1f bytes for each of %zu rounds\n",
           RESIDENT_BOUND_KIB, HEAP_BOUND_KIB, 1024.0 * RESIDENT_BOUND_KIB / (double)rounds,
           1024.0 * HEAP_BOUND_KIB / (double)rounds, rounds);
}

bool memory_stayed_flat(struct memory before, struct memory after, size_t rounds)
{
    long own[4] = {before.resident, after.resident - before.resident, before.heap,
                   after.heap - before.heap};
    long(*figures)[4] = calloc((size_t)world_size, sizeof own);
    require(figures);
    MPI_Gather(own, 4, MPI_LONG, figures, 4, MPI_LONG, 0, MPI_COMM_WORLD);
    if (world_rank == 0)
        print_growth(figures, rounds);
    free(figures);

    bool resident_is_flat = is_within("resident memory", own[1], RESIDENT_BOUND_KIB);
    return is_within("the heap", own[3], HEAP_BOUND_KIB) && resident_is_flat;
}
