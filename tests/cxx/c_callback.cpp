// Throws from a callback that was given through the C interface, which must end the program.
//
// usage: c_callback then|poll|task
#include <mfut.h>

#include <cstdio>
#include <cstring>

int main(int argc, char **argv)
{
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    mfut_future *f = nullptr;
    if (argc != 2 || mfut_init(nullptr))
        return 2;
    try {
        if (std::strcmp(argv[1], "then") == 0) {
            mfut_after(0, &f);
            mfut_chain(
                &f, [](mfut_future *, mfut_future *, void *) -> int { throw 1; }, nullptr);
        } else if (std::strcmp(argv[1], "task") == 0) {
            mfut_pool *pool = nullptr;
            mfut_pool_create(1, &pool);
            mfut_submit(
                pool, [](mfut_future *, void *) -> int { throw 1; }, nullptr, &f);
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
