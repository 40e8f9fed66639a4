/* The calls that read and write files. Which way they take never depends on whether futures are
 * pending, since all ranks must take the same. */
#include "intercept/wrap.h"

#include "base/mpi_kind.h"
#include "intercept/file_eager.h"
#include "intercept/file_queue.h"
#include "progress/thread.h"

static bool wrappers_are_active(void)
{
    return current_phase() != PHASE_STOPPED && !load_relaxed(&mfi_wrappers_idle) &&
           !mfi_wrappers_bypassed;
}

static bool must_be_eager(void)
{
    return wrappers_are_active() && mfi_runs_on_open_mpi() && mfi_progress_thread_runs();
}

static bool must_queue(const struct file_access *access)
{
    return wrappers_are_active() && !mfi_runs_on_open_mpi() && mfi_file_queue_accepts(access);
}

/* The two ways to say where in the file: by its pointer, or by an offset. */
#define POINTER_PARAMETERS MPI_File file
#define POINTER_ARGUMENTS file
#define POINTER_FIELDS .at_file_pointer = true
#define OFFSET_PARAMETERS MPI_File file, MPI_Offset offset
#define OFFSET_ARGUMENTS file, offset
#define OFFSET_FIELDS .offset = offset

#define PARAMETERS(place, data, count_type)                                                        \
    place##_PARAMETERS, data buffer, count_type count, MPI_Datatype type
#define ARGUMENTS(place) place##_ARGUMENTS, buffer, count, type

/* In these, `call` is the blocking independent form, such as write_at. */
#define INDEPENDENT(call, suffix, place, data, count_type)                                         \
    WRAPPER(File_i##call##suffix)(PARAMETERS(place, data, count_type), MPI_Request * request)      \
    {                                                                                              \
        if (!request || !must_be_eager())                                                          \
            return PMPI_File_i##call##suffix(ARGUMENTS(place), request);                           \
        MPI_Status *status = mfi_eager_prepare(file);                                              \
        if (!status)                                                                               \
            return MPI_ERR_NO_MEM;                                                                 \
        int error = PMPI_File_##call##suffix(ARGUMENTS(place), status);                            \
        return mfi_eager_make_request(status, error, request);                                     \
    }

#define COLLECTIVE(call, suffix, place, data, count_type, is_write)                                \
    WRAPPER(File_i##call##_all##suffix)                                                            \
    (PARAMETERS(place, data, count_type), MPI_Request * request)                                   \
    {                                                                                              \
        struct file_access access = {.file = file,                                                 \
                                     .writes = (is_write),                                         \
                                     place##_FIELDS,                                               \
                                     .buffer = buffer,                                             \
                                     .count = count,                                               \
                                     .type = type};                                                \
        if (request && must_be_eager())                                                            \
            return mfi_wrap_File_i##call##suffix(ARGUMENTS(place), request);                       \
        if (request && must_queue(&access))                                                        \
            return mfi_file_queue_add(&access, request);                                           \
        return PMPI_File_i##call##_all##suffix(ARGUMENTS(place), request);                         \
    }                                                                                              \
                                                                                                   \
    WRAPPER(File_##call##_all##suffix)(PARAMETERS(place, data, count_type), MPI_Status * status)   \
    {                                                                                              \
        mfi_file_queue_drain(file);                                                                \
        return PMPI_File_##call##_all##suffix(ARGUMENTS(place), status);                           \
    }                                                                                              \
                                                                                                   \
    WRAPPER(File_##call##_all_begin##suffix)(PARAMETERS(place, data, count_type))                  \
    {                                                                                              \
        mfi_file_queue_drain(file);                                                                \
        if (!must_be_eager())                                                                      \
            return PMPI_File_##call##_all_begin##suffix(ARGUMENTS(place));                         \
        MPI_Status *status = mfi_eager_prepare(file);                                              \
        if (!status)                                                                               \
            return MPI_ERR_NO_MEM;                                                                 \
        return mfi_eager_begin_split(status, PMPI_File_##call##suffix(ARGUMENTS(place), status));  \
    }

#define ACCESS_WRAPPERS(verb, data, is_write, suffix, count_type)                                  \
    INDEPENDENT(verb, suffix, POINTER, data, count_type)                                           \
    INDEPENDENT(verb##_shared, suffix, POINTER, data, count_type)                                  \
    INDEPENDENT(verb##_at, suffix, OFFSET, data, count_type)                                       \
    COLLECTIVE(verb, suffix, POINTER, data, count_type, is_write)                                  \
    COLLECTIVE(verb##_at, suffix, OFFSET, data, count_type, is_write)

ACCESS_WRAPPERS(read, void *, false, , int)
ACCESS_WRAPPERS(write, const void *, true, , int)
#ifdef HAVE_MPI_ISEND_C
ACCESS_WRAPPERS(read, void *, false, _c, MPI_Count)
ACCESS_WRAPPERS(write, const void *, true, _c, MPI_Count)
#endif

#define END_WRAPPER(call, data)                                                                    \
    WRAPPER(File_##call##_all_end)(MPI_File file, data buffer, MPI_Status * status)                \
    {                                                                                              \
        if (is_status(status) && mfi_eager_end_split(file, status))                                \
            return MPI_SUCCESS;                                                                    \
        return PMPI_File_##call##_all_end(file, buffer, status);                                   \
    }

END_WRAPPER(read, void *)
END_WRAPPER(read_at, void *)
END_WRAPPER(write, const void *)
END_WRAPPER(write_at, const void *)
