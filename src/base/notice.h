/* What the library says on stderr. Many ranks share that stream, so each line names its own. */
#ifndef MFUT_BASE_NOTICE_H
#define MFUT_BASE_NOTICE_H

#include "base/error.h"

#include <stdio.h>
#include <string.h>

/* In MPI_COMM_WORLD. The first mfut_init stores it, for threads that may not ask MPI. */
INTERNAL _Atomic int mfi_world_rank;

#define NOTICE_PREFIX "mfut: rank %d: "

enum { NAME_SHOWN = 120 };

/* Prints one line. */
#define notice(format, ...)                                                                        \
    (void)fprintf(stderr, NOTICE_PREFIX format "\n", load_relaxed(&mfi_world_rank), __VA_ARGS__)

/* A name or a message may hold anything, but must not break the lines, or drive a terminal. This
 * copies it with a question mark for each control character. What does not fit is cut between
 * characters, and ends in three dots. `size` is at least 8. */
static inline void copy_printable(char *to, size_t size, const char *text)
{
    const unsigned char *from = (const unsigned char *)text;
    size_t length = strnlen(text, size);
    bool is_cut = length == size;
    if (is_cut) {
        length = size - sizeof "...";
        for (int back = 0; back < 3 && (from[length] & 0xc0) == 0x80; back++)
            length--;
    }
    for (size_t i = 0; i < length; i++) {
        bool is_c1 = from[i] == 0xc2 && from[i + 1] >= 0x80 && from[i + 1] < 0xa0;
        *to++ = (char)(is_c1 || from[i] < ' ' || from[i] == 0x7f ? '?' : from[i]);
        i += is_c1;
    }
    (void)stpcpy(to, is_cut ? "..." : "");
}

#endif
