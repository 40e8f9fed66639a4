#!/bin/bash
# Link programs against an installed copy, in each way that pkg-config offers a user.
#
# usage: linking.sh BUILD [LIBDIR]
#
# LIBDIR is where the build's libraries were installed. Without it, a temporary copy is.
set -eu

sources=$(dirname "$0")
examples=$sources/../../examples
# shellcheck source=tests/installed/common.sh
. "$sources/common.sh"

build=${1:?usage: linking.sh BUILD [LIBDIR]}
libdir=${2:-$(install_copy "$build" "$work/root")}
launch=$build/tests/support/launch

# compile shared|static "MODULES" SOURCE
compile() {
    local flags compiler=(cc)
    [[ $3 != *.cpp ]] || compiler=(c++ -std=c++11)
    read -ra flags < <(flags_for "$1" "$2")
    "${compiler[@]}" "$3" -o "$work/program" -Wl,--as-needed "${flags[@]}" -lm &&
        is_linked "$1" "$work/program"
}

# build_and_run shared|static "MODULES" SOURCE [ARGUMENT...]
build_and_run() {
    compile "$1" "$2" "$3" && "$launch" 2 "$work/program" "${@:4}"
}

run_with_preloaded_wrappers() {
    compile shared mfut "$sources/wrappers.c" &&
        "$launch" 2 env LD_PRELOAD="$(query "$libdir" --variable=preload mfut-pmpi)" \
            LD_LIBRARY_PATH="$libdir" "$work/program"
}

run_mlp_on_plugin() {
    local flags
    read -ra flags < <(flags_for shared mfut-device)
    cc -shared -fPIC "$examples/backend_plugin.c" -o "$work/toy.so" "${flags[@]}" &&
        MFUT_BACKENDS=$work/toy.so build_and_run shared mfut-device "$examples/mlp.c" toy
}

# try_core shared|static
try_core() {
    expect "$1: halo builds and runs" '^halo: ok on 2 ranks' \
        build_and_run "$1" mfut "$examples/halo.c" 64 20 0
    expect "$1: MPI_Waitall drives callbacks after plain MPI_Init" '^waitall: ok on 2 ranks' \
        build_and_run "$1" mfut "$sources/waitall.c"
    expect "$1: with mfut alone the wrappers are present" "^wrappers: present" \
        build_and_run "$1" mfut "$sources/wrappers.c"
    if command -v c++ >/dev/null; then
        expect "$1: a C++ program runs, with the version that pkg-config gives" \
            "^then: ok with mfut $(query "$libdir" --modversion mfut)\$" \
            build_and_run "$1" mfut "$sources/then.cpp"
    else
        echo "SKIP: $1: a C++ program runs: there is no c++"
    fi
}

# try_wrappers shared|static
try_wrappers() {
    local modules
    local -x MFUT_INTERCEPT=off
    expect "$1: unbound, the wrappers are absent" '^wrappers: absent' \
        build_and_run "$1" mfut "$sources/wrappers.c"
    for modules in mfut-pmpi "mfut mfut-pmpi"; do
        expect "$1: with $modules the wrappers are present" '^wrappers: present' \
            build_and_run "$1" "$modules" "$sources/wrappers.c"
    done
    [ "$1" = static ] ||
        expect "the wrappers can be preloaded" '^wrappers: present' run_with_preloaded_wrappers
}

# try_rpc shared|static
try_rpc() {
    expect "$1: mfut-rpc alone links remote calls" '^rref_sharing: ok on 2 ranks' \
        build_and_run "$1" mfut-rpc "$examples/rref_sharing.c"
}

# try_device shared|static
try_device() {
    expect "$1: mfut-device alone links tensors" '^mlp: ok on 2 ranks' \
        build_and_run "$1" mfut-device "$examples/mlp.c" cpu
    [ "$1" = static ] ||
        expect "a backend builds out of the tree, and is loaded" '^mlp: ok on 2 ranks.* on toy:0' \
            run_mlp_on_plugin
}

if [ ! -f "$libdir/pkgconfig/mfut.pc" ]; then
    echo "FAIL: there is no $libdir/pkgconfig/mfut.pc: run make install first"
    exit 1
fi
kinds=$(kinds_of "$build")
for kind in ${kinds:?}; do
    try_core "$kind"
    ! has_module "$build" mfut-pmpi || try_wrappers "$kind"
    ! has_module "$build" mfut-rpc || try_rpc "$kind"
    ! has_module "$build" mfut-device || try_device "$kind"
done
[ "$failures" -eq 0 ]
