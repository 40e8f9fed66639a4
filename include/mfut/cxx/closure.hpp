// Where a callback's captures live until it has run. Include <mfut.hpp>.
#ifndef MFUT_CXX_CLOSURE_HPP
#define MFUT_CXX_CLOSURE_HPP

#include <mfut/cxx/error.hpp>

#include <cstring>
#include <memory>
#include <type_traits>

namespace mfut::detail
{

template <class T>
inline constexpr bool fits_in_cell = sizeof(T) <= MFUT_CELL_SIZE &&
                                     alignof(T) <= MFUT_CELL_ALIGNMENT;

template <class T> void destroy(void *object) noexcept
{
    if constexpr (fits_in_cell<T>) {
        static_cast<T *>(object)->~T();
        mfut_cell_free(object);
    } else {
        delete static_cast<T *>(object);
    }
}

template <class T> struct destroyer {
    void operator()(T *object) const noexcept { destroy<T>(object); }
};

struct cell_freer {
    void operator()(void *cell) const noexcept { mfut_cell_free(cell); }
};

// An object in one of the library's cells, or on the heap if it is too large for that.
template <class T> using owned = std::unique_ptr<T, destroyer<T>>;

template <class T, class... Args> owned<T> make_owned(Args &&...args)
{
    if constexpr (fits_in_cell<T>) {
        void *memory;
        check(mfut_cell_alloc(&memory));
        std::unique_ptr<void, cell_freer> cell(memory);
        owned<T> object(::new (memory) T(std::forward<Args>(args)...));
        static_cast<void>(cell.release());
        return object;
    } else {
        return owned<T>(new T(std::forward<Args>(args)...));
    }
}

template <class T> T from_bytes(const void *data) noexcept
{
    alignas(T) unsigned char bytes[sizeof(T)];
    std::memcpy(bytes, data, sizeof(T));
    return *std::launder(reinterpret_cast<T *>(bytes));
}

// Such a closure travels as the callback's argument itself.
template <class F>
inline constexpr bool
    fits_in_pointer = std::is_trivially_copyable_v<F> &&std::is_copy_constructible_v<F> &&
                      sizeof(F) <= sizeof(void *);

template <class F> void *to_pointer(const F &fn) noexcept
{
    void *pointer = nullptr;
    if constexpr (!std::is_empty_v<F>)
        std::memcpy(&pointer, std::addressof(fn), sizeof(F));
    return pointer;
}

// For a call that fails after f's work has started. The work may be using what the exception is
// about to destroy, so it ends first.
inline void stop_work(mfut_future *f) noexcept
{
    mfut_cancel(f);
    mfut_wait(f);
}

inline void check_or_stop_work(mfut_future *f, int code)
{
    if (code == MFUT_SUCCESS)
        return;
    const std::string message = mfut_last_error();
    stop_work(f);
    throw error(code, message);
}

template <class T> void destroy_when_ended(mfut_future *f, owned<T> object)
{
    check_or_stop_work(f, mfut_defer(f, destroy<T>, object.get()));
    static_cast<void>(object.release());
}

} // namespace mfut::detail

#endif
