/* Compiler hints and small macros. Every source file includes this first, through its header.
 *
 * Functions and variables shared between files start with mfi_. libmfut exports them to the
 * project's other libraries, under a version that only this release has. */
#ifndef MFUT_BASE_COMPILER_H
#define MFUT_BASE_COMPILER_H

#include "config.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define COLD __attribute__((cold))
#define NOINLINE __attribute__((noinline))
#define HOT_INLINE static inline __attribute__((always_inline))

/* What the comments promise about locks and states. Only --enable-debug checks it. */
#ifdef MFUT_DEBUG
#include <assert.h>
#define invariant(condition) assert(condition)
#else
#define invariant(condition) ((void)0)
#endif

/* For variables that only libmfut uses, which then need no indirection. */
#define INTERNAL extern __attribute__((visibility("hidden")))

/* One instruction to reach, at the price of a little static TLS: keep these variables small. */
#define THREAD_LOCAL __attribute__((tls_model("initial-exec"))) _Thread_local

/* Around code in which GCC's analyzer loses track of memory that has been handed on. */
#if !defined(__clang__) && __GNUC__ >= 10
#define BEGIN_HANDING_ON_MEMORY                                                                    \
    _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wanalyzer-malloc-leak\"")
#define END_HANDING_ON_MEMORY _Pragma("GCC diagnostic pop")
#else
#define BEGIN_HANDING_ON_MEMORY
#define END_HANDING_ON_MEMORY
#endif

#define CACHE_LINE 64

#define container_of(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* For fields that a lock guards but others peek at, and for hints that order nothing. */
#define load_relaxed(object) atomic_load_explicit(object, memory_order_relaxed)
#define store_relaxed(object, value) atomic_store_explicit(object, value, memory_order_relaxed)
#define load_acquire(object) atomic_load_explicit(object, memory_order_acquire)
#define store_release(object, value) atomic_store_explicit(object, value, memory_order_release)

/* For x86, GCC would make a prefetch for reading of this, unless it is told the processor. */
HOT_INLINE void prefetch_for_writing(const void *address)
{
#ifdef __x86_64__
    __asm__ volatile("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

static inline void cpu_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#endif
