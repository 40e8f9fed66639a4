// Starting and ending the library, and spans of time. Include <mfut.hpp>.
#ifndef MFUT_CXX_RUNTIME_HPP
#define MFUT_CXX_RUNTIME_HPP

#include <mfut/cxx/error.hpp>

#include <chrono>

namespace mfut
{
namespace detail
{

// MPI_Finalize finalizes mfut, which leaves nothing to do for the objects that outlive it.
inline bool mpi_is_finalized() noexcept
{
    int finalized = 0;
    MPI_Finalized(&finalized);
    return finalized != 0;
}

} // namespace detail

// One mfut_init, and its mfut_finalize. Make it after MPI_Init. It may outlive MPI_Finalize.
class runtime
{
  public:
    runtime() : runtime(0) {}

    // The flags of mfut_options, such as MFUT_PROGRESS_THREAD.
    explicit runtime(uint64_t flags)
    {
        mfut_options options{};
        options.struct_size = sizeof options;
        options.flags = flags;
        detail::check(mfut_init(&options));
    }

    runtime(const runtime &) = delete;
    runtime &operator=(const runtime &) = delete;

    ~runtime()
    {
        if (!detail::mpi_is_finalized())
            detail::report_in_destructor("runtime", mfut_finalize());
    }
};

// Makes one pass of progress, without blocking.
inline void progress()
{
    detail::check(mfut_progress());
}

// A parameter that takes a number of seconds or any std::chrono::duration.
struct duration {
    constexpr duration(double count) noexcept : seconds(count) {}

    template <class Rep, class Period>
    constexpr duration(std::chrono::duration<Rep, Period> time) noexcept
        : seconds(std::chrono::duration<double>(time).count())
    {
    }

    double seconds;
};

} // namespace mfut

#endif
