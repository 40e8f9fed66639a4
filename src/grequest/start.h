/* Making requests for the program. */
#ifndef MFUT_GREQUEST_START_H
#define MFUT_GREQUEST_START_H

#include "base/compiler.h"

/* If set, the next request to be made clears it and calls it. */
INTERNAL _Atomic(void (*)(void)) mfi_on_next_request;

#endif
