/* What only diagnostics need to know of a future. It lies in a table outside the future, which has
 * just an index, so futures without a name cost nothing while no trace is taken. */
#ifndef MFUT_DIAGNOSTICS_DEBUG_INFO_H
#define MFUT_DIAGNOSTICS_DEBUG_INFO_H

#include "diagnostics/timeline.h"
#include "future/future.h"

struct debug_info {
    char *name;      /* or NULL */
    int64_t created; /* 0 unless the future still has to be put into the trace */
    struct moment ended;
    int code;
    uint32_t next_free;
    struct description description; /* its kind is NULL unless the future has been traced */
};

/* One mutex guards all entries. It is never taken under a spin lock. */
void mfi_debug_info_lock(void);
void mfi_debug_info_unlock(void);

/* These are called under it. A An entry may move when another is opened. */
struct debug_info *mfi_debug_info_of(const mfut_future *f); /* or NULL */
struct debug_info *mfi_debug_info_open(mfut_future *f);     /* NULL if there is no memory */
void mfi_debug_info_visit(void (*visit)(struct debug_info *info));

/* For a future that has debug info, and is being freed. */
void mfi_debug_info_close(mfut_future *f, void (*last_look)(struct debug_info *info));

/* Gives the failure of a referenced, ended future its name, as freeing the future would. */
void mfi_name_failure(mfut_future *f);

/* Copies as much of a referenced future's name as fits. False if it has none. */
bool mfi_copy_name(const mfut_future *f, char *name, size_t size);

/* Names a future unless it has a name, or there is no memory. */
void mfi_suggest_name(mfut_future *f, const char *format, ...) MFUT_PRINTF(2, 3);

#endif
