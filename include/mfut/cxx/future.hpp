// The future: reading, waiting, chaining and cancelling. Include <mfut.hpp>.
#ifndef MFUT_CXX_FUTURE_HPP
#define MFUT_CXX_FUTURE_HPP

#include <mfut/cxx/runtime.hpp>
#include <mfut/cxx/step.hpp>

namespace mfut
{

class pool;

namespace detail
{

// Makes a future with a C function whose last parameter puts it out.
template <class T, class Function, class... Args> future<T> make(Function *function, Args... args)
{
    mfut_future *made;
    check(function(args..., &made));
    return future<T>::adopt(made);
}

// The same for an MPI operation, whose buffer may belong to the running callback.
template <class T, class Function, class... Args>
future<T> make_borrower(Function *function, Args... args)
{
    future<T> started = make<T>(function, args...);
    try {
        lender::lend_to(started.handle());
    } catch (...) {
        stop_work(started.handle());
        throw;
    }
    return started;
}

} // namespace detail

// One reference to a future that ends with a T, or fails. Copies share the outcome. Calls on an
// empty future, as one is by default or after a move, throw MFUT_ERR_ARG.
template <class T> class future
{
    static_assert(std::is_same_v<T, std::decay_t<T>>,
                  "a future holds a value: no reference, array or const type");

  public:
    using value_type = T;

    future() noexcept = default;
    future(const future &other) noexcept : handle_(mfut_retain(other.handle_)) {}
    future(future &&other) noexcept : handle_(other.release()) {}

    // Any future converts to a future<void>, which ends as it does.
    template <class U, class = std::enable_if_t<std::is_void_v<T> && !std::is_void_v<U>>>
    future(future<U> other) noexcept : handle_(other.release())
    {
    }

    future &operator=(future other) noexcept
    {
        std::swap(handle_, other.handle_);
        return *this;
    }

    ~future()
    {
        if (handle_)
            mfut_release(handle_);
    }

    // From a C handle: adopt takes the caller's reference over, and share takes one more.
    static future adopt(mfut_future *handle) noexcept
    {
        future f;
        f.handle_ = handle;
        return f;
    }
    static future share(mfut_future *handle) noexcept { return adopt(mfut_retain(handle)); }

    // To a C handle: handle lends it, and release gives the reference away.
    mfut_future *handle() const noexcept { return handle_; }
    [[nodiscard]] mfut_future *release() noexcept { return std::exchange(handle_, nullptr); }

    bool valid() const noexcept { return handle_ != nullptr; }

    // Whether it has ended. This makes no progress.
    bool done() const noexcept { return mfut_done(handle_); }

    // Waits, and gives the code that mfut_wait does. The other waits throw a failure instead.
    [[nodiscard]] int code() const noexcept { return mfut_wait(handle_); }

    void wait() const { detail::check_outcome(handle_, code()); }

    // Gives false if the time ran out.
    [[nodiscard]] bool wait_for(duration limit) const
    {
        const int outcome = mfut_wait_for(handle_, limit.seconds);
        if (outcome == MFUT_ERR_PENDING)
            return false;
        detail::check_outcome(handle_, outcome);
        return true;
    }

    // Waits, and gives a copy of the value. One that cannot be copied is moved out, once.
    T get() const
    {
        wait();
        return detail::read<T>(handle_).take();
    }

    // Waits, and lends the value for as long as this future lives.
    decltype(auto) value() const &
    {
        wait();
        return detail::read<T>(handle_).look();
    }
    void value() const && = delete;

    // Each of these gives the future of what fn returns; if that is a future, of its value.

    // fn(value) or fn() runs on success. A failure skips it and is passed on.
    template <class F> auto then(F &&fn) const
    {
        return detail::attach<detail::on_success, T>(handle_, std::forward<F>(fn));
    }

    // The same, with fn run by a pool.
    template <class F> auto then_on(pool &threads, F &&fn) const;

    // fn(future) runs however this future ends.
    template <class F> auto always(F &&fn) const
    {
        return detail::attach<detail::on_any_outcome, T>(handle_, std::forward<F>(fn));
    }

    // fn(std::exception_ptr) runs on any failure, and fn(const E &) on one that `catch` would
    // match. Other outcomes are passed on.
    template <class F> future recover(F &&fn) const
    {
        return detail::attach<detail::on_failure, T>(handle_, std::forward<F>(fn));
    }

    // Holds an object, such as the vector that an operation uses, until this future has ended.
    template <class Object> future keep_alive(Object &&object) const
    {
        static_assert(!detail::holds_inline<std::decay_t<Object>>,
                      "keep_alive would hold a copy of this, and not the buffer in use; give it a "
                      "vector or a smart pointer that owns the buffer");
        static_assert(!detail::has_data<Object> || std::is_same_v<Object, std::decay_t<Object>>,
                      "keep_alive would copy this container, and not hold the buffer in use; "
                      "std::move one that is not const");
        detail::owned<std::decay_t<Object>> kept;
        try {
            kept = detail::make_owned<std::decay_t<Object>>(std::forward<Object>(object));
        } catch (...) {
            detail::stop_work(handle_);
            throw;
        }
        detail::destroy_when_ended(handle_, std::move(kept));
        return *this;
    }

    // The rest are the C functions of the same names.

    void cancel() const { detail::check(mfut_cancel(handle_)); }
    bool cancel_requested() const noexcept { return mfut_cancel_requested(handle_); }
    future shield() const { return detail::make<T>(mfut_shield, handle_); }

    future with_timeout(duration limit) const
    {
        return detail::make<T>(mfut_with_timeout, handle_, limit.seconds);
    }

    [[nodiscard]] MPI_Request request(unsigned flags = 0) const
    {
        MPI_Request made;
        detail::check(mfut_request(handle_, flags, &made));
        return made;
    }

    void set_name(const std::string &name) const
    {
        detail::check(mfut_set_name(handle_, name.c_str()));
    }

  private:
    mfut_future *handle_ = nullptr;
};

// A future that succeeds when some time has passed.
inline future<void> after(duration time)
{
    return detail::make<void>(mfut_after, time.seconds);
}

} // namespace mfut

#endif
