// The types that can go to another rank. Include <mfut.hpp>.
#ifndef MFUT_CXX_WIRE_HPP
#define MFUT_CXX_WIRE_HPP

#include <mfut/cxx/error.hpp>
#include <mfut/cxx/traits.hpp>

namespace mfut
{

// Items that are lent for the length of a callback. It converts to a std::span.
template <class T> class view
{
  public:
    view(const T *data, size_t size) noexcept : data_(data), size_(size) {}

    const T *data() const noexcept { return data_; }
    size_t size() const noexcept { return size_; }
    bool empty() const noexcept { return size_ == 0; }
    const T *begin() const noexcept { return data_; }
    const T *end() const noexcept { return data_ + size_; }
    const T &operator[](size_t i) const noexcept { return data_[i]; }

  private:
    const T *data_;
    size_t size_;
};

namespace detail
{

// For a static_assert: it is true, or else stops the compiler with the reason.
template <class T> constexpr bool require_sendable()
{
    if constexpr (!std::is_void_v<T>) {
        static_assert(std::is_trivially_copyable_v<T> && std::is_copy_constructible_v<T>,
                      "only a trivially copyable type can go to another rank");
        static_assert(!std::is_pointer_v<T> && !std::is_member_pointer_v<T>,
                      "a pointer means nothing on another rank; send what it points to");
        static_assert(alignof(T) <= alignof(std::max_align_t),
                      "a type that goes to another rank cannot be over-aligned");
    }
    return true;
}

// The same for the value of a future, which travels as the future's bytes.
template <class T> constexpr bool require_sendable_value()
{
    static_assert(!std::is_same_v<T, MPI_Status>,
                  "a future's MPI_Status stays on its rank; send the fields that you need");
    return require_sendable<T>();
}

template <class T> view<T> view_of(const char *call, const void *data, size_t size)
{
    static_assert(require_sendable<T>());
    if (size % sizeof(T) != 0)
        throw_last_error(mfut_fail(
            MFUT_ERR_TYPE, "%s: a message has %zu bytes, which is no multiple of its type's %zu",
            call, size, sizeof(T)));
    return {static_cast<const T *>(data), size / sizeof(T)};
}

} // namespace detail
} // namespace mfut

#endif
