// Futures that the program sets. Include <mfut.hpp>.
#ifndef MFUT_CXX_PROMISE_HPP
#define MFUT_CXX_PROMISE_HPP

#include <mfut/cxx/future.hpp>

namespace mfut
{

// The right to end a future, once: a second try throws MFUT_ERR_ALREADY_SET. A promise that is
// destroyed unset fails its future with MFUT_ERR_ABANDONED.
template <class T = void> class promise
{
    struct no_value {
    };

  public:
    promise() : future_(detail::make<T>(mfut_create)) {}

    promise(promise &&other) noexcept
        : future_(std::move(other.future_)), is_shared_(other.is_shared_.exchange(false))
    {
    }

    promise &operator=(promise &&other) noexcept
    {
        promise old(std::move(other));
        std::swap(future_, old.future_);
        old.is_shared_ = is_shared_.exchange(old.is_shared_);
        return *this;
    }

    // The C library abandons a promise with its last handle, and futures are handles too.
    ~promise()
    {
        if (is_shared_.load(std::memory_order_relaxed) && !future_.done())
            mfut_set_error(future_.handle(), MFUT_ERR_ABANDONED,
                           "abandoned: the mfut::promise was destroyed unset");
    }

    // May be called any number of times.
    future<T> get_future() const
    {
        is_shared_.store(future_.valid(), std::memory_order_relaxed);
        return future_;
    }

    void set_value(std::conditional_t<std::is_void_v<T>, no_value, T> value) const
    {
        detail::set_value<T>(future_.handle(), std::move(value));
    }

    void set_value() const
    {
        static_assert(std::is_void_v<T>, "only a promise<void> is set without a value");
        detail::check(mfut_set_result(future_.handle(), nullptr, 0));
    }

    void set_exception(const std::exception_ptr &thrown) const
    {
        if (!thrown)
            throw error(MFUT_ERR_ARG, "mfut::promise::set_exception: the exception_ptr is null; "
                                      "give one that holds an exception");
        detail::check(detail::set_exception(future_.handle(), thrown));
    }

    void set_error(int code, const std::string &message) const
    {
        detail::check(mfut_set_error(future_.handle(), code, "%s", message.c_str()));
    }

    // Makes the future end as another does.
    void set_from(const future<T> &source) const
    {
        detail::check(mfut_set_from(future_.handle(), source.handle()));
    }

    bool cancel_requested() const noexcept { return future_.cancel_requested(); }

    // fn() runs if a request to cancel comes while the promise is unset. It may set the promise,
    // and an exception from it fails the promise.
    template <class F> void on_cancel(F &&fn) const
    {
        using handler = std::decay_t<F>;
        mfut_callback_fn *run = [](mfut_future *f, void *arg) {
            detail::guarded(f, [arg] {
                (*static_cast<handler *>(arg))();
                return 0;
            });
        };
        // If the promise has ended and the handler is gone, mfut_on_cancel does nothing.
        auto kept = detail::make_owned<handler>(std::forward<F>(fn));
        detail::check(mfut_defer(future_.handle(), detail::destroy<handler>, kept.get()));
        detail::check(mfut_on_cancel(future_.handle(), run, kept.release()));
    }

  private:
    future<T> future_;
    mutable std::atomic<bool> is_shared_{false}; // get_future has been called
};

template <class T> future<T> make_ready_future(T value)
{
    promise<T> ready;
    ready.set_value(std::move(value));
    return ready.get_future();
}

template <class T = void> future<T> make_ready_future()
{
    promise<T> ready;
    ready.set_value();
    return ready.get_future();
}

template <class T = void> future<T> make_failed_future(const std::exception_ptr &thrown)
{
    promise<T> failed;
    failed.set_exception(thrown);
    return failed.get_future();
}

} // namespace mfut

#endif
