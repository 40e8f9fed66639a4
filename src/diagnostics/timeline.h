/* The trace file, in Chrome's format. Events pass through a buffer of fixed size, and the file is
 * whole JSON after each write, so that a job which is killed leaves one that opens. */
#ifndef MFUT_DIAGNOSTICS_TIMELINE_H
#define MFUT_DIAGNOSTICS_TIMELINE_H

#include "future/observer.h"

/* Gives 0 or an errno. It goes on with the file that this process last closed, if that is the one
 * and is unchanged. */
int mfi_timeline_open(const char *path, size_t most_bytes);
void mfi_timeline_flush(void);
void mfi_timeline_close(void);

struct moment {
    int64_t time; /* 0 for none */
    int thread;
};

/* On this thread. */
struct moment mfi_timeline_moment(int64_t time);

/* Texts may hold any bytes. The last two are left out if NULL and 0. */
struct label {
    const char *category, *name;
    const char *detail;
    int code;
};

/* What a thread did. The slices of one thread nest. */
void mfi_timeline_slice(const struct label *label, struct moment start, int64_t end);

/* What went on beside the threads. */
void mfi_timeline_span(const struct label *label, int64_t start, int64_t end);

/* Each end lies in a slice. It does nothing if `from` is no moment. */
void mfi_timeline_arrow(struct moment from, struct moment to);

#endif
