/* The collective calls that have wrappers, in lists of the form that calls.h describes. The calls
 * of one list are wrapped alike. In each, `comm` is the communicator that the call is made on, and
 * `made` is where it puts a new one. */
#ifndef MFUT_INTERCEPT_COLLECTIVE_CALLS_H
#define MFUT_INTERCEPT_COLLECTIVE_CALLS_H

#include "config.h"

/* clang-format off */
/* FORM gets the blocking and the nonblocking name, and what the blocking call takes. */
#define DATA_COLLECTIVES(FORM, X, suffix, count_type, offset_type) \
    FORM(X, Bcast, Ibcast, suffix, (void *buffer, count_type count, MPI_Datatype type, int root, \
       MPI_Comm comm), \
      (buffer, count, type, root, comm)) \
    FORM(X, Gather, Igather, suffix, (const void *out, count_type out_count, \
       MPI_Datatype out_type, void *in, count_type in_count, MPI_Datatype in_type, int root, \
       MPI_Comm comm), \
      (out, out_count, out_type, in, in_count, in_type, root, comm)) \
    FORM(X, Gatherv, Igatherv, suffix, (const void *out, count_type out_count, \
       MPI_Datatype out_type, void *in, const count_type in_counts[], \
       const offset_type in_offsets[], MPI_Datatype in_type, int root, MPI_Comm comm), \
      (out, out_count, out_type, in, in_counts, in_offsets, in_type, root, comm)) \
    FORM(X, Scatter, Iscatter, suffix, (const void *out, count_type out_count, \
       MPI_Datatype out_type, void *in, count_type in_count, MPI_Datatype in_type, int root, \
       MPI_Comm comm), \
      (out, out_count, out_type, in, in_count, in_type, root, comm)) \
    FORM(X, Scatterv, Iscatterv, suffix, (const void *out, const count_type out_counts[], \
       const offset_type out_offsets[], MPI_Datatype out_type, void *in, count_type in_count, \
       MPI_Datatype in_type, int root, MPI_Comm comm), \
      (out, out_counts, out_offsets, out_type, in, in_count, in_type, root, comm)) \
    FORM(X, Allgather, Iallgather, suffix, (const void *out, count_type out_count, \
       MPI_Datatype out_type, void *in, count_type in_count, MPI_Datatype in_type, MPI_Comm comm), \
      (out, out_count, out_type, in, in_count, in_type, comm)) \
    FORM(X, Allgatherv, Iallgatherv, suffix, (const void *out, count_type out_count, \
       MPI_Datatype out_type, void *in, const count_type in_counts[], \
       const offset_type in_offsets[], MPI_Datatype in_type, MPI_Comm comm), \
      (out, out_count, out_type, in, in_counts, in_offsets, in_type, comm)) \
    FORM(X, Alltoall, Ialltoall, suffix, (const void *out, count_type out_count, \
       MPI_Datatype out_type, void *in, count_type in_count, MPI_Datatype in_type, MPI_Comm comm), \
      (out, out_count, out_type, in, in_count, in_type, comm)) \
    FORM(X, Alltoallv, Ialltoallv, suffix, (const void *out, const count_type out_counts[], \
       const offset_type out_offsets[], MPI_Datatype out_type, void *in, \
       const count_type in_counts[], const offset_type in_offsets[], MPI_Datatype in_type, \
       MPI_Comm comm), \
      (out, out_counts, out_offsets, out_type, in, in_counts, in_offsets, in_type, comm)) \
    FORM(X, Alltoallw, Ialltoallw, suffix, (const void *out, const count_type out_counts[], \
       const offset_type out_offsets[], const MPI_Datatype out_types[], void *in, \
       const count_type in_counts[], const offset_type in_offsets[], \
       const MPI_Datatype in_types[], MPI_Comm comm), \
      (out, out_counts, out_offsets, out_types, in, in_counts, in_offsets, in_types, comm)) \
    FORM(X, Reduce, Ireduce, suffix, (const void *out, void *in, count_type count, \
       MPI_Datatype type, MPI_Op op, int root, MPI_Comm comm), \
      (out, in, count, type, op, root, comm)) \
    FORM(X, Allreduce, Iallreduce, suffix, (const void *out, void *in, count_type count, \
       MPI_Datatype type, MPI_Op op, MPI_Comm comm), \
      (out, in, count, type, op, comm)) \
    FORM(X, Reduce_scatter, Ireduce_scatter, suffix, (const void *out, void *in, \
       const count_type counts[], MPI_Datatype type, MPI_Op op, MPI_Comm comm), \
      (out, in, counts, type, op, comm)) \
    FORM(X, Reduce_scatter_block, Ireduce_scatter_block, suffix, (const void *out, void *in, \
       count_type count, MPI_Datatype type, MPI_Op op, MPI_Comm comm), \
      (out, in, count, type, op, comm)) \
    FORM(X, Scan, Iscan, suffix, (const void *out, void *in, count_type count, MPI_Datatype type, \
       MPI_Op op, MPI_Comm comm), \
      (out, in, count, type, op, comm)) \
    FORM(X, Exscan, Iexscan, suffix, (const void *out, void *in, count_type count, \
       MPI_Datatype type, MPI_Op op, MPI_Comm comm), \
      (out, in, count, type, op, comm)) \
    FORM(X, Neighbor_allgather, Ineighbor_allgather, suffix, (const void *out, \
       count_type out_count, MPI_Datatype out_type, void *in, count_type in_count, \
       MPI_Datatype in_type, MPI_Comm comm), \
      (out, out_count, out_type, in, in_count, in_type, comm)) \
    FORM(X, Neighbor_allgatherv, Ineighbor_allgatherv, suffix, (const void *out, \
       count_type out_count, MPI_Datatype out_type, void *in, const count_type in_counts[], \
       const offset_type in_offsets[], MPI_Datatype in_type, MPI_Comm comm), \
      (out, out_count, out_type, in, in_counts, in_offsets, in_type, comm)) \
    FORM(X, Neighbor_alltoall, Ineighbor_alltoall, suffix, (const void *out, count_type out_count, \
       MPI_Datatype out_type, void *in, count_type in_count, MPI_Datatype in_type, MPI_Comm comm), \
      (out, out_count, out_type, in, in_count, in_type, comm)) \
    FORM(X, Neighbor_alltoallv, Ineighbor_alltoallv, suffix, (const void *out, \
       const count_type out_counts[], const offset_type out_offsets[], MPI_Datatype out_type, \
       void *in, const count_type in_counts[], const offset_type in_offsets[], \
       MPI_Datatype in_type, MPI_Comm comm), \
      (out, out_counts, out_offsets, out_type, in, in_counts, in_offsets, in_type, comm)) \
    FORM(X, Neighbor_alltoallw, Ineighbor_alltoallw, suffix, (const void *out, \
       const count_type out_counts[], const MPI_Aint out_offsets[], \
       const MPI_Datatype out_types[], void *in, const count_type in_counts[], \
       const MPI_Aint in_offsets[], const MPI_Datatype in_types[], MPI_Comm comm), \
      (out, out_counts, out_offsets, out_types, in, in_counts, in_offsets, in_types, comm))

