/* The MPI calls that have wrappers. Each list calls X(name, parameters, arguments) for every call,
 * with the name that follows MPI_. The wrapper of MPI_x is mfi_wrap_x. */
#ifndef MFUT_INTERCEPT_CALLS_H
#define MFUT_INTERCEPT_CALLS_H

#include "config.h"
#include "intercept/collective_calls.h"

#include "intercept/file_calls.h"

#include <mfut.h>

/* clang-format off */
#define SINGLE_TESTS(X) \
    X(Test, (MPI_Request *request, int *flag, MPI_Status *status), (request, flag, status))

#define ARRAY_TESTS(X) \
    X(Testall, (int count, MPI_Request requests[], int *flag, MPI_Status statuses[]), \
      (count, requests, flag, statuses)) \
    X(Testany, (int count, MPI_Request requests[], int *index, int *flag, MPI_Status *status), \
      (count, requests, index, flag, status)) \
    X(Testsome, (int count, MPI_Request requests[], int *ended, int indices[], MPI_Status \
       statuses[]), \
      (count, requests, ended, indices, statuses))

#define SINGLE_WAITS(X) X(Wait, (MPI_Request *request, MPI_Status *status), (request, status))

#define ARRAY_WAITS(X) \
    X(Waitall, (int count, MPI_Request requests[], MPI_Status statuses[]), \
      (count, requests, statuses)) \
    X(Waitany, (int count, MPI_Request requests[], int *index, MPI_Status *status), \
      (count, requests, index, status)) \
    X(Waitsome, (int count, MPI_Request requests[], int *ended, int indices[], MPI_Status \
       statuses[]), \
      (count, requests, ended, indices, statuses))

#define WINDOW_WAIT(X) X(Win_wait, (MPI_Win window), (window))

#define OTHER_COMPLETION_CALLS(X) \
    X(Request_get_status, (MPI_Request request, int *flag, MPI_Status *status), \
      (request, flag, status)) \
    X(Request_free, (MPI_Request *request), (request)) \
    X(Win_test, (MPI_Win window, int *flag), (window, flag))

/* MPICH 4.2 and MVAPICH 4.1 leave out the const that the standard has. */
#ifdef HAVE_CONST_STATUS_QUERIES
#define QUERIED_CONST const
#else
#define QUERIED_CONST
#endif

#ifdef HAVE_MPI_REQUEST_GET_STATUS_ALL
#define STATUS_QUERY_CALLS(X) \
    X(Request_get_status_all, (int count, QUERIED_CONST MPI_Request requests[], int *flag, \
       MPI_Status statuses[]), \
      (count, requests, flag, statuses)) \
    X(Request_get_status_any, (int count, QUERIED_CONST MPI_Request requests[], int *index, int \
       *flag, MPI_Status *status), \
      (count, requests, index, flag, status)) \
    X(Request_get_status_some, (int count, QUERIED_CONST MPI_Request requests[], int *ended, int \
       indices[], MPI_Status statuses[]), \
      (count, requests, ended, indices, statuses))
#else
#define STATUS_QUERY_CALLS(X)
#endif

#ifdef HAVE_MPI_PARRIVED
#define PARTITIONED_CALLS(X) \
    X(Parrived, (MPI_Request request, int partition, int *flag), (request, partition, flag))
#else
#define PARTITIONED_CALLS(X)
#endif

#define BLOCKING_PROBES(X) \
    X(Probe, (int source, int tag, MPI_Comm comm, MPI_Status *status), \
      (source, tag, comm, status)) \
    X(Mprobe, (int source, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status), \
      (source, tag, comm, message, status))

#define TESTING_PROBES(X) \
    X(Iprobe, (int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status), \
      (source, tag, comm, flag, status)) \
    X(Improbe, (int source, int tag, MPI_Comm comm, int *flag, MPI_Message *message, MPI_Status \
       *status), \
      (source, tag, comm, flag, message, status))

