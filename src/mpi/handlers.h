/* The global error handler, which takes the errors that belong to no communicator, and replacing a
 * handler for the length of one MPI call. */
#ifndef MFUT_MPI_HANDLERS_H
#define MFUT_MPI_HANDLERS_H

#include <mpi.h>
#include <stdbool.h>

/* MPI_COMM_SELF if the program has given that a handler, and otherwise MPI_COMM_WORLD. */
MPI_Comm mfi_comm_of_global_handler(void);

/* The handler that the program set, even if another thread has replaced it just now. */
MPI_Errhandler mfi_programs_handler(MPI_Comm comm);

/* MPI_Comm_set_errhandler for the program, which no replacement on another thread undoes. */
int mfi_set_programs_handler(MPI_Comm comm, MPI_Errhandler handler);

/* Has errors on comm returned. The second puts the handler back, and calls it if there was one. */
MPI_Errhandler mfi_defer_handler(MPI_Comm comm);
void mfi_resume_handler(MPI_Comm comm, MPI_Errhandler handler, int error);

/* MPI_Request_get_status, which gives the request's error in *error though the global handler is
 * fatal. Errors of other threads still end the job. Does nothing, and gives false, if the handler
 * is not fatal. */
bool mfi_get_status_past_fatal_handler(MPI_Request request, int *done, MPI_Status *status,
                                       int *error);

#endif
