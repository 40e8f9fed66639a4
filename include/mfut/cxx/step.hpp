// Running a callable as the function of a future. Include <mfut.hpp>.
#ifndef MFUT_CXX_STEP_HPP
#define MFUT_CXX_STEP_HPP

#include <mfut/cxx/lender.hpp>
#include <mfut/cxx/value.hpp>

namespace mfut::detail
{

// Ends `result`, a future of T, with what `call` returns.
template <class T, class Call> void deliver(mfut_future *result, Call call)
{
    if constexpr (is_future<decltype(call())>)
        check(mfut_set_from(result, call().handle()));
    else if constexpr (std::is_void_v<T>)
        call();
    else
        set_value<T>(result, call());
}

// A value that can be copied is lent to whatever accepts that. One that cannot is lent only to a
// parameter that is declared as a const reference, and otherwise moved out.
template <class T, class F> constexpr bool borrows()
{
    if constexpr (is_copyable<T>)
        return std::is_invocable_v<F &, const T &>;
    else
        return std::is_same_v<parameter_for_t<F, T>, const T &>;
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

    static int run(F &fn, mfut_future *parent, mfut_future *result)
    {
        reader<T> value;
        const int code = value.open(parent);
        if (code == MFUT_SUCCESS)
            deliver<value_type>(result, [&] { return call_with_value(fn, value); });
        return code;
    }
};

template <class T, class F> struct on_any_outcome {
    static_assert(std::is_invocable_v<F &, future<T>>, "the function of always takes the future");
    using returned = std::invoke_result_t<F &, future<T>>;
    using value_type = unwrapped_t<returned>;

    static int run(F &fn, mfut_future *parent, mfut_future *result)
    {
        deliver<value_type>(result, [&] { return fn(future<T>::share(parent)); });
        return MFUT_SUCCESS;
    }
};

template <class T, class F> struct on_failure {
    static constexpr bool takes_any = std::is_invocable_v<F &, const std::exception_ptr &>;
    using caught =
        std::conditional_t<takes_any, std::exception_ptr, std::decay_t<first_parameter_t<F>>>;
    static_assert(std::is_invocable_v<F &, std::add_lvalue_reference_t<const caught>>,
                  "the function of recover takes a std::exception_ptr, or a const reference to the "
                  "type that it catches");
    using returned = std::invoke_result_t<F &, const caught &>;
    using value_type = T;
    static_assert(is_future<returned> ? std::is_convertible_v<returned, future<T>>
                                      : std::is_convertible_v<returned, T>,
                  "the function of recover returns the future's type, or a future of that");

    static int run(F &fn, mfut_future *parent, mfut_future *result)
    {
        const int code = reader<void>().open(parent);
        if (code == MFUT_SUCCESS)
            return mfut_set_from(result, parent);
        const std::exception_ptr thrown = exception_of(parent, code);
        if constexpr (takes_any) {
            deliver<T>(result, [&] { return fn(thrown); });
        } else {
            try {
                std::rethrow_exception(thrown);
            } catch (const caught &e) {
                deliver<T>(result, [&] { return fn(e); });
            } catch (...) {
                return code;
            }
        }
        return MFUT_SUCCESS;
    }
};

// The mfut_then_fn of a step, for each place that its callable can be in.

template <class Step, class F>
int run_in_pointer(mfut_future *parent, mfut_future *result, void *pointer) noexcept
{
    F fn = from_bytes<F>(&pointer);
    return guarded(result, [&] { return Step::run(fn, parent, result); });
}

template <class Step, class F>
int run_owned(mfut_future *parent, mfut_future *result, void *fn) noexcept
{
    return run_once<typename Step::returned, F>(parent, result, fn,
                                                [&](F &f) { return Step::run(f, parent, result); });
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
