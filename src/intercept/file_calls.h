/* The file calls that have wrappers, as a list for calls.h. */
#ifndef MFUT_INTERCEPT_FILE_CALLS_H
#define MFUT_INTERCEPT_FILE_CALLS_H

/* clang-format off */

/* `verb` is read or write, and `data` is the type of its buffer. */
#define FILE_ACCESS_CALLS(X, verb, data, suffix, count_type) \
    X(File_i##verb##suffix, (MPI_File file, data buffer, count_type count, MPI_Datatype type, \
       MPI_Request *request), \
      (file, buffer, count, type, request)) \
    X(File_i##verb##_shared##suffix, (MPI_File file, data buffer, count_type count, \
       MPI_Datatype type, MPI_Request *request), \
      (file, buffer, count, type, request)) \
    X(File_i##verb##_all##suffix, (MPI_File file, data buffer, count_type count, \
       MPI_Datatype type, MPI_Request *request), \
      (file, buffer, count, type, request)) \
    X(File_i##verb##_at##suffix, (MPI_File file, MPI_Offset offset, data buffer, \
       count_type count, MPI_Datatype type, MPI_Request *request), \
      (file, offset, buffer, count, type, request)) \
    X(File_i##verb##_at_all##suffix, (MPI_File file, MPI_Offset offset, data buffer, \
       count_type count, MPI_Datatype type, MPI_Request *request), \
      (file, offset, buffer, count, type, request)) \
    X(File_##verb##_all##suffix, (MPI_File file, data buffer, count_type count, \
       MPI_Datatype type, MPI_Status *status), \
      (file, buffer, count, type, status)) \
    X(File_##verb##_at_all##suffix, (MPI_File file, MPI_Offset offset, data buffer, \
       count_type count, MPI_Datatype type, MPI_Status *status), \
      (file, offset, buffer, count, type, status)) \
    X(File_##verb##_all_begin##suffix, (MPI_File file, data buffer, count_type count, \
       MPI_Datatype type), \
      (file, buffer, count, type)) \
    X(File_##verb##_at_all_begin##suffix, (MPI_File file, MPI_Offset offset, data buffer, \
       count_type count, MPI_Datatype type), \
      (file, offset, buffer, count, type))

#define FILE_END_CALLS(X, verb, data) \
    X(File_##verb##_all_end, (MPI_File file, data buffer, MPI_Status *status), \
      (file, buffer, status)) \
    X(File_##verb##_at_all_end, (MPI_File file, data buffer, MPI_Status *status), \
      (file, buffer, status))

#ifdef HAVE_MPI_ISEND_C
#define LARGE_COUNT_FILE_CALLS(X) \
    FILE_ACCESS_CALLS(X, read, void *, _c, MPI_Count) \
    FILE_ACCESS_CALLS(X, write, const void *, _c, MPI_Count)
#else
#define LARGE_COUNT_FILE_CALLS(X)
#endif

#define FILE_CALLS(X) \
    FILE_ACCESS_CALLS(X, read, void *, , int) \
    FILE_ACCESS_CALLS(X, write, const void *, , int) \
    LARGE_COUNT_FILE_CALLS(X) \
    FILE_END_CALLS(X, read, void *) \
    FILE_END_CALLS(X, write, const void *)
/* clang-format on */

#endif
