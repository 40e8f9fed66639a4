// What the parts of the C++ suite share. The harness checks after each test that no future is left.
#ifndef TESTS_CXX_SUITE_HPP
#define TESTS_CXX_SUITE_HPP

#include "allocations.hpp"

#include <mfut.hpp>

#include <check.h>
#include <cmath>

extern "C" {
#include "harness.h"
}

// An exception that is no std::exception.
struct oops {
    int number;
};

// The number of the oops that a future throws, or -1.
inline int oops_of(const mfut::future<> &f)
{
    try {
        f.wait();
    } catch (const oops &thrown) {
        return thrown.number;
    }
    return -1;
}

// The code of the mfut::error that a statement throws, or 0. Its text is left in thrown_text.
inline std::string thrown_text;
#define code_thrown_by(...)                                                                        \
    [&] {                                                                                          \
        try {                                                                                      \
            __VA_ARGS__;                                                                           \
        } catch (const mfut::error &e) {                                                           \
            thrown_text = e.what();                                                                \
            return e.code();                                                                       \
        }                                                                                          \
        return 0;                                                                                  \
    }()

#define assert_throws(expected, cause, ...)                                                        \
    do {                                                                                           \
        const int thrown_code = code_thrown_by(__VA_ARGS__);                                       \
        ck_assert_int_eq(thrown_code, expected);                                                   \
        assert_contains(thrown_text.c_str(), cause);                                               \
    } while (0)

// Counts its own destruction, unless it was moved from.
class witness
{
  public:
    explicit witness(std::atomic<int> &destroyed) : destroyed_(&destroyed) {}
    witness(witness &&other) noexcept : destroyed_(std::exchange(other.destroyed_, nullptr)) {}
    ~witness()
    {
        if (destroyed_)
            ++*destroyed_;
    }

  private:
    std::atomic<int> *destroyed_;
};

// Counts the failures that nobody looked at, while it lives.
struct unseen_counter {
    std::atomic<int> count{0};

    unseen_counter()
    {
        mfut_set_unseen_handler([](const mfut_unseen_failure *,
                                   void *self) { static_cast<unseen_counter *>(self)->count++; },
                                this);
    }
    ~unseen_counter() { mfut_set_unseen_handler(nullptr, nullptr); }
};

// Finalizes the library, and starts it again for the harness.
inline void restart()
{
    assert_ok(mfut_finalize());
    assert_ok(mfut_init(nullptr));
}

inline int next_rank()
{
    return (world_rank + 1) % world_size;
}

inline int previous_rank()
{
    return (world_rank + world_size - 1) % world_size;
}

#endif
