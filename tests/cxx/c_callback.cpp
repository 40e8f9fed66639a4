// Throws from a callback that was given through the C interface, which must end the program.
//
// usage: c_callback then|poll
#include <mfut.h>

#include <cstdio>
#include <cstring>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    mfut_future *f = nullptr;
    if (argc != 2 || mfut_init(nullptr))
        return 2;
    try {
        if (std::strcmp(argv[1], "then") == 0) {
            mfut_after(0, &f);
            mfut_chain(
                &f, [](mfut_future *, mfut_future *, void *) -> int { throw 1; }, nullptr);
        } else {
            mfut_from_poll([](mfut_future *, void *) -> int { throw 1; }, nullptr, &f);
        }
        mfut_wait(f);
    } catch (int) {
        std::puts("the exception came through");
    }
    MPI_Finalize();
    return 0;
}