#define BLOCKING_FORM(X, name, nonblocking_name, suffix, parameters, arguments) \
    X(name##suffix, parameters, arguments)

#define SIZED_WINDOW_CONSTRUCTORS(X, suffix, offset_type) \
    X(Win_create##suffix, (void *base, MPI_Aint size, offset_type unit, MPI_Info info, \
       MPI_Comm comm, MPI_Win *window), \
      (base, size, unit, info, comm, window)) \
    X(Win_allocate##suffix, (MPI_Aint size, offset_type unit, MPI_Info info, MPI_Comm comm, \
       void *base, MPI_Win *window), \
      (size, unit, info, comm, base, window)) \
    X(Win_allocate_shared##suffix, (MPI_Aint size, offset_type unit, MPI_Info info, \
       MPI_Comm comm, void *base, MPI_Win *window), \
      (size, unit, info, comm, base, window))

#ifdef HAVE_MPI_ISEND_C
#define LARGE_DATA_COLLECTIVES(X) DATA_COLLECTIVES(BLOCKING_FORM, X, _c, MPI_Count, MPI_Aint)
#define LARGE_WINDOW_CONSTRUCTORS(X) SIZED_WINDOW_CONSTRUCTORS(X, _c, MPI_Aint)
#else
#define LARGE_DATA_COLLECTIVES(X)
#define LARGE_WINDOW_CONSTRUCTORS(X)
#endif

/* MPI itself copies attributes to what these make. */
#define DUPLICATING_CONSTRUCTORS(X) \
    X(Comm_dup, (MPI_Comm comm, MPI_Comm *made), (comm, made)) \
    X(Comm_dup_with_info, (MPI_Comm comm, MPI_Info info, MPI_Comm *made), (comm, info, made))

