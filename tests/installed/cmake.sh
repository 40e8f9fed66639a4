#!/bin/bash
# Build a CMake project against an installed copy, and run its programs.
#
# usage: cmake.sh BUILD [LIBDIR]
#
# LIBDIR is where the build's libraries were installed. Without it, a temporary copy is.
set -eu

sources=$(dirname "$0")
# shellcheck source=tests/installed/common.sh
. "$sources/common.sh"

build=${1:?usage: cmake.sh BUILD [LIBDIR]}
if ! command -v cmake >/dev/null || ! command -v c++ >/dev/null; then
    echo "SKIP: a CMake project builds: that needs cmake and c++"
    exit 0
fi
libdir=${2:-$(install_copy "$build" "$work/root")}

# run shared|static PROGRAM [ARGUMENT...]
run() {
    local program=$work/project/$1/$2
    is_linked "$1" "$program" && "$build/tests/support/launch" 2 "$program" "${@:3}"
}

kinds=$(kinds_of "$build")
parts=
for part in pmpi rpc device; do
    ! has_module "$build" mfut-$part || parts+="${parts:+;}$part"
done

mkdir "$work/documented"
# shellcheck disable=SC2016 # these are Markdown's backquotes
sed -n '/^```cmake/,/^```$/p' "$sources/../../docs/install.md" |
    grep -v '^```' >"$work/documented/CMakeLists.txt"
cp "$sources/../../examples/rref_sharing.c" "$work/documented/app.c"

# The project's make is no part of the make that may have started this.
unset MAKEFLAGS MAKELEVEL
quietly cmake -Werror=dev -S "$sources/project" -B "$work/project" -DPACKAGE="$libdir/cmake/mfut" \
    -DKINDS="${kinds//$'\n'/;}" -DPARTS="$parts" -DDOCUMENTED="$work/documented"
quietly cmake --build "$work/project" --parallel 2

run_unbound() {
    MFUT_INTERCEPT=off run "$@"
}

for kind in ${kinds:?}; do
    expect "CMake, $kind: mfut::mfut links a C++ program" '^then: ok' run "$kind" "then"
    expect "CMake, $kind: with mfut::mfut alone the wrappers are present" \
        "^wrappers: present" run "$kind" plain
    [[ $parts != *pmpi* ]] || expect "CMake, $kind: with mfut::pmpi the wrappers are present" \
        '^wrappers: present' run_unbound "$kind" wrapped
    [[ $parts != *rpc* ]] || expect "CMake, $kind: mfut::rpc alone links remote calls" \
        '^rref_sharing: ok on 2 ranks' run "$kind" rref_sharing
    [[ $parts != *device* ]] || expect "CMake, $kind: mfut::device alone links tensors" \
        '^mlp: ok on 2 ranks' run "$kind" mlp cpu
done
[[ $parts != *rpc* ]] || expect "CMake: the project in docs/install.md builds" \
    '^rref_sharing: ok on 2 ranks' "$build/tests/support/launch" 2 "$work/project/documented/app"
[ "$failures" -eq 0 ]
