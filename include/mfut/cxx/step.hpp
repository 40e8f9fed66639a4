// Running a callable as the function of a future. Include <mfut.hpp>.
#ifndef MFUT_CXX_STEP_HPP
#define MFUT_CXX_STEP_HPP

#include <mfut/cxx/closure.hpp>
#include <mfut/cxx/value.hpp>

namespace mfut::detail
{

// The future of the coroutine that was the last to suspend on this thread. It is only compared.
inline thread_local const mfut_future *last_suspended = nullptr;

// Ends `result`, a future of T, with what `call` returns. Gives true if that is the future of a
// coroutine which has suspended: if it is a lambda, it still uses its captures.
template <class T, class Call> bool deliver(mfut_future *result, Call call)
{
    using returned = decltype(call());
    if constexpr (is_future<returned>) {
        last_suspended = nullptr;
        const future<T> source = call();
        const bool is_coroutine = source.handle() == last_suspended;
        check(mfut_set_from(result, source.handle()));
        return is_coroutine;
    } else if constexpr (std::is_void_v<T>) {
        call();
        return false;
    } else {
        set_value<T>(result, call());
        return false;
    }
}

// A value that can be copied is lent to whatever accepts that. One that cannot is lent only to a
// parameter that is declared as a reference, and otherwise moved out.
template <class T, class F> constexpr bool borrows()
{
    if constexpr (is_copyable<T>)
        return std::is_invocable_v<F &, const T &>;
    else
        return std::is_same_v<first_parameter_t<F>, const T &>;
}

template <class T, class F> auto call_with_value(F &fn, [[maybe_unused]] const reader<T> &value)
{
    if constexpr (std::is_void_v<T>) {
        static_assert(std::is_invocable_v<F &>, "a function after a future<void> takes nothing");
        return fn();
    } else if constexpr (borrows<T, F>()) {
        return fn(value.look());
    } else if constexpr (std::is_invocable_v<F &, T>) {
        return fn(value.take());
    } else {
        static_assert(std::is_invocable_v<F &>,
                      "a function after a future<T> takes a T, a const T &, or nothing");
        return fn();
    }
}

// For callbacks that have no future of their own. Gives true, for "go on".
template <class F, class... Args> bool call_for_effect(F &fn, const Args &...args)
{
    static_assert(std::is_void_v<decltype(fn(args...))>,
                  "this function returns nothing: it fails by throwing, and is not waited for");
    fn(args...);
    return true;
}

// The kinds of step. Each has the type that its callable returns, and a `run` that does the work of
// an mfut_then_fn and may throw. Returning the parent's code passes its failure on.

template <class T, class F> struct on_success {
    using returned = decltype(call_with_value(std::declval<F &>(), std::declval<reader<T> &>()));
    using value_type = unwrapped_t<returned>;

    static int run(F &fn, mfut_future *parent, mfut_future *result, bool &is_coroutine)
    {
        reader<T> value;
        const int code = value.open(parent);
        if (code == MFUT_SUCCESS)
            is_coroutine = deliver<value_type>(result, [&] { return call_with_value(fn, value); });
        return code;
    }
};

template <class T, class F> struct on_any_outcome {
    static_assert(std::is_invocable_v<F &, future<T>>, "the function of always takes the future");
    using returned = std::invoke_result_t<F &, future<T>>;
    using value_type = unwrapped_t<returned>;

    static int run(F &fn, mfut_future *parent, mfut_future *result, bool &is_coroutine)
    {
        is_coroutine = deliver<value_type>(result, [&] { return fn(future<T>::share(parent)); });
        return MFUT_SUCCESS;
    }
};

template <class T, class F> struct on_failure {
    static constexpr bool takes_any = std::is_invocable_v<F &, const std::exception_ptr &>;
    using caught =
        std::conditional_t<takes_any, std::exception_ptr, std::decay_t<first_parameter_t<F>>>;
    static_assert(
        !std::is_void_v<caught>,
        "the function of recover takes a std::exception_ptr, or the type that it catches");
    using returned = std::invoke_result_t<F &, const caught &>;
    using value_type = T;
    static_assert(std::is_convertible_v<unwrapped_t<returned>, T>,
                  "the function of recover returns the future's type, or a future of that");

    static int run(F &fn, mfut_future *parent, mfut_future *result, bool &is_coroutine)
    {
        const int code = reader<void>().open(parent);
        if (code == MFUT_SUCCESS)
            return mfut_set_from(result, parent);
        const std::exception_ptr thrown = exception_of(parent, code);
        if constexpr (takes_any) {
            is_coroutine = deliver<T>(result, [&] { return fn(thrown); });
        } else {
            try {
                std::rethrow_exception(thrown);
            } catch (const caught &e) {
                is_coroutine = deliver<T>(result, [&] { return fn(e); });
            } catch (...) {
                return code;
            }
        }
        return MFUT_SUCCESS;
    }
};

// The mfut_then_fn of a step, for each place that its callable can be in.

template <class Step, class F>
int run_borrowed(mfut_future *parent, mfut_future *result, void *fn) noexcept
{
    bool is_coroutine = false;
    return guarded(result,
                   [&] { return Step::run(*static_cast<F *>(fn), parent, result, is_coroutine); });
}

template <class Step, class F>
int run_in_pointer(mfut_future *parent, mfut_future *result, void *pointer) noexcept
{
    F fn = from_bytes<F>(&pointer);
    return run_borrowed<Step, F>(parent, result, std::addressof(fn));
}

// The captures go at once where they can: a callback on the result would keep every past step of a
// loop alive. With no memory for that callback, a coroutine's captures are never destroyed.
template <class Step, class F>
int run_owned(mfut_future *parent, mfut_future *result, void *fn) noexcept
{
    bool is_coroutine = false;
    const int code = guarded(
        result, [&] { return Step::run(*static_cast<F *>(fn), parent, result, is_coroutine); });
    if (is_coroutine)
        mfut_defer(result, destroy<F>, fn);
    else
        destroy<F>(fn);
    return code;
}

template <template <class, class> class Kind, class T, class Given>
auto attach(mfut_future *parent, Given &&given)
{
    using F = std::decay_t<Given>;
    using step = Kind<T, F>;
    mfut_future *child;
    if constexpr (fits_in_pointer<F> && !is_future<typename step::returned>) {
        check(mfut_then(parent, run_in_pointer<step, F>, to_pointer<F>(given), &child));
    } else {
        owned<F> fn = make_owned<F>(std::forward<Given>(given));
        check(mfut_then(parent, run_owned<step, F>, fn.get(), &child));
        static_cast<void>(fn.release());
    }
    return future<typename step::value_type>::adopt(child);
}

} // namespace mfut::detail

#endif
