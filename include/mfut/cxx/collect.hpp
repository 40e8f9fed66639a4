// One future for several. Include <mfut.hpp>.
#ifndef MFUT_CXX_COLLECT_HPP
#define MFUT_CXX_COLLECT_HPP

#include <mfut/cxx/future.hpp>

#include <array>
#include <initializer_list>
#include <iterator>
#include <vector>

namespace mfut
{
namespace detail
{

template <class Range>
using element_t = std::decay_t<decltype(*std::begin(std::declval<Range &>()))>;

template <class Range> using if_futures = std::enable_if_t<is_future<element_t<Range>>>;

// The futures are held, because a range may make each as it is asked for it.
template <class T, class Range> future<T> collect(decltype(mfut_collect_all) *how, Range &futures)
{
    std::vector<future<void>> held;
    std::vector<mfut_future *> handles;
    for (const auto &f : futures) {
        held.push_back(f);
        handles.push_back(f.handle());
    }
    return make<T>(how, handles.data(), handles.size());
}

// Gives the future of gather(inputs, count), which runs if all inputs have succeeded.
template <class T, T (*gather)(mfut_future *const *, size_t)>
future<T> gather_values(const future<void> &all)
{
    mfut_then_fn *run = [](mfut_future *parent, mfut_future *result, void *) {
        return guarded(result, [&] {
            mfut_future *const *inputs = nullptr;
            size_t count = 0;
            const int code = mfut_value(parent, nullptr, nullptr);
            if (code == MFUT_SUCCESS) {
                check(mfut_inputs(parent, &inputs, &count));
                set_value<T>(result, gather(inputs, count));
            }
            return code;
        });
    };
    return make<T>(mfut_then, all.handle(), run, nullptr);
}

template <class T> std::vector<T> gather_vector(mfut_future *const *inputs, size_t count)
{
    std::vector<T> values;
    values.reserve(count);
    for (size_t i = 0; i < count; i++)
        values.push_back(read<T>(inputs[i]).take());
    return values;
}

template <class T> using field_t = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

template <class T> field_t<T> take_field([[maybe_unused]] const mfut_future *input)
{
    if constexpr (std::is_void_v<T>)
        return {};
    else
        return read<T>(input).take();
}

template <class... T, size_t... I>
std::tuple<field_t<T>...> take_fields(mfut_future *const *inputs, std::index_sequence<I...>)
{
    return std::tuple<field_t<T>...>{take_field<T>(inputs[I])...};
}

template <class... T> std::tuple<field_t<T>...> gather_tuple(mfut_future *const *inputs, size_t)
{
    return take_fields<T...>(inputs, std::index_sequence_for<T...>());
}

} // namespace detail

// Ends when all inputs have, and fails as the first failed one in the list does. A range of
// future<T> gives a future<std::vector<T>>, and one of future<void> a future<void>.
template <class Range, class = detail::if_futures<Range>> auto when_all(Range &&futures)
{
    using T = detail::unwrapped_t<detail::element_t<Range>>;
    future<void> all = detail::collect<void>(mfut_collect_all, futures);
    if constexpr (std::is_void_v<T>)
        return all;
    else
        return detail::gather_values<std::vector<T>, detail::gather_vector<T>>(all);
}

template <class T> auto when_all(std::initializer_list<future<T>> futures)
{
    return when_all(std::vector<future<T>>(futures));
}

// Arguments give a future of a std::tuple, with std::monostate for each future<void>; or a
// future<void>, if they all are that.
template <class... T> auto when_all(const future<T> &...futures)
{
    const std::array<mfut_future *, sizeof...(T)> handles{futures.handle()...};
    future<void> all = detail::make<void>(mfut_collect_all, handles.data(), handles.size());
    if constexpr ((std::is_void_v<T> && ...))
        return all;
    else
        return detail::gather_values<std::tuple<detail::field_t<T>...>, detail::gather_tuple<T...>>(
            all);
}

// Gives the position of the first input to end, however that ended. The others go on.
template <class Range, class = detail::if_futures<Range>> future<size_t> when_any(Range &&futures)
{
    return detail::collect<size_t>(mfut_collect_any, futures);
}

template <class T> future<size_t> when_any(std::initializer_list<future<T>> futures)
{
    return detail::collect<size_t>(mfut_collect_any, futures);
}

template <class First, class... T>
future<size_t> when_any(const future<First> &first, const future<T> &...others)
{
    mfut_future *const handles[] = {first.handle(), others.handle()...};
    return detail::make<size_t>(mfut_collect_any, handles, std::size(handles));
}

} // namespace mfut

#endif