#define SIZED_SENDS(X, suffix, count_type) \
    X(Send##suffix, (const void *buffer, count_type count, MPI_Datatype type, int dest, int tag, \
       MPI_Comm comm), \
      (buffer, count, type, dest, tag, comm)) \
    X(Ssend##suffix, (const void *buffer, count_type count, MPI_Datatype type, int dest, int \
       tag, MPI_Comm comm), \
      (buffer, count, type, dest, tag, comm)) \
    X(Rsend##suffix, (const void *buffer, count_type count, MPI_Datatype type, int dest, int \
       tag, MPI_Comm comm), \
      (buffer, count, type, dest, tag, comm)) \
    X(Bsend##suffix, (const void *buffer, count_type count, MPI_Datatype type, int dest, int \
       tag, MPI_Comm comm), \
      (buffer, count, type, dest, tag, comm))

#define SIZED_RECEIVES(X, suffix, count_type) \
    X(Recv##suffix, (void *buffer, count_type count, MPI_Datatype type, int source, int tag, \
       MPI_Comm comm, MPI_Status *status), \
      (buffer, count, type, source, tag, comm, status))

#define SIZED_MATCHED_RECEIVES(X, suffix, count_type) \
    X(Mrecv##suffix, (void *buffer, count_type count, MPI_Datatype type, MPI_Message *message, \
       MPI_Status *status), \
      (buffer, count, type, message, status))

#define SIZED_EXCHANGES(X, suffix, count_type) \
    X(Sendrecv##suffix, (const void *out, count_type out_count, MPI_Datatype out_type, int dest, \
       int out_tag, void *in, count_type in_count, MPI_Datatype in_type, int source, int in_tag, \
       MPI_Comm comm, MPI_Status *status), \
      (out, out_count, out_type, dest, out_tag, in, in_count, in_type, source, in_tag, comm, \
       status)) \
    X(Sendrecv_replace##suffix, (void *buffer, count_type count, MPI_Datatype type, int dest, \
       int out_tag, int source, int in_tag, MPI_Comm comm, MPI_Status *status), \
      (buffer, count, type, dest, out_tag, source, in_tag, comm, status))

#ifdef HAVE_MPI_ISEND_C
#define IN_BOTH_SIZES(LIST, X) LIST(X, , int) LIST(X, _c, MPI_Count)
#else
#define IN_BOTH_SIZES(LIST, X) LIST(X, , int)
#endif

#define BLOCKING_SENDS(X) IN_BOTH_SIZES(SIZED_SENDS, X)
#define BLOCKING_RECEIVES(X) IN_BOTH_SIZES(SIZED_RECEIVES, X)
#define BLOCKING_EXCHANGES(X) IN_BOTH_SIZES(SIZED_EXCHANGES, X)

/* The wrappers of these begin in watched.c, and go on in a body, mfi_body_x. */
#define FOR_EACH_WATCHED_CALL(X) \
    SINGLE_TESTS(X) \
    ARRAY_TESTS(X) \
    SINGLE_WAITS(X) \
    ARRAY_WAITS(X) \
    WINDOW_WAIT(X) \
    BLOCKING_PROBES(X) \
    BLOCKING_SENDS(X) \
    BLOCKING_RECEIVES(X) \
    BLOCKING_EXCHANGES(X) \
    COLLECTIVE_CALLS(X)

#define FOR_EACH_WRAPPED_CALL(X) \
    FOR_EACH_WATCHED_CALL(X) \
    OTHER_COMPLETION_CALLS(X) \
    STATUS_QUERY_CALLS(X) \
    PARTITIONED_CALLS(X) \
    TESTING_PROBES(X) \
    FILE_CALLS(X) \
    IN_BOTH_SIZES(SIZED_MATCHED_RECEIVES, X) \
    X(Comm_set_errhandler, (MPI_Comm comm, MPI_Errhandler handler), (comm, handler)) \
    X(Finalize, (void), ())
/* clang-format on */

#define DECLARE_WRAPPER(name, parameters, arguments) int mfi_wrap_##name parameters;
FOR_EACH_WRAPPED_CALL(DECLARE_WRAPPER)

/* For mfut-pmpi, as it is loaded: says that it is there, and where its own MPI_Wait is. */
void mfi_note_forwarders(int (*wait)(MPI_Request *, MPI_Status *));

#endif
