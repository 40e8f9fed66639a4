#!/bin/bash
# Build and run a Fortran program against an installed copy, by pkg-config and by CMake.
#
# usage: installed.sh BUILD [LIBDIR]
#
# LIBDIR is where the build's libraries were installed. Without it, a temporary copy is.
set -eu

project=$(CDPATH='' cd "$(dirname "$0")" && pwd)/project
# shellcheck source=tests/installed/common.sh
. "$project/../../installed/common.sh"

build=${1:?usage: installed.sh BUILD [LIBDIR]}
if ! grep -q '^have_fortran = yes' "$build/Makefile"; then
    echo "SKIP: a Fortran program builds: the build has no Fortran"
    exit 0
fi
libdir=${2:-$(install_copy "$build" "$work/root")}
read -ra fc < <(query "$libdir" --variable=fc mfut-fortran)

# run shared|static PROGRAM
run() {
    is_linked "$1" "$2" && "$build/tests/support/launch" 2 "$2"
}

# by_pkg_config shared|static [FLAG...]
by_pkg_config() {
    local flags
    read -ra flags < <(flags_for "$1" mfut-fortran)
    (cd "$work" && "${fc[@]}" -O2 "${@:2}" "$project/unpack.F90" -o unpack -Wl,--as-needed \
        "${flags[@]}") && run "$1" "$work/unpack"
}

# by_cmake shared|static [FLAG...]
by_cmake() {
    local static=OFF
    [ "$1" = shared ] || static=ON
    # The project's make is no part of the make that may have started this.
    unset MAKEFLAGS MAKELEVEL
    FC=${fc[*]} cmake -Werror=dev -S "$project" -B "$work/cmake" -Dmfut_DIR="$libdir/cmake/mfut" \
        -Dmfut_USE_STATIC_LIBS=$static -DCMAKE_Fortran_FLAGS="${*:2}" &&
        cmake --build "$work/cmake" && run "$1" "$work/cmake/unpack"
}

ok='^unpack: ok on 2 ranks'
handles=integers choice=()
if grep -q '^have_mpi_f08 = yes' "$build/Makefile"; then
    handles=mpi_f08 choice=(-DMFUT_WITH_MPI_F08)
fi

kinds=$(kinds_of "$build")
for kind in ${kinds:?}; do
    expect "Fortran, $kind: pkg-config, with $handles" "$ok" by_pkg_config "$kind" "${choice[@]}"
    if command -v cmake >/dev/null; then
        expect "Fortran, $kind: CMake, with $handles" "$ok" by_cmake "$kind" "${choice[@]}"
    else
        echo "SKIP: Fortran, $kind: CMake: there is no cmake"
    fi
done
[ $handles = integers ] || expect "Fortran, $kind: pkg-config, with integers" "$ok" \
    by_pkg_config "$kind"
[ "$failures" -eq 0 ]
