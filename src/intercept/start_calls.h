/* Calls that have wrappers only for the watchdog's sake, in lists of the form that calls.h
 * describes. They are bound only if it is wanted, and mfut-pmpi does not define them. */
#ifndef MFUT_INTERCEPT_START_CALLS_H
#define MFUT_INTERCEPT_START_CALLS_H

#include "intercept/calls.h"

/* clang-format off */
#define MESSAGE_START(X, name, buffer_type) \
    X(name, (buffer_type buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm, \
       MPI_Request *request), \
      (buffer, count, type, peer, tag, comm, request))

#define SEND_STARTS(X) MESSAGE_START(X, Isend, const void *) MESSAGE_START(X, Issend, const void *)
#define RECEIVE_STARTS(X) MESSAGE_START(X, Irecv, void *)
#define SEND_INITS(X) \
    MESSAGE_START(X, Send_init, const void *) MESSAGE_START(X, Ssend_init, const void *)
#define RECEIVE_INITS(X) MESSAGE_START(X, Recv_init, void *)

#define ROOTED_START(X, name) \
    X(name, (const void *out, int out_count, MPI_Datatype out_type, void *in, int in_count, \
       MPI_Datatype in_type, int root, MPI_Comm comm, MPI_Request *request), \
      (out, out_count, out_type, in, in_count, in_type, root, comm, request))

#define ROOTLESS_START(X, name) \
    X(name, (const void *out, int out_count, MPI_Datatype out_type, void *in, int in_count, \
       MPI_Datatype in_type, MPI_Comm comm, MPI_Request *request), \
      (out, out_count, out_type, in, in_count, in_type, comm, request))

#define COLLECTIVE_STARTS(X) \
    X(Ibarrier, (MPI_Comm comm, MPI_Request *request), (comm, request)) \
    X(Comm_idup, (MPI_Comm comm, MPI_Comm *made, MPI_Request *request), (comm, made, request)) \
    X(Ibcast, (void *buffer, int count, MPI_Datatype type, int root, MPI_Comm comm, \
       MPI_Request *request), \
      (buffer, count, type, root, comm, request)) \
    X(Ireduce, (const void *out, void *in, int count, MPI_Datatype type, MPI_Op op, int root, \
       MPI_Comm comm, MPI_Request *request), \
      (out, in, count, type, op, root, comm, request)) \
    X(Iallreduce, (const void *out, void *in, int count, MPI_Datatype type, MPI_Op op, \
       MPI_Comm comm, MPI_Request *request), \
      (out, in, count, type, op, comm, request)) \
    ROOTED_START(X, Igather) \
    ROOTED_START(X, Iscatter) \
    ROOTLESS_START(X, Iallgather) \
    ROOTLESS_START(X, Ialltoall)

#define FOR_EACH_NOTED_CALL(X) \
    SEND_STARTS(X) \
    RECEIVE_STARTS(X) \
    SEND_INITS(X) \
    RECEIVE_INITS(X) \
    COLLECTIVE_STARTS(X) \
    X(Comm_set_name, (MPI_Comm comm, const char *name), (comm, name))
/* clang-format on */

FOR_EACH_NOTED_CALL(DECLARE_WRAPPER)

#endif
