#!/bin/bash
# Build a program that uses mfut.hpp against an installed copy, by pkg-config and by CMake, and run it.
#
# usage: installed.sh BUILD [LIBDIR]
#
# LIBDIR is where the build's libraries were installed. Without it, a temporary copy is.
set -eu

sources=$(dirname "$0")
# shellcheck source=tests/installed/common.sh
. "$sources/../installed/common.sh"

build=${1:?usage: installed.sh BUILD [LIBDIR]}
libdir=${2:-$(install_copy "$build" "$work/root")}

by_pkg_config() {
    local flags
    read -ra flags < <(query "$libdir" --cflags --libs mfut)
    c++ -std=c++17 -o "$work/listing" "$sources/listing.cpp" "${flags[@]}" &&
        "$build/tests/support/launch" 2 "$work/listing"
}

by_cmake() {
    # The project's make is no part of the make that may have started this.
    unset MAKEFLAGS MAKELEVEL
    cmake -Werror=dev -S "$sources" -B "$work/project" -DPACKAGE="$libdir/cmake/mfut" &&
        cmake --build "$work/project" && "$build/tests/support/launch" 2 "$work/project/listing"
}

expect "mfut.hpp, by pkg-config" '^listing: ok on 2 ranks' by_pkg_config
if command -v cmake >/dev/null; then
    expect "mfut.hpp, by CMake" '^listing: ok on 2 ranks' by_cmake
else
    echo "SKIP: mfut.hpp, by CMake: there is no cmake"
fi
[ "$failures" -eq 0 ]
