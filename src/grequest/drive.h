/* Progress from inside MPI's calls: through a request's hooks, or through the wrappers. */
#ifndef MFUT_GREQUEST_DRIVE_H
#define MFUT_GREQUEST_DRIVE_H

#include "base/compiler.h"

/* Whether the program's MPI calls reach the wrappers. Written before the library first runs. */
INTERNAL bool mfi_wrapped;

void mfi_look_for_wrappers(void);

#endif
