/* The calls that make requests, in lists of the form that calls.h describes. The held ones wait as
 * mpi/duplicating.h says, and are wrapped like any other call. The noted ones have wrappers only
 * for the watchdog's sake: they are bound only if it is wanted, and mfut-pmpi does not define them.
 */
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

#define UNPACK(...) __VA_ARGS__
#define NONBLOCKING_FORM(X, name, nonblocking_name, suffix, parameters, arguments) \
    X(nonblocking_name, (UNPACK parameters, MPI_Request *request), (UNPACK arguments, request))
#define PERSISTENT_FORM(X, name, nonblocking_name, suffix, parameters, arguments) \
    X(name##_init, (UNPACK parameters, MPI_Info info, MPI_Request *request), \
      (UNPACK arguments, info, request))

#define COLLECTIVES_IN(FORM, X) \
    FORM(X, Barrier, Ibarrier, , (MPI_Comm comm), (comm)) \
    DATA_COLLECTIVES(FORM, X, , int, int)

#define COLLECTIVE_STARTS(X) \
    COLLECTIVES_IN(NONBLOCKING_FORM, X) \
    X(Comm_idup, (MPI_Comm comm, MPI_Comm *made, MPI_Request *request), (comm, made, request))

/* Open MPI gives these a place in the order of a communicator's nonblocking collectives too. */
#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION >= 5
#define ORDERED_CALLS(X) \
    COLLECTIVES_IN(PERSISTENT_FORM, X) \
    X(Comm_idup_with_info, (MPI_Comm comm, MPI_Info info, MPI_Comm *made, MPI_Request *request), \
      (comm, info, made, request))
#else
#define ORDERED_CALLS(X)
#endif

#ifdef OPEN_MPI
#define FOR_EACH_HELD_CALL(X) COLLECTIVE_STARTS(X) ORDERED_CALLS(X)
#define NOTED_COLLECTIVE_STARTS(X)
#else
#define FOR_EACH_HELD_CALL(X)
#define NOTED_COLLECTIVE_STARTS(X) COLLECTIVE_STARTS(X)
#endif

#define FOR_EACH_NOTED_CALL(X) \
    NOTED_COLLECTIVE_STARTS(X) \
    SEND_STARTS(X) \
    RECEIVE_STARTS(X) \
    SEND_INITS(X) \
    RECEIVE_INITS(X) \
    X(Start, (MPI_Request *request), (request)) \
    X(Startall, (int count, MPI_Request requests[]), (count, requests)) \
    X(Comm_set_name, (MPI_Comm comm, const char *name), (comm, name))
/* clang-format on */

FOR_EACH_NOTED_CALL(DECLARE_WRAPPER)
FOR_EACH_HELD_CALL(DECLARE_WRAPPER)

#endif
