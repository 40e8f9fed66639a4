/* MPI's calls by their own names, for a program that is linked with them or preloads them. Each
 * goes to its wrapper. They are weak, so that a static link lets the program define some itself. */
#include "intercept/start_calls.h"
#include "mpi/quirks.h"

#define FORWARD(name, parameters, arguments)                                                       \
    static int forward_##name parameters                                                           \
    {                                                                                              \
        return mfi_wrap_##name arguments;                                                          \
    }                                                                                              \
    MFUT_API int MPI_##name parameters __attribute__((weak, alias("forward_" #name)));

FOR_EACH_WRAPPED_CALL(FORWARD)
FOR_EACH_HELD_CALL(FORWARD)

/* Even a mismatched MPI can be asked for its name. Any other call through the wrappers would pass
 * it handles of the wrong type, so this is the one chance to say why the program crashes. It comes
 * ahead of the program's own constructors, which may call mfut_init. */
__attribute__((constructor(101))) static void announce(void)
{
    mfi_warn_of_other_mpi("mfut-pmpi");
    mfi_note_forwarders(forward_Wait);
}
