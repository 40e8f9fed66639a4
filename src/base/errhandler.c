#include "base/errhandler.h"

_Atomic(MPI_Errhandler) mfi_fatal_stand_in = MPI_ERRORS_ARE_FATAL;
