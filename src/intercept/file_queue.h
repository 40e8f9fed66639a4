/* Nonblocking collective file operations, one at a time for each file.
 *
 * In MPICH and what derives from it, such an operation starts inner collectives both when it is
 * called and while it is tested, and all those of a file share one buffer. Tests come at different
 * moments on different ranks, so two operations at once would corrupt the file or hang. */
#ifndef MFUT_INTERCEPT_FILE_QUEUE_H
#define MFUT_INTERCEPT_FILE_QUEUE_H

#include <mpi.h>
#include <stdbool.h>

/* The arguments of a read or a write. */
struct file_access {
    MPI_File file;
    bool writes;
    bool at_file_pointer; /* the individual one; `offset` is then 0 */
    MPI_Offset offset;
    const void *buffer;
    MPI_Count count;
    MPI_Datatype type;
};

/* False for arguments that MPI refuses, and for any while the library can take no work. */
bool mfi_file_queue_accepts(const struct file_access *access);

/* Gives the request of a future, and MPI's code. The operation starts when the earlier ones of its
 * file have ended, but the file pointer moves at once. */
int mfi_file_queue_add(const struct file_access *access, MPI_Request *request);

/* Drives futures until the file has no operation left. */
void mfi_file_queue_drain(MPI_File file);

#endif