/* What these make reaches processes that know nothing of `comm`, so it cannot inherit. */
#define CONNECTING_CONSTRUCTORS(X) \
    X(Comm_spawn, (const char *command, char *arguments[], int count, MPI_Info info, int root, \
       MPI_Comm comm, MPI_Comm *made, int errors[]), \
      (command, arguments, count, info, root, comm, made, errors)) \
    X(Comm_spawn_multiple, (int count, char *commands[], char **arguments[], const int counts[], \
       const MPI_Info infos[], int root, MPI_Comm comm, MPI_Comm *made, int errors[]), \
      (count, commands, arguments, counts, infos, root, comm, made, errors)) \
    X(Comm_accept, (const char *port, MPI_Info info, int root, MPI_Comm comm, MPI_Comm *made), \
      (port, info, root, comm, made)) \
    X(Comm_connect, (const char *port, MPI_Info info, int root, MPI_Comm comm, MPI_Comm *made), \
      (port, info, root, comm, made))

#define RESULTLESS_COLLECTIVES(X) \
    X(Barrier, (MPI_Comm comm), (comm)) \
    X(Comm_set_info, (MPI_Comm comm, MPI_Info info), (comm, info)) \
    DATA_COLLECTIVES(BLOCKING_FORM, X, , int, int) \
    LARGE_DATA_COLLECTIVES(X)

/* These need the barrier and nothing else. */
#define PLAIN_COLLECTIVES(X) \
    RESULTLESS_COLLECTIVES(X) \
    DUPLICATING_CONSTRUCTORS(X) \
    CONNECTING_CONSTRUCTORS(X)

/* These are collective over all of `comm`, and make a communicator of some of its processes. */
#define SUBSET_CONSTRUCTORS(X) \
    X(Comm_create, (MPI_Comm comm, MPI_Group group, MPI_Comm *made), (comm, group, made)) \
    X(Comm_split, (MPI_Comm comm, int color, int key, MPI_Comm *made), (comm, color, key, made)) \
    X(Comm_split_type, (MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *made), \
      (comm, type, key, info, made)) \
    X(Cart_create, (MPI_Comm comm, int count, const int sizes[], const int periods[], \
       int reorder, MPI_Comm *made), \
      (comm, count, sizes, periods, reorder, made)) \
    X(Cart_sub, (MPI_Comm comm, const int kept[], MPI_Comm *made), (comm, kept, made)) \
    X(Graph_create, (MPI_Comm comm, int count, const int index[], const int edges[], int reorder, \
       MPI_Comm *made), \
      (comm, count, index, edges, reorder, made)) \
    X(Dist_graph_create, (MPI_Comm comm, int count, const int sources[], const int degrees[], \
       const int dests[], const int weights[], MPI_Info info, int reorder, MPI_Comm *made), \
      (comm, count, sources, degrees, dests, weights, info, reorder, made)) \
    X(Dist_graph_create_adjacent, (MPI_Comm comm, int in_degree, const int sources[], \
       const int in_weights[], int out_degree, const int dests[], const int out_weights[], \
       MPI_Info info, int reorder, MPI_Comm *made), \
      (comm, in_degree, sources, in_weights, out_degree, dests, out_weights, info, reorder, \
       made))

#define WINDOW_CONSTRUCTORS(X) \
    X(Win_create_dynamic, (MPI_Info info, MPI_Comm comm, MPI_Win *window), (info, comm, window)) \
    SIZED_WINDOW_CONSTRUCTORS(X, , int) \
    LARGE_WINDOW_CONSTRUCTORS(X)

/* Each call of the next three lists has a wrapper of its own. */
#define GROUP_CONSTRUCTOR(X) \
    X(Comm_create_group, (MPI_Comm comm, MPI_Group group, int tag, MPI_Comm *made), \
      (comm, group, tag, made))

#define DISCONNECTION(X) X(Comm_disconnect, (MPI_Comm *comm), (comm))

#define JOINING_COLLECTIVES(X) \
    X(Intercomm_create, (MPI_Comm comm, int leader, MPI_Comm peers, int remote_leader, int tag, \
       MPI_Comm *made), \
      (comm, leader, peers, remote_leader, tag, made)) \
    X(Intercomm_merge, (MPI_Comm comm, int high, MPI_Comm *made), (comm, high, made)) \
    X(File_open, (MPI_Comm comm, const char *path, int mode, MPI_Info info, MPI_File *file), \
      (comm, path, mode, info, file))

#define COLLECTIVE_CALLS(X) \
    PLAIN_COLLECTIVES(X) \
    SUBSET_CONSTRUCTORS(X) \
    WINDOW_CONSTRUCTORS(X) \
    GROUP_CONSTRUCTOR(X) \
    DISCONNECTION(X) \
    JOINING_COLLECTIVES(X)
/* clang-format on */

#endif
