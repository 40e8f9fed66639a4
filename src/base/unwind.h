/* Ending the program when an exception leaves one of its functions.
 *
 * The library cannot be unwound: its frames, claims and staged results would stay behind. With
 * -fexceptions, a cleanup attribute also runs when an exception passes. The compiler drops it from
 * the normal path, where the guard is known to be disarmed. */
#ifndef MFUT_BASE_UNWIND_H
#define MFUT_BASE_UNWIND_H

#include "base/compiler.h"

COLD _Noreturn void mfi_abort_unwinding(const char *what);

HOT_INLINE void abort_if_armed(const char *const *what)
{
    if (*what)
        mfi_abort_unwinding(*what);
}

/* Runs a statement that calls the application. `what` names the callee, as in "a task". */
#define NO_UNWIND(what, statement)                                                                 \
    do {                                                                                           \
        __attribute__((cleanup(abort_if_armed), unused)) const char *armed = (what);               \
        statement;                                                                                 \
        armed = NULL;                                                                              \
    } while (0)

/* The same for a call whose value is wanted. */
#define NO_UNWIND_VALUE(what, call)                                                                \
    __extension__({                                                                                \
        __typeof__(call) returned_value;                                                           \
        NO_UNWIND(what, returned_value = (call));                                                  \
        returned_value;                                                                            \
    })

#endif
