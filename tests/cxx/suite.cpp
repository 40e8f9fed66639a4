// The C++ suite is one translation unit, because the header takes longer to compile than the tests
// take to run.
#include "suite.hpp"

#include "futures.hpp"
#include "messages.hpp"
#include "work.hpp"
#ifdef WITH_RPC
#include "rpc.hpp"
#endif
#ifdef MFUT_HAS_COROUTINES
#include "coroutines.hpp"
#endif

const struct plan plan = {"cxx", "2", THREADED_LEVELS, false};

void add_tests(TCase *tests)
{
    add_future_tests(tests);
    add_work_tests(tests);
    add_message_tests(tests);
#ifdef WITH_RPC
    add_rpc_tests(tests);
#endif
#ifdef MFUT_HAS_COROUTINES
    add_coroutine_tests(tests);
#endif
}
