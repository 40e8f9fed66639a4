#!/bin/bash
# The C++ is formatted, passes clang-tidy, and is free of warnings with g++ and clang++, as C++17 and
# as C++20. Templates are only checked where they are used, so the suite stands in for the header.
#
# usage, at the top of a build tree: lint.sh TOP_OF_THE_SOURCES FLAG...
set -u -o pipefail

top=${1:?usage: lint.sh TOP_OF_THE_SOURCES FLAG...}
shift
flags=("$@")
warnings=(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wsign-conversion -Wcast-qual -Wundef
    -Wold-style-cast -Wnon-virtual-dtor -Wextra-semi -Wformat=2 -Werror)
suite=$top/tests/cxx/suite.cpp
programs=("$top"/examples/*.cpp "$top"/tests/bench/cxx_chain.cpp
    "$top"/tests/cxx/{allocations,c_callback,listing,throwing_handler}.cpp)

check_warnings() {
    local status=0 compiler standard
    for compiler in g++ clang++; do
        for standard in c++17 c++20; do
            $compiler -std=$standard -fsyntax-only "${warnings[@]}" "${flags[@]}" "$suite" || status=1
        done
    done
    return $status
}

# tidy STANDARD FILE...
tidy() {
    clang-tidy --quiet --config-file="$top/tests/cxx/.clang-tidy" "${@:2}" -- -std="$1" "${flags[@]}" 2>&1 |
        sed '/^[0-9]* warnings\? generated/d'
}

status=0
tidy c++20 "$suite" &
suite_job=$!
check_warnings || status=1
tidy c++17 "${programs[@]}" || status=1
clang-format --dry-run --Werror "$top"/include/mfut.hpp "$top"/include/mfut/cxx/*.hpp \
    "$top"/tests/cxx/*.?pp "${programs[@]}" || status=1
wait $suite_job || status=1
exit $status
