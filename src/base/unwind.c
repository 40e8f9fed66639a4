#include "base/unwind.h"

#include "base/notice.h"

#include <stdlib.h>

void mfi_abort_unwinding(const char *what)
{
    notice("an exception left %s, and mfut cannot go on; catch it there, or use <mfut.hpp>, "
           "which fails the future with it",
           what);
    abort();
}
