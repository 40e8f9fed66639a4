// Failures as exceptions, and exceptions as failures. Include <mfut.hpp>.
#ifndef MFUT_CXX_ERROR_HPP
#define MFUT_CXX_ERROR_HPP

// MPI 3 removed its C++ bindings. Where <mpi.h> still has them, they need a library of their own.
#ifndef MPICH_SKIP_MPICXX
#define MPICH_SKIP_MPICXX 1
#endif
#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX 1
#endif

#include <mfut.h>

#include <cstdio>
#include <exception>
#include <new>
#include <stdexcept>
#include <string>
#include <utility>

namespace mfut
{

// A failure with one of the MFUT_ERR codes, or with one of the application's.
class error : public std::runtime_error
{
  public:
    error(int code, const std::string &message) : std::runtime_error(message), code_(code) {}

    int code() const noexcept { return code_; }

  private:
    int code_;
};

namespace detail
{

// The kind of the error objects that hold exceptions.
inline constexpr char exception_kind[] = "std::exception_ptr";

[[noreturn]] inline void throw_last_error(int code)
{
    throw error(code, mfut_last_error());
}

inline void check(int code)
{
    if (code != MFUT_SUCCESS)
        throw_last_error(code);
}

// The exception for a code that a wait for f, or a look at it, has just given.
inline std::exception_ptr exception_of(const mfut_future *f, int code)
{
    const std::string message = mfut_last_error();
    void *object = nullptr;
    if (mfut_error_object(f, exception_kind, &object) == MFUT_SUCCESS)
        return *static_cast<std::exception_ptr *>(object);
    return std::make_exception_ptr(error(code, message));
}

inline void check_outcome(const mfut_future *f, int code)
{
    if (code != MFUT_SUCCESS)
        std::rethrow_exception(exception_of(f, code));
}

// Calls use(code, message) with what C, and other ranks, see of an exception.
template <class Use> int describe(const std::exception_ptr &thrown, Use use) noexcept
{
    try {
        std::rethrow_exception(thrown);
    } catch (const error &e) {
        const bool is_outcome = e.code() != MFUT_SUCCESS && e.code() != MFUT_ERR_PENDING;
        return use(is_outcome ? e.code() : int{MFUT_ERR_EXCEPTION}, e.what());
    } catch (const std::exception &e) {
        return use(MFUT_ERR_EXCEPTION, e.what());
    } catch (...) {
        return use(MFUT_ERR_EXCEPTION, "an exception that is no std::exception was thrown");
    }
}

inline int set_exception(mfut_future *f, const std::exception_ptr &thrown) noexcept
{
    return describe(thrown, [&](int code, const char *message) {
        auto *copy = new (std::nothrow) std::exception_ptr(thrown);
        if (!copy)
            return mfut_set_error(f, code, "%s", message);
        return mfut_set_error_object(f, code, message, exception_kind, copy, [](void *object) {
            delete static_cast<std::exception_ptr *>(object);
        });
    });
}

// Runs the body of a function that produces `result`, and gives the code for that to return.
template <class Body> int guarded(mfut_future *result, Body body) noexcept
{
    try {
        return body();
    } catch (...) {
        return set_exception(result, std::current_exception());
    }
}

// A destructor cannot throw, so it prints its failure.
inline void report_in_destructor(const char *type, int code) noexcept
{
    if (code != MFUT_SUCCESS)
        std::fprintf(stderr, "mfut: the destructor of mfut::%s failed: %s\n", type,
                     mfut_last_error());
}

} // namespace detail
} // namespace mfut

#endif
