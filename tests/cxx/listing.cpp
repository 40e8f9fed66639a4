// A user's program, for installed.sh. It has <mpi.h> first, which may bring in MPI's C++ bindings,
// and its runtime and pool outlive MPI_Finalize.
#include <mpi.h>

#include <mfut.hpp>

#include <cstdio>
#include <string>
#include <vector>

int main(int argc, char **argv)
try {
    MPI_Init(&argc, &argv);
    const MPI_Comm comm = MPI_COMM_WORLD;
    int rank, ranks;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
    const int n = 2, left = (rank + ranks - 1) % ranks;
    double buf[n] = {}, out[n] = {1, 2};
    MPI_Request sent;
    MPI_Isend(out, n, MPI_DOUBLE, (rank + 1) % ranks, 0, comm, &sent);

    mfut::runtime runtime;
    mfut::pool pool(2);
    mfut::promise<int> p;
    mfut::future<std::string> text = p.get_future().then([](int v) { return std::to_string(v); });
    mfut::future<MPI_Status> got = mfut::irecv(buf, n, MPI_DOUBLE, left, 0, comm);
    mfut::future<int> next = got.then([&](MPI_Status) { return pool.submit([] { return 7; }); });
    mfut::future<std::vector<int>> all = mfut::when_all(std::vector{next, p.get_future()});
    MPI_Request r = all.request();
    p.set_value(1);
    int seven = next.get();

    MPI_Wait(&r, MPI_STATUS_IGNORE);
    MPI_Wait(&sent, MPI_STATUS_IGNORE);
    const bool is_right = seven == 7 && text.get() == "1" && all.get()[1] == 1 && buf[1] == 2;
    if (is_right && rank == 0)
        std::printf("listing: ok on %d ranks\n", ranks);
    MPI_Finalize();
    return is_right ? 0 : 1;
} catch (const std::exception &e) {
    std::fprintf(stderr, "listing: %s\n", e.what());
    return 1;
}
