/* How the project's other libraries reach the core. This header is not installed, and what it
 * declares may change in any release. Through it the core carries values, and polls work, whose
 * nature it never learns. */
#ifndef MFUT_EXTENSION_H
#define MFUT_EXTENSION_H

#include <mfut/bridge.h>

/* A kind of value. Its address is its identity. */
typedef struct {
    const char *name; /* with its article, as in "the future holds an object" */
    bool has_bytes;   /* mfut_value may read it */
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

/* Work that is not a future of its own, such as a server. Either function may be NULL. */
typedef struct mfut_ext_source {
    /* Part of every pass of progress, so it may be re-entered, and run on several threads. Tells
     * whether it got anything done. */
    bool (*poll)(void);
    /* Called when the last mfut_finalize begins, before futures are cancelled. */
    void (*finalize)(void);
    struct mfut_ext_source *next; /* the core's */
} mfut_ext_source;

/* Adds a source, which must be static, for the life of the process. Adding it again does nothing.
 */
MFUT_API void mfut_ext_add_source(mfut_ext_source *source);

/* Says that a source has begun (1) or ceased (-1) to need polling even when no future is pending.
 */
MFUT_API void mfut_ext_count_server(int change);

/* The rest is for the wrappers of MPI's calls. */

typedef enum {
    MFUT_EXT_NO_NEED,    /* nothing is pending, or this is mfut's own call */
    MFUT_EXT_IF_BLOCKED, /* the call comes from a callback */
    MFUT_EXT_ALWAYS
} mfut_ext_need;

MFUT_API mfut_ext_need mfut_ext_need_to_drive(void);

/* One pass of progress for a thread that is about to test `requests`, which may be NULL. */
MFUT_API void mfut_ext_drive(int count, const MPI_Request requests[], bool blocking);

MFUT_API void mfut_ext_empty_status(MPI_Status *status);

/* Whether MPI_Test would take the failure of a receive on comm to another error handler than
 * MPI_Recv does. */
MFUT_API bool mfut_ext_test_misroutes_errors(MPI_Comm comm);

/* Says on stderr if the MPI in this process is not the kind that mfut was built for. */
MFUT_API void mfut_ext_warn_of_other_mpi(const char *who);

#endif
