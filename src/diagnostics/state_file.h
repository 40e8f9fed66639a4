/* The file prefix.RANK of MFUT_WATCHDOG_FILE. The caller keeps these calls from overlapping. */
#ifndef MFUT_DIAGNOSTICS_STATE_FILE_H
#define MFUT_DIAGNOSTICS_STATE_FILE_H

#include "diagnostics/state.h"

/* Removes the file of an earlier run of the library. */
void mfi_state_file_forget(void);

/* After that: removes what an earlier job has left, and checks that the file can be made. It calls
 * MPI, and records an error. Without it, the functions below do nothing. */
int mfi_state_file_open(const char *prefix, int length, double patience);
bool mfi_state_file_is_open(void);

/* Replaces the file whole, unless it says the same and is recent. A failure is printed once. */
void mfi_state_file_write(const struct rank_state *state);
void mfi_state_file_remove(void);

/* Leaves a file that says that mfut was finalized, until the process exits. So other ranks that
 * wait for this one are explained while it sits in MPI_Finalize. */
void mfi_state_file_close(void);

#endif
