#include "base/mpi_kind.h"

bool mfi_library_is_open_mpi;
