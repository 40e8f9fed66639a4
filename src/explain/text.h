/* Text from outside, made harmless as it comes in. */
#ifndef MFUT_EXPLAIN_TEXT_H
#define MFUT_EXPLAIN_TEXT_H

#include <stdio.h>

/* Gives a lasting copy with '?' for each character that a terminal would act on, and for each byte
 * that is not UTF-8. Equal texts give the same pointer. */
__attribute__((returns_nonnull)) const char *printable(const char *text);

/* For a text that came from `printable`: a pointer that is kept with it, at first NULL. */
void **attachment_of(const char *text);

/* Prints "mfut-explain: PATH: ..." to stderr, for a file that is left out. Past `most` of them it
 * only counts, and the last function tells how many that were. */
__attribute__((format(printf, 2, 3))) void leave_out(const char *path, const char *format, ...);
void limit_messages(int most);
void count_unnamed_files(void);

#endif
