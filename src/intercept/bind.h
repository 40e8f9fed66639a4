/* Binding the program's MPI calls to the wrappers, at run time. It is never undone: the wrappers go
 * straight to MPI while the library is stopped, and the library is never unloaded. */
#ifndef MFUT_INTERCEPT_BIND_H
#define MFUT_INTERCEPT_BIND_H

#include "base/compiler.h"

/* Gives 0 or MFUT_ERR_NOMEM, and tells whether the program's calls now reach the wrappers. This and
 * the next two take the loader's lock, so hold none that a library's constructor may want.
 * The first call decides whether the calls of start_calls.h are bound too. */
int mfi_bind_calls(bool for_watchdog, bool *reach);

/* Goes over the loaded objects again, if the calls have been bound. A library of mfut's that calls
 * MPI does this as it is loaded, so that its PMPI_ calls do not go to the wrappers. */
void mfi_bind_again(void);

/* Makes the object that contains mfut outlast a dlclose, since MPI calls into it until the end. */
void mfi_keep_loaded(void);

/* Where calls of the function with that name arrive, or 0. */
uintptr_t mfi_definition_of(const char *name);

bool mfi_calls_are_bound(void);

/* Whether they reach the wrappers through mfut-pmpi. */
bool mfi_calls_are_forwarded(void);

#endif
