// Leaves watched MPI calls by an exception from an error handler, and then gives the watchdog time
// to read the stack where they were.
#include <mfut.h>

#include <chrono>
#include <cstdio>
#include <thread>

// NOLINTNEXTLINE(cert-dcl50-cpp): the type is MPI's
static void throw_error(MPI_Comm *, int *error, ...)
{
    throw *error;
}

__attribute__((noinline)) static void overwrite_the_stack_and_sleep()
{
    volatile char bytes[16384];
    for (volatile char &byte : bytes)
        byte = 'x';
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
}

int main(int argc, char **argv)
{
    MPI_Errhandler handler;
    MPI_Init(&argc, &argv);
    if (mfut_init(nullptr))
        return 2;
    MPI_Comm_create_errhandler(throw_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);
    int caught = 0;
    try {
        MPI_Send(nullptr, 0, MPI_INT, 99, 0, MPI_COMM_WORLD);
    } catch (int) {
        caught++;
    }
    try {
        MPI_Bcast(nullptr, 0, MPI_INT, 99, MPI_COMM_WORLD);
    } catch (int) {
        caught++;
    }
    overwrite_the_stack_and_sleep();
    mfut_finalize();
    MPI_Finalize();
    std::printf("caught %d\n", caught);
    return 0;
}
