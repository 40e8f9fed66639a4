// Sets of requests, streams of messages, and futures across ranks. Include <mfut.hpp>.
#ifndef MFUT_CXX_PATTERNS_HPP
#define MFUT_CXX_PATTERNS_HPP

#include <mfut/cxx/future.hpp>
#include <mfut/cxx/wire.hpp>

#include <climits>
#include <iterator>
#include <vector>

namespace mfut
{
namespace detail
{

// The callable of a pattern, which the library calls many times, one at a time. Such a callback can
// only return a code, so its first exception is kept here for a child of the pattern's future.
template <class F> class repeated
{
  public:
    explicit repeated(F fn) : fn_(std::move(fn)) {}

    F &callable() noexcept { return fn_; }

    // body(fn) gives false to end the pattern with success.
    template <class Body> static int call(void *arg, Body body) noexcept
    {
        auto *self = static_cast<repeated *>(arg);
        try {
            self->has_stopped_ = !body(self->fn_);
            return self->has_stopped_ ? MFUT_ERR_CANCELLED : MFUT_SUCCESS;
        } catch (...) {
            if (!self->thrown_)
                self->thrown_ = std::current_exception();
            return MFUT_ERR_EXCEPTION;
        }
    }

    // Gives that child, which also destroys the callable.
    static future<void> finish(const future<void> &pattern, owned<repeated> self)
    {
        mfut_future *child;
        check_or_stop_work(pattern.handle(), mfut_then(pattern.handle(), end, self.get(), &child));
        static_cast<void>(self.release());
        return future<void>::adopt(child);
    }

  private:
    static int end(mfut_future *pattern, mfut_future *result, void *arg) noexcept
    {
        const owned<repeated> self(static_cast<repeated *>(arg));
        const int code = mfut_value(pattern, nullptr, nullptr);
        if (code == MFUT_ERR_EXCEPTION && self->thrown_)
            return set_exception(result, self->thrown_);
        return code == MFUT_ERR_CANCELLED && self->has_stopped_ ? MFUT_SUCCESS : code;
    }

    F fn_;
    std::exception_ptr thrown_;
    bool has_stopped_ = false;
};

using set_starter = decltype(mfut_from_requests);

template <class Range>
future<void> start_set(set_starter *start, Range &requests, unsigned flags, mfut_each_fn *each,
                       void *arg)
{
    const size_t count = std::size(requests);
    if (count > INT_MAX)
        throw_last_error(mfut_fail(MFUT_ERR_ARG, "mfut: a set has %zu requests, but at most %d fit",
                                   count, INT_MAX));
    return make_borrower<void>(start, static_cast<int>(count), std::data(requests), flags, each,
                               arg);
}

template <class Range, class F>
future<void> start_set(set_starter *start, Range &requests, unsigned flags, F fn)
{
    mfut_each_fn *each = [](int index, const MPI_Status *status, void *arg) {
        return repeated<F>::call(arg, [&](F &f) { return call_for_effect(f, index, *status); });
    };
    auto kept = make_owned<repeated<F>>(std::move(fn));
    const future<void> all = start_set(start, requests, flags, each, kept.get());
    return repeated<F>::finish(all, std::move(kept));
}

template <class F> using if_each = std::enable_if_t<std::is_invocable_v<F &, int, MPI_Status>>;

} // namespace detail

// One future for an array, vector or span of requests, which it takes over. each(index, status)
// runs for every request as it succeeds.
template <class Range> future<void> from_requests(Range &&requests, unsigned flags = 0)
{
    return detail::start_set(mfut_from_requests, requests, flags, nullptr, nullptr);
}

template <class Range, class F, class = detail::if_each<F>>
future<void> from_requests(Range &&requests, F each, unsigned flags = 0)
{
    return detail::start_set(mfut_from_requests, requests, flags, std::move(each));
}

// The same for one round of persistent requests, which stay the caller's.
template <class Range> future<void> startall(Range &requests, unsigned flags = 0)
{
    return detail::start_set(mfut_startall, requests, flags, nullptr, nullptr);
}

template <class Range, class F, class = detail::if_each<F>>
future<void> startall(Range &requests, F each, unsigned flags = 0)
{
    return detail::start_set(mfut_startall, requests, flags, std::move(each));
}

// Runs fn(view<T>, source) for every message that matches, until it throws or the future is
// cancelled. If fn returns a bool, false ends the future with success.
template <class T = std::byte, class F>
future<void> recv_each(int source, int tag, MPI_Comm comm, F fn)
{
    mfut_message_fn *each = [](const void *data, size_t size, int from, void *arg) {
        return detail::repeated<F>::call(arg, [&](F &f) {
            const view<T> items = detail::view_of<T>("mfut::recv_each", data, size);
            if constexpr (std::is_same_v<decltype(f(items, from)), bool>)
                return f(items, from);
            else
                return detail::call_for_effect(f, items, from);
        });
    };
    auto kept = detail::make_owned<detail::repeated<F>>(std::move(fn));
    const future<void> stream =
        detail::make<void>(mfut_recv_each, source, tag, comm, each, kept.get());
    return detail::repeated<F>::finish(stream, std::move(kept));
}

// A collective in which no rank knows who will send to it. `messages` has pairs of a rank and its
// items, as a std::map<int, std::vector<T>> does, and is kept until the future ends.
// fn(view<T>, source) runs for each message that comes.
template <class Messages, class F> future<void> exchange(Messages messages, MPI_Comm comm, F fn)
{
    using T = std::decay_t<decltype(*std::data(std::begin(messages)->second))>;
    using state = std::pair<Messages, F>;
    mfut_message_fn *each = [](const void *data, size_t size, int from, void *arg) {
        return detail::repeated<state>::call(arg, [&](state &s) {
            const view<T> items = detail::view_of<T>("mfut::exchange", data, size);
            return detail::call_for_effect(s.second, items, from);
        });
    };
    auto kept =
        detail::make_owned<detail::repeated<state>>(state(std::move(messages), std::move(fn)));
    std::vector<mfut_outgoing> list;
    for (const auto &[rank, items] : kept->callable().first)
        list.push_back({rank, std::data(items), std::size(items) * sizeof(T)});
    const future<void> round =
        detail::make<void>(mfut_exchange, list.data(), list.size(), comm, each, kept.get());
    return detail::repeated<state>::finish(round, std::move(kept));
}

// Sends a future's outcome once it has one. An exception arrives as an mfut::error with its text.
template <class T>
future<void> send_future(const future<T> &value, int dest, int tag, MPI_Comm comm)
{
    static_assert(detail::require_sendable_value<T>());
    // A future<void> may have been converted from one with a value, which is not to travel.
    if constexpr (std::is_void_v<T>)
        return detail::make<void>(mfut_send_future, value.then([] {}).handle(), dest, tag, comm);
    else
        return detail::make<void>(mfut_send_future, value.handle(), dest, tag, comm);
}

template <class T = void> future<T> recv_future(int source, int tag, MPI_Comm comm)
{
    static_assert(detail::require_sendable_value<T>());
    return detail::make<T>(mfut_recv_future, source, tag, comm);
}

} // namespace mfut

#endif
