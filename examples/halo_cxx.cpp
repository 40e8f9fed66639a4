// A 2-D Jacobi solver in C++, on a grid that is cut into strips of rows. Each rim row is relaxed as
// soon as its halo has come, a pool relaxes the interior meanwhile, and the residual is reduced
// once all of that is done. The program's own MPI_Waitall drives it all.
//
// The start is a sine wave, which each step only scales, so the answer is known.
//
// usage: mpiexec -n RANKS halo_cxx
#include <mfut.hpp>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int size = 96, steps = 50; // the grid has size x size cells, inside a frame of zeros

static double exact(int row, int column, int step)
{
    const double angle = std::acos(-1) / (size + 1);
    const double decay = (std::cos(angle) + std::cos(3 * angle)) / 2;
    return std::pow(decay, step) * std::sin(angle * row) * std::sin(3 * angle * column);
}

// One rank's rows, from 1. Row 0 and the row after the last are halos.
class strip
{
  public:
    strip(int rank, int ranks)
        : first_(size * rank / ranks), rows_(size * (rank + 1) / ranks - first_),
          above_(rank > 0 ? rank - 1 : MPI_PROC_NULL),
          below_(rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL), cells_(at(rows_ + 2, 0)),
          next_(cells_)
    {
        if (size / ranks < 2)
            throw std::runtime_error("each rank needs two rows; use at most 48 ranks");
        for (int row = 1; row <= rows_; row++)
            for (int column = 1; column <= size; column++)
                cells_[at(row, column)] = exact(first_ + row, column, 0);
    }

    // Gives the largest change of any rank's cell.
    double step(mfut::pool &pool)
    {
        const std::vector<mfut::future<double>> changes{
            relax_rim(1, 0, above_), relax_rim(rows_, rows_ + 1, below_),
            pool.submit([this] { return relax(2, rows_ - 1); })};

        double residual = 0;
        const mfut::future<> reduced = mfut::when_all(changes).then([&](const auto &all) {
            residual = *std::max_element(all.begin(), all.end());
            MPI_Request request;
            MPI_Iallreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD,
                           &request);
            return mfut::from_request(request);
        });

        MPI_Request requests[3] = {reduced.request()};
        MPI_Isend(&cells_[at(1, 1)], size, MPI_DOUBLE, above_, 0, MPI_COMM_WORLD, &requests[1]);
        MPI_Isend(&cells_[at(rows_, 1)], size, MPI_DOUBLE, below_, 0, MPI_COMM_WORLD, &requests[2]);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        cells_.swap(next_);
        return residual;
    }

    void check(int step) const
    {
        for (int row = 1; row <= rows_; row++)
            for (int column = 1; column <= size; column++)
                if (std::abs(cells_[at(row, column)] - exact(first_ + row, column, step)) > 1e-12)
                    throw std::runtime_error("a cell has the wrong value");
    }

  private:
    static size_t at(int row, int column)
    {
        return size_t(row) * (size + 2) + size_t(column);
    }

    mfut::future<double> relax_rim(int row, int halo, int neighbour)
    {
        return mfut::irecv(&cells_[at(halo, 1)], size, MPI_DOUBLE, neighbour, 0, MPI_COMM_WORLD)
            .then([this, row] { return relax(row, row); });
    }

    // Gives the largest change.
    double relax(int top, int bottom)
    {
        double change = 0;
        for (int row = top; row <= bottom; row++)
            for (size_t i = at(row, 1), width = at(1, 0); i <= at(row, size); i++) {
                next_[i] =
                    (cells_[i - width] + cells_[i + width] + cells_[i - 1] + cells_[i + 1]) / 4;
                change = std::max(change, std::abs(next_[i] - cells_[i]));
            }
        return change;
    }

    int first_, rows_, above_, below_;
    std::vector<double> cells_, next_;
};

static double exact_residual()
{
    double largest = 0;
    for (int row = 1; row <= size; row++)
        for (int column = 1; column <= size; column++)
            largest = std::max(largest,
                               std::abs(exact(row, column, steps) - exact(row, column, steps - 1)));
    return largest;
}

static void solve(int rank, int ranks)
{
    const mfut::runtime runtime;
    strip mine(rank, ranks);
    mfut::pool pool(1);
    double residual = 0;
    for (int step = 0; step < steps; step++)
        residual = mine.step(pool);

    mine.check(steps);
    if (std::abs(residual - exact_residual()) > 1e-12)
        throw std::runtime_error("the residual is wrong");
    if (rank == 0)
        std::printf("halo_cxx: ok on %d rank%s, residual %.6e\n", ranks, ranks == 1 ? "" : "s",
                    residual);
}

int main(int argc, char **argv)
{
    // MFUT_PROGRESS may ask for the progress thread.
    int level = std::getenv("MFUT_PROGRESS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED;
    int rank, ranks;
    MPI_Init_thread(&argc, &argv, level, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    try {
        solve(rank, ranks);
    } catch (const std::exception &e) {
        std::fprintf(stderr, "halo_cxx: %s\n", e.what());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Finalize();
    return 0;
}
