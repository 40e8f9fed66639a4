// mfut for C++17: typed futures that own their reference, over the C interface of <mfut.h>, whose
// rules hold here too. With C++20, a coroutine can await a future and return one.
//
// - A call that fails throws mfut::error.
// - An exception that leaves a callback fails that callback's future, and reading the future throws
//   it again.
// - Dropping a future neither waits nor cancels.
//
// Nothing in mfut::detail is for programs. docs/cpp.md is the manual.
#ifndef MFUT_HPP
#define MFUT_HPP

#if __cplusplus < 201703L
#error "<mfut.hpp> needs C++17 or later; compile with -std=c++17, or use <mfut.h>"
#endif

#include <mfut/cxx/bridge.hpp>
#include <mfut/cxx/collect.hpp>
#include <mfut/cxx/future.hpp>
#include <mfut/cxx/patterns.hpp>
#include <mfut/cxx/promise.hpp>
#include <mfut/cxx/runtime.hpp>
#include <mfut/cxx/work.hpp>

#if __has_include(<mfut/rpc.h>)
#include <mfut/cxx/rpc.hpp>
#endif

#if defined(__cpp_impl_coroutine) && __has_include(<coroutine>)
#define MFUT_HAS_COROUTINES 1
#include <mfut/cxx/coroutine.hpp>
#endif

#endif
