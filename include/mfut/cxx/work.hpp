// The program's own work as futures: pools, throttles and polls. Include <mfut.hpp>.
#ifndef MFUT_CXX_WORK_HPP
#define MFUT_CXX_WORK_HPP

#include <mfut/cxx/future.hpp>

#include <optional>

namespace mfut
{

// A task, a launch or a poll may take this as its parameter. It is valid until that returns.
class cancel_token
{
  public:
    explicit cancel_token(const mfut_future *result) noexcept : result_(result) {}

    bool requested() const noexcept { return mfut_cancel_requested(result_); }

    // Ends the work as cancelled, if that was asked for.
    void throw_if_requested() const
    {
        if (requested())
            throw error(MFUT_ERR_CANCELLED, "cancelled");
    }

  private:
    const mfut_future *result_;
};

namespace detail
{

template <class F> auto call_task(F &fn, [[maybe_unused]] const mfut_future *result)
{
    if constexpr (std::is_invocable_v<F &>) {
        return fn();
    } else {
        static_assert(std::is_invocable_v<F &, cancel_token>,
                      "a task takes nothing, or an mfut::cancel_token");
        return fn(cancel_token(result));
    }
}

template <class F> using task_result_t = decltype(call_task(std::declval<F &>(), nullptr));

template <class F> int deliver_task(F &fn, mfut_future *result)
{
    deliver<unwrapped_t<task_result_t<F>>>(result, [&] { return call_task(fn, result); });
    return MFUT_SUCCESS;
}

template <class F> int run_task(mfut_future *result, void *fn) noexcept
{
    return run_once<task_result_t<F>, F>(nullptr, result, fn,
                                         [&](F &f) { return deliver_task(f, result); });
}

template <class F> int run_launch(mfut_future *result, void *fn) noexcept
{
    return guarded(result, [&] { return deliver_task(*static_cast<F *>(fn), result); });
}

// Starts a pool's work with start(args..., what to do if it is skipped, the callable, &future).
template <class T, class F, class Function, class... Args>
future<T> start_task(F &&fn, Function *start, Args... args)
{
    auto kept = make_owned<std::decay_t<F>>(std::forward<F>(fn));
    future<T> task = make<T>(start, args..., destroy<std::decay_t<F>>, kept.get());
    static_cast<void>(kept.release());
    return task;
}

// Starts work with start(args..., the callable, &future). The callable is destroyed when the
// future has ended.
template <class T, class F, class Function, class... Args>
future<T> start_work(F &&fn, Function *start, Args... args)
{
    auto kept = make_owned<std::decay_t<F>>(std::forward<F>(fn));
    future<T> work = make<T>(start, args..., kept.get());
    destroy_when_ended(work.handle(), std::move(kept));
    return work;
}

template <class R> struct polled {
    static_assert(std::is_same_v<R, bool>, "a poll returns a bool or a std::optional");
    using type = void;
};
template <class T> struct polled<std::optional<T>> {
    using type = T;
};

struct dropper {
    void operator()(mfut_pool *threads) const noexcept { mfut_pool_drop(threads); }
    void operator()(mfut_throttle *throttle) const noexcept { mfut_throttle_drop(throttle); }
};

} // namespace detail

// Threads that run tasks. The destructor waits for the queued ones, except in a callback, a
// coroutine or a task: there they go on without it.
class pool
{
  public:
    // 0 gives one thread for each CPU that the caller may run on.
    explicit pool(int threads = 0)
    {
        mfut_pool *made;
        detail::check(mfut_pool_create(threads, &made));
        handle_.reset(made);
    }

    // Gives the future of what fn returns; if that is a future, of its value.
    template <class F> auto submit(F &&fn)
    {
        using task = std::decay_t<F>;
        return detail::start_task<detail::unwrapped_t<detail::task_result_t<task>>>(
            std::forward<F>(fn), mfut_submit_or_else, handle(), detail::run_task<task>);
    }

    mfut_pool *handle() const noexcept { return handle_.get(); }

  private:
    std::unique_ptr<mfut_pool, detail::dropper> handle_;
};

template <class T> template <class F> auto future<T>::then_on(pool &threads, F &&fn) const
{
    using step = detail::on_success<T, std::decay_t<F>>;
    return detail::start_task<typename step::value_type>(std::forward<F>(fn), mfut_then_on_or_else,
                                                         threads.handle(), handle_,
                                                         detail::run_owned<step, std::decay_t<F>>);
}

// A bound on the work in flight that never blocks. The destructor waits for that work, except in a
// callback, a coroutine or a task: there it goes on without it.
class throttle
{
  public:
    // 0 gives the default of mfut_throttle_options.
    explicit throttle(size_t max_inflight = 0, size_t max_bytes = 0, size_t max_queued = 0)
    {
        mfut_throttle_options options{};
        options.struct_size = sizeof options;
        options.max_inflight = max_inflight;
        options.max_bytes = max_bytes;
        options.max_queued = max_queued;
        mfut_throttle *made;
        detail::check(mfut_throttle_create(&options, &made));
        handle_.reset(made);
    }

    // launch runs when there is room, and returns the future of what it starts. Its captures live
    // until that has ended.
    template <class F> auto submit(size_t bytes, F &&launch)
    {
        using task = std::decay_t<F>;
        return detail::start_work<detail::unwrapped_t<detail::task_result_t<task>>>(
            std::forward<F>(launch), mfut_throttle_submit, handle(), bytes,
            detail::run_launch<task>);
    }

    template <class F> auto submit(F &&launch) { return submit(0, std::forward<F>(launch)); }

    future<void> ready() { return detail::make<void>(mfut_throttle_ready, handle()); }
    future<void> drain() { return detail::make<void>(mfut_throttle_drain, handle()); }

    mfut_throttle_stats stats() const
    {
        mfut_throttle_stats counters{};
        counters.struct_size = sizeof counters;
        detail::check(mfut_throttle_get_stats(handle(), &counters));
        return counters;
    }

    mfut_throttle *handle() const noexcept { return handle_.get(); }

  private:
    std::unique_ptr<mfut_throttle, detail::dropper> handle_;
};

// Progress calls poll until it returns true, or a std::optional with the future's value. One that
// might never finish must take a cancel_token and heed it, or finalizing waits for it.
template <class F> auto from_poll(F &&poll)
{
    using task = std::decay_t<F>;
    using T = typename detail::polled<detail::task_result_t<task>>::type;
    mfut_task_fn *run = [](mfut_future *result, void *fn) {
        return detail::guarded(result, [&] {
            auto answer = detail::call_task(*static_cast<task *>(fn), result);
            if (!answer)
                return MFUT_ERR_PENDING;
            if constexpr (!std::is_void_v<T>)
                detail::set_value<T>(result, std::move(*answer));
            return MFUT_SUCCESS;
        });
    };
    return detail::start_work<T>(std::forward<F>(poll), mfut_from_poll, run);
}

} // namespace mfut

#endif
