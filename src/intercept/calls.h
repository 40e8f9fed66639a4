/* The MPI calls that have wrappers. Each list calls X(name, parameters, arguments) for every call,
 * with the name that follows MPI_. The wrapper of MPI_x is mfi_wrap_x. */
#ifndef MFUT_INTERCEPT_CALLS_H
#define MFUT_INTERCEPT_CALLS_H

#include "config.h"
#include "intercept/collective_calls.h"

#include "intercept/file_calls.h"

#include <mfut.h>

/* clang-format off */
#define COMPLETION_CALLS(X) \
    X(Test, (MPI_Request *request, int *flag, MPI_Status *status), (request, flag, status)) \
    X(Testall, (int count, MPI_Request requests[], int *flag, MPI_Status statuses[]), \
      (count, requests, flag, statuses)) \
    X(Testany, (int count, MPI_Request requests[], int *index, int *flag, MPI_Status *status), \
      (count, requests, index, flag, status)) \
    X(Testsome, (int count, MPI_Request requests[], int *ended, int indices[], MPI_Status \
       statuses[]), \
      (count, requests, ended, indices, statuses)) \
    X(Wait, (MPI_Request *request, MPI_Status *status), (request, status)) \
    X(Waitall, (int count, MPI_Request requests[], MPI_Status statuses[]), \
      (count, requests, statuses)) \
    X(Waitany, (int count, MPI_Request requests[], int *index, MPI_Status *status), \
      (count, requests, index, status)) \
    X(Waitsome, (int count, MPI_Request requests[], int *ended, int indices[], MPI_Status \
       statuses[]), \
      (count, requests, ended, indices, statuses)) \
    X(Request_get_status, (MPI_Request request, int *flag, MPI_Status *status), \
      (request, flag, status)) \
    X(Request_free, (MPI_Request *request), (request)) \
    X(Win_test, (MPI_Win window, int *flag), (window, flag)) \
    X(Win_wait, (MPI_Win window), (window))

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

#define PROBE_CALLS(X) \
    X(Probe, (int source, int tag, MPI_Comm comm, MPI_Status *status), \
      (source, tag, comm, status)) \
    X(Iprobe, (int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status), \
      (source, tag, comm, flag, status)) \
    X(Mprobe, (int source, int tag, MPI_Comm comm, MPI_Message *message, MPI_Status *status), \
      (source, tag, comm, message, status)) \
    X(Improbe, (int source, int tag, MPI_Comm comm, int *flag, MPI_Message *message, MPI_Status \
       *status), \
      (source, tag, comm, flag, message, status))

#define POINT_TO_POINT_CALLS(X, suffix, count_type) \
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
      (buffer, count, type, dest, tag, comm)) \
    X(Recv##suffix, (void *buffer, count_type count, MPI_Datatype type, int source, int tag, \
       MPI_Comm comm, MPI_Status *status), \
      (buffer, count, type, source, tag, comm, status)) \
    X(Mrecv##suffix, (void *buffer, count_type count, MPI_Datatype type, MPI_Message *message, \
       MPI_Status *status), \
      (buffer, count, type, message, status)) \
    X(Sendrecv##suffix, (const void *out, count_type out_count, MPI_Datatype out_type, int dest, \
       int out_tag, void *in, count_type in_count, MPI_Datatype in_type, int source, int in_tag, \
       MPI_Comm comm, MPI_Status *status), \
      (out, out_count, out_type, dest, out_tag, in, in_count, in_type, source, in_tag, comm, \
       status)) \
    X(Sendrecv_replace##suffix, (void *buffer, count_type count, MPI_Datatype type, int dest, \
       int out_tag, int source, int in_tag, MPI_Comm comm, MPI_Status *status), \
      (buffer, count, type, dest, out_tag, source, in_tag, comm, status))

#ifdef HAVE_MPI_ISEND_C
#define LARGE_COUNT_CALLS(X) POINT_TO_POINT_CALLS(X, _c, MPI_Count)
#else
#define LARGE_COUNT_CALLS(X)
#endif

#define FOR_EACH_WRAPPED_CALL(X) \
    COMPLETION_CALLS(X) \
    STATUS_QUERY_CALLS(X) \
    PARTITIONED_CALLS(X) \
    PROBE_CALLS(X) \
    FILE_CALLS(X) \
    POINT_TO_POINT_CALLS(X, , int) \
    LARGE_COUNT_CALLS(X) \
    COLLECTIVE_CALLS(X) \
    X(Comm_set_errhandler, (MPI_Comm comm, MPI_Errhandler handler), (comm, handler)) \
    X(Finalize, (void), ())
/* clang-format on */

#define DECLARE_WRAPPER(name, parameters, arguments) int mfi_wrap_##name parameters;
FOR_EACH_WRAPPED_CALL(DECLARE_WRAPPER)

/* For mfut-pmpi, as it is loaded: says that it is there, and where its own MPI_Wait is. */
void mfi_note_forwarders(int (*wait)(MPI_Request *, MPI_Status *));

#endif
