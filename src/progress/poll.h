/* The application's poll functions. */
#ifndef MFUT_PROGRESS_POLL_H
#define MFUT_PROGRESS_POLL_H

#include "progress/progress.h"

/* A pass's share of them. Gives how many ended. */
size_t mfi_poll_functions(struct scope *scope, const struct pass *pass);

#endif
