// A lambda as a continuation, in a program that also compares the library's version with its own.
#include <mfut.h>

#include <cstdio>

static_assert(MFUT_VERSION >= MFUT_MAKE_VERSION(0, 1, 0), "versions compare as constants");

int main()
{
    MPI_Init(nullptr, nullptr);

    mfut_then_fn *twice = [](mfut_future *, mfut_future *result, void *received) {
        int doubled = 2 * *static_cast<int *>(received);
        return mfut_set_result(result, &doubled, sizeof doubled);
    };
    int question = 21, received = 0, answer = 0;
    mfut_future *f = nullptr;
    if (mfut_init(nullptr) || mfut_irecv(&received, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &f) ||
        mfut_chain(&f, twice, &received) ||
        mfut_isend(&question, 1, MPI_INT, 0, 0, MPI_COMM_SELF, nullptr) || mfut_wait(f) ||
        mfut_get(f, &answer, sizeof answer))
        std::puts(mfut_last_error());
    mfut_release(f);

    // puts may write the newline apart, and then the lines of two ranks run together.
    if (answer == 42 && mfut_version() == MFUT_VERSION)
        std::fputs("then: ok with mfut " MFUT_VERSION_STRING "\n", stdout);
    MPI_Finalize();
    return 0;
}
