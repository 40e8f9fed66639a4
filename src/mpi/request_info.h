/* What the program's MPI requests wait for, which MPI does not tell. The wrappers of the calls that
 * make requests note it while the watchdog runs. The table has a fixed size, and a request that
 * another has displaced is just unknown. */
#ifndef MFUT_MPI_REQUEST_INFO_H
#define MFUT_MPI_REQUEST_INFO_H

#include "progress/blocked.h"

void mfi_request_note(MPI_Request request, const struct peer_wait *wait, bool is_persistent);
void mfi_request_note_started(MPI_Request request);

/* MPI uses handles again, so whatever completes or frees a request says so. The first keeps a
 * persistent one, as inactive. */
void mfi_request_note_ended(MPI_Request request);
void mfi_request_note_freed(MPI_Request request);

/* For a send or receive that mfut has just started by an MPI_ name, and describes itself. `dest` is
 * MPI_PROC_NULL for a receive. */
void mfi_request_note_own(MPI_Request request, MPI_Comm comm, int dest, int tag);

/* Whether it is persistent, and the program has not started it since it last ended. */
bool mfi_request_is_inactive(MPI_Request request);

/* Gives WAIT_UNKNOWN_REQUEST if there is no note. */
struct peer_wait mfi_request_wait_of(MPI_Request request);

#endif
