// C++20 coroutines that await futures and return them. Include <mfut.hpp>.
#ifndef MFUT_CXX_COROUTINE_HPP
#define MFUT_CXX_COROUTINE_HPP

#include <mfut/cxx/future.hpp>

#include <coroutine>

namespace mfut
{

// In a coroutine that returns a future, `co_await mfut::is_cancel_requested` tells whether that
// future was asked to cancel. It does not suspend.
inline constexpr struct is_cancel_requested_t {
} is_cancel_requested;

namespace detail
{

// A coroutine is a loop of then functions. Each suspension makes a child of the awaited future,
// whose function resumes the coroutine, and links the result of the stretch before it to that
// child. So cancelling, finalizing and dumps see what the coroutine waits for, and the library
// drops the links that it has passed. A suspended coroutine is never destroyed: it is always
// resumed.
struct coroutine_state {
    std::coroutine_handle<> frame;
    mfut_future *result = nullptr; // of the stretch that is running

    static int resume(mfut_future *, mfut_future *result, void *arg) noexcept
    {
        auto *self = static_cast<coroutine_state *>(arg);
        self->result = result;
        lender::run_apart([self] { self->frame.resume(); });
        return MFUT_SUCCESS;
    }

    // Once mfut_then has succeeded, the coroutine may have ended, on any thread. If this were
    // inlined, Clang could put its locals in the coroutine's frame.
    [[gnu::noinline]] void suspend_until(mfut_future *awaited)
    {
        mfut_future *const before = result;
        mfut_future *next;
        check_or_stop_work(awaited, mfut_then(awaited, resume, this, &next));
        if (const int code = mfut_set_from(before, next)) // as when it awaits its own future
            mfut_set_error(before, code, "co_await: %s", mfut_last_error());
        mfut_release(next);
    }
};

template <class T> struct awaiter {
    future<T> awaited;

    bool await_ready() const noexcept { return awaited.done() || !awaited.valid(); }
    T await_resume() const { return read<T>(awaited.handle()).take(); }
};

template <class T> struct own_awaiter : awaiter<T> {
    coroutine_state *state;

    void await_suspend(std::coroutine_handle<>) const
    {
        state->suspend_until(this->awaited.handle());
    }
};

template <class T> struct foreign_awaiter : awaiter<T> {
    [[gnu::noinline]] void await_suspend(std::coroutine_handle<> frame) const
    {
        mfut_callback_fn *resume = [](mfut_future *, void *address) {
            lender::run_apart(
                [address] { std::coroutine_handle<>::from_address(address).resume(); });
        };
        mfut_future *const f = this->awaited.handle();
        check_or_stop_work(f, mfut_add_done_callback(f, resume, frame.address()));
    }
};

struct cancel_query : std::suspend_never {
    bool is_requested;

    bool await_resume() const noexcept { return is_requested; }
};

// A result that is set in a then function takes effect when that returns, so the coroutine's locals
// and parameters are gone by the time that its future ends.
template <class T> class coroutine_promise_base
{
  public:
    coroutine_promise_base() : future_(make<T>(mfut_create))
    {
        state_.result = future_.handle();
        lender::lend_to(future_.handle());
    }

    std::suspend_never initial_suspend() const noexcept { return {}; }
    std::suspend_never final_suspend() const noexcept { return {}; }
    void unhandled_exception() noexcept { set_exception(result(), std::current_exception()); }

    template <class U> own_awaiter<U> await_transform(future<U> awaited) noexcept
    {
        return {{std::move(awaited)}, &state_};
    }

    cancel_query await_transform(is_cancel_requested_t) const noexcept
    {
        return {{}, mfut_cancel_requested(result())};
    }

    template <class Other> std::suspend_never await_transform(const Other &) const noexcept
    {
        static_assert(is_future<Other>, "a coroutine that returns an mfut::future awaits only "
                                        "futures; bridge anything else with an mfut::promise");
        return {};
    }

  protected:
    future<T> begin(std::coroutine_handle<> frame) noexcept
    {
        state_.frame = frame;
        return future_;
    }

    mfut_future *result() const noexcept { return state_.result; }

  private:
    future<T> future_;
    coroutine_state state_;
};

template <class T> struct coroutine_promise : coroutine_promise_base<T> {
    future<T> get_return_object() noexcept
    {
        return this->begin(std::coroutine_handle<coroutine_promise>::from_promise(*this));
    }
    void return_value(T value) { set_value<T>(this->result(), std::move(value)); }

    // Ends as another future does. The locals are destroyed now.
    template <class U, class = std::enable_if_t<std::is_same_v<U, T>>>
    void return_value(const future<U> &source)
    {
        check(mfut_set_from(this->result(), source.handle()));
    }
};

template <> struct coroutine_promise<void> : coroutine_promise_base<void> {
    future<void> get_return_object() noexcept
    {
        return begin(std::coroutine_handle<coroutine_promise>::from_promise(*this));
    }
    void return_void() { check(mfut_set_result(result(), nullptr, 0)); }
};

} // namespace detail

// For the coroutines of other libraries, which are resumed as callbacks.
template <class T> detail::foreign_awaiter<T> operator co_await(future<T> awaited) noexcept
{
    return {{std::move(awaited)}};
}

} // namespace mfut

template <class T, class... Args> struct std::coroutine_traits<mfut::future<T>, Args...> {
    using promise_type = mfut::detail::coroutine_promise<T>;
};

#endif
