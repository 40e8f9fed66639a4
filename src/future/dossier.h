/* What only diagnostics need to know of a future. It lies in a table outside the future, which has
 * just an index, so futures without a name cost nothing while no trace is taken. */
#ifndef MFUT_FUTURE_DOSSIER_H
#define MFUT_FUTURE_DOSSIER_H

#include "future/future.h"

struct dossier {
    char *name;      /* or NULL */
    int64_t created; /* 0 unless the future still has to be put into the trace */
    struct moment ended;
    int code;
    uint32_t next_free;
    mfut_ext_description description; /* its kind is NULL unless the future has been traced */
};

/* One mutex guards all dossiers. It is never taken under a spin lock. */
void mfi_dossiers_lock(void);
void mfi_dossiers_unlock(void);

/* These are called under it. A dossier may move when another is opened. */
struct dossier *mfi_dossier_of(const mfut_future *f); /* or NULL */
struct dossier *mfi_dossier_open(mfut_future *f);     /* NULL if there is no memory */
void mfi_dossiers_visit(void (*visit)(struct dossier *dossier));

/* For a future that has a dossier, and is being freed. */
void mfi_dossier_close(mfut_future *f);

/* Gives the failure of a held, ended future its name, as freeing the future would. */
void mfi_name_failure(mfut_future *f);

/* Copies as much of a held future's name as fits. False if it has none. */
bool mfi_copy_name(const mfut_future *f, char *name, size_t size);

#endif
