// How a future holds a value of each type. Include <mfut.hpp>.
#ifndef MFUT_CXX_VALUE_HPP
#define MFUT_CXX_VALUE_HPP

#include <mfut/cxx/error.hpp>
#include <mfut/cxx/traits.hpp>

#include <atomic>

namespace mfut::detail
{

enum class form {
    none,     // void
    status,   // an MPI operation's own, or else an object
    bytes,    // as mfut_value gives them
    object,   // a T from new, as mfut_object gives it
    move_only // a move_only_box<T>, likewise
};

template <class T> constexpr form form_of()
{
    if constexpr (std::is_void_v<T>)
        return form::none;
    else if constexpr (std::is_same_v<T, MPI_Status>)
        return form::status;
    else if constexpr (is_plain<T>)
        return form::bytes;
    else
        return is_copyable<T> ? form::object : form::move_only;
}

template <class T> struct move_only_box {
    T value;
    std::atomic<bool> is_taken{false};
};

template <class T> void set_object(mfut_future *f, T *object)
{
    check(mfut_set_object(f, object, [](void *pointer) { delete static_cast<T *>(pointer); }));
}

template <class T> void set_value(mfut_future *f, T value)
{
    if constexpr (form_of<T>() == form::bytes)
        check(mfut_set_result(f, __builtin_addressof(value), sizeof(T)));
    else if constexpr (form_of<T>() == form::move_only)
        set_object(f, new move_only_box<T>{std::move(value)});
    else
        set_object(f, new T(std::move(value)));
}

// A reader looks at a future that has ended. open gives the future's code, or MFUT_ERR_TYPE if the
// value is no T, and sets the last error. After a success, look lends the value and take gives it.
template <class T, form = form_of<T>()> class reader;

template <class T> class reader<T, form::none>
{
  public:
    int open(const mfut_future *f) noexcept
    {
        void *object = nullptr;
        const int code = mfut_value(f, nullptr, nullptr);
        return code == MFUT_ERR_TYPE ? mfut_object(f, &object) : code;
    }
    void look() const noexcept {}
    void take() const noexcept {}
};

template <class T> class reader<T, form::status>
{
  public:
    int open(const mfut_future *f) noexcept
    {
        int code = mfut_value(f, nullptr, nullptr);
        if (code == MFUT_SUCCESS)
            return mfut_mpi_status(f, &status_);
        void *object = nullptr;
        if (code == MFUT_ERR_TYPE && (code = mfut_object(f, &object)) == MFUT_SUCCESS)
            status_ = *static_cast<T *>(object);
        return code;
    }
    T look() const noexcept { return status_; }
    T take() const noexcept { return status_; }

  private:
    T status_{};
};

template <class T> class reader<T, form::bytes>
{
  public:
    int open(const mfut_future *f) noexcept
    {
        size_t size;
        const int code = mfut_value(f, &data_, &size);
        if (code != MFUT_SUCCESS || size == sizeof(T))
            return code;
        return mfut_fail(MFUT_ERR_TYPE,
                         "mfut::future: the value has %zu bytes, but its type has %zu", size,
                         sizeof(T));
    }
    const T &look() const noexcept { return *static_cast<const T *>(data_); }
    T take() const noexcept { return look(); }

  private:
    const void *data_;
};

template <class T> class reader<T, form::object>
{
  public:
    int open(const mfut_future *f) noexcept { return mfut_object(f, &object_); }
    const T &look() const noexcept { return *static_cast<const T *>(object_); }
    T take() const { return look(); }

  private:
    void *object_ = nullptr;
};

template <class T> class reader<T, form::move_only>
{
  public:
    int open(const mfut_future *f) noexcept { return mfut_object(f, &object_); }
    const T &look() const { return value_unless(box().is_taken.load()); }
    T take() const { return std::move(value_unless(box().is_taken.exchange(true))); }

  private:
    move_only_box<T> &box() const noexcept { return *static_cast<move_only_box<T> *>(object_); }

    T &value_unless(bool is_taken) const
    {
        if (is_taken)
            throw error(MFUT_ERR_STATE, "mfut::future: the value cannot be copied, and has been "
                                        "taken; to share it, use value() or a const reference");
        return box().value;
    }

    void *object_ = nullptr;
};

// Opens a reader, or throws the future's failure.
template <class T> reader<T> read(const mfut_future *f)
{
    reader<T> value;
    check_outcome(f, value.open(f));
    return value;
}

} // namespace mfut::detail

#endif
