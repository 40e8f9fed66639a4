/* Futures of the application's poll functions. */
#ifndef MFUT_PROGRESS_POLL_H
#define MFUT_PROGRESS_POLL_H

#include "progress/pollable.h"

INTERNAL struct queue mfi_poll_functions;

#endif
