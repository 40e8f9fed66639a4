#!/bin/bash
# Install a build, and link programs against the copy in each way that a user may.
#
# usage: linking.sh BUILD
set -eu

sources=$(dirname "$0")
# shellcheck source=tests/installed/common.sh
. "$sources/common.sh"

build=${1:?usage: linking.sh BUILD}
launch=$build/tests/support/launch

# build_and_run ROOT "MODULES" SOURCE [COMMAND THAT STARTS THE PROGRAM...]
build_and_run() {
    local root=$1 modules=$2 source=$3 flags
    shift 3
    read -ra flags < <(query "$root" --cflags --libs "$modules")
    cc "$source" -o "$work/program" -Wl,--as-needed "${flags[@]}" &&
        "$launch" 2 "$@" "$work/program"
}

# run_mlp ROOT DEVICE [OPTION OF PKG-CONFIG...]
run_mlp() {
    local root=$1 device=$2 flags
    shift 2
    read -ra flags < <(query "$root" "$@" --cflags --libs mfut-device)
    cc "$sources/../../examples/mlp.c" -o "$work/mlp" -Wl,--as-needed "${flags[@]}" -lm &&
        "$launch" 2 "$work/mlp" "$device"
}

# run_mlp_on_plugin ROOT
run_mlp_on_plugin() {
    local flags
    read -ra flags < <(query "$1" --cflags --libs mfut-device)
    cc -shared -fPIC "$sources/../../examples/backend_plugin.c" -o "$work/toy.so" "${flags[@]}" &&
        MFUT_BACKENDS=$work/toy.so run_mlp "$1" toy
}

install_copy "$build" "$work/shared"
kinds=(shared)
if [ -n "$(find "$work/shared" -name libmfut.a)" ]; then
    cp -a "$work/shared" "$work/static"
    find "$work/static" -name '*.so*' -delete
    kinds+=(static)
fi

by_default=absent
[ "$(query "$work/shared" --variable=mpi_family mfut)" = mpich ] || by_default=present

for kind in "${kinds[@]}"; do
    root=$work/$kind
    expect "$kind: MPI_Waitall drives callbacks after plain MPI_Init" '^waitall: ok on 2 ranks' \
        build_and_run "$root" mfut "$sources/waitall.c"
    expect "$kind: with mfut alone the wrappers are $by_default" "^wrappers: $by_default" \
        build_and_run "$root" mfut "$sources/wrappers.c"
    for modules in mfut-pmpi "mfut mfut-pmpi"; do
        expect "$kind: with $modules the wrappers are present" '^wrappers: present' \
            build_and_run "$root" "$modules" "$sources/wrappers.c"
    done
    expect "$kind: mfut-rpc alone links remote calls" '^rref_sharing: ok on 2 ranks' \
        build_and_run "$root" mfut-rpc "$sources/../../examples/rref_sharing.c"
done

root=$work/shared
expect "the wrappers can be preloaded" '^wrappers: present' \
    build_and_run "$root" mfut "$sources/wrappers.c" \
    env LD_PRELOAD="$(query "$root" --variable=preload mfut-pmpi)" \
    LD_LIBRARY_PATH="$(query "$root" --variable=libdir mfut)"
expect "an example builds and runs" '^allreduce: ok on 2 ranks' \
    build_and_run "$root" mfut "$sources/../../examples/allreduce.c"

if grep -qx "WITH_DEVICE_TRUE=''" "$build/config.log"; then
    expect "shared: mfut-device alone links tensors" '^mlp: ok on 2 ranks' run_mlp "$root" cpu
    expect "a backend builds out of the tree, and is loaded" '^mlp: ok on 2 ranks.* on toy:0' \
        run_mlp_on_plugin "$root"
    [ ! -d "$work/static" ] ||
        expect "static: mfut-device alone links tensors" '^mlp: ok on 2 ranks' \
            run_mlp "$work/static" cpu --static
fi
[ "$failures" -eq 0 ]
