// What the header asks about types. Include <mfut.hpp>.
#ifndef MFUT_CXX_TRAITS_HPP
#define MFUT_CXX_TRAITS_HPP

#include <cstddef>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

namespace mfut
{

template <class T = void> class future;

namespace detail
{

// The value of the future that a callback's result becomes.
template <class R> struct unwrapped : std::false_type {
    using type = R;
};
template <class T> struct unwrapped<future<T>> : std::true_type {
    using type = T;
};
template <class R> using unwrapped_t = typename unwrapped<std::decay_t<R>>::type;
template <class R> inline constexpr bool is_future = unwrapped<std::decay_t<R>>::value;

// A standard container claims to be copyable whatever it holds, so this looks inside.
template <class T, class = void> struct copyable : std::is_copy_constructible<T> {
};
template <class T>
struct copyable<T, std::enable_if_t<!is_future<T> && !std::is_same_v<T, typename T::value_type> &&
                                    std::is_object_v<typename T::value_type>>>
    : std::conjunction<std::is_copy_constructible<T>, copyable<typename T::value_type>> {
};
template <class A, class B>
struct copyable<std::pair<A, B>> : std::conjunction<copyable<A>, copyable<B>> {
};
template <class... T> struct copyable<std::tuple<T...>> : std::conjunction<copyable<T>...> {
};
template <class... T> struct copyable<std::variant<T...>> : std::conjunction<copyable<T>...> {
};
template <class T> inline constexpr bool is_copyable = copyable<T>::value;

// Whether a copy of an object's bytes, in the library's memory, is as good as the object.
template <class T>
inline constexpr bool
    is_plain = std::is_trivially_copyable_v<T> &&std::is_copy_constructible_v<T> &&
               alignof(T) <= alignof(std::max_align_t);

// The function type of a callable that is no template and has no overloads, or else void.
template <class R, class... A> auto function_type(R (*)(A...)) -> R (*)(A...);
template <class R, class C, class... A> auto function_type(R (C::*)(A...)) -> R (*)(A...);
template <class R, class C, class... A> auto function_type(R (C::*)(A...) const) -> R (*)(A...);
template <class F> auto function_type(const F &) -> decltype(function_type(&F::operator()));

template <class F, class = void> struct signature {
    using type = void;
};
template <class F> struct signature<F, std::void_t<decltype(function_type(std::declval<F>()))>> {
    using type = std::remove_pointer_t<decltype(function_type(std::declval<F>()))>;
};
template <class F> using signature_t = typename signature<F>::type;

template <class Signature> struct first_parameter {
    using type = void;
};
template <class R, class A, class... Rest> struct first_parameter<R(A, Rest...)> {
    using type = A;
};
template <class F> using first_parameter_t = typename first_parameter<signature_t<F>>::type;

// The same for a callable that is given a T, and may be a generic lambda.
template <class F, class T, class = void> struct parameter_for {
    using type = first_parameter_t<F>;
};
template <class F, class T>
struct parameter_for<F, T, std::void_t<decltype(function_type(&F::template operator()<T>))>> {
    using type = first_parameter_t<decltype(&F::template operator()<T>)>;
};
template <class F, class T> using parameter_for_t = typename parameter_for<F, T>::type;

// Whether an object's own bytes are, or may be, the buffer that it offers.
template <class T> inline constexpr bool holds_inline = std::is_trivially_copyable_v<T>;
template <class... T> inline constexpr bool holds_inline<std::basic_string<T...>> = true;

template <class T, class = void> inline constexpr bool has_data = false;
template <class T>
inline constexpr bool has_data<T, std::void_t<decltype(std::declval<T &>().data())>> = true;

} // namespace detail
} // namespace mfut

#endif
