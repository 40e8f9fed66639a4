#!/bin/bash
# Go from the sources to a running halo, outside the checkout, in both ways that a user may.
#
# usage: from_source.sh [CONFIGURE_ARGUMENT...]
#
# A clone of the checkout's HEAD is built with every optional part switched off, which needs MPICH.
# The tarball that it makes then goes through `make distcheck`, with the arguments given. To be
# quick, both builds are unoptimized and run only a few tests.
set -eu
unset CDPATH

sources=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/installed/common.sh
. "$sources/common.sh"

jobs=$(nproc)
export CONFIG_SHELL=/bin/sh MAKEFLAGS="-s -j$jobs"
few_tests=(check_LTLIBRARIES="tests/support/libharness.la tests/core/libcommon.la"
    check_PROGRAMS=tests/core/links TEST_LEVELS=first
    TESTS="tests/core/links tests/interface/baseline.test tests/docs/man_pages.test")
prefix=$work/prefix

install_clone() {
    git clone --quiet "file://$(git -C "$sources" rev-parse --show-toplevel)" "$work/clone" &&
        cd "$work/clone" && autoreconf --install &&
        ./configure --prefix="$prefix" --disable-{pmpi,rpc,device,fortran,explain,static} \
            CFLAGS=-O0 && make install
}

# Prints the files of the prefix that belong to an optional part.
no_part_is_installed() {
    ! find "$prefix" -printf '%P\n' |
        grep 'pmpi\|rpc\|rref\|device\|tensor\|backend\|fortran\|explain' && echo none
}

# The build is in the source tree, where .gitignore has the most to do.
clone_is_clean() {
    ! git status --porcelain | grep . && echo clean
}

tarball_is_complete() {
    make dist && mv mfut-*.tar.gz "$work" || return
    tar -tzf "$work"/mfut-*.tar.gz | cut -d / -f 2- >"$work/listed"
    ! git ls-files | grep -v '\(^\|/\)\.' | grep -vxFf "$work/listed" |
        sed 's/$/ is not in the tarball: add it to EXTRA_DIST/' | grep . && echo complete
}

# With the commands of docs/install.md, and with nothing left of the build.
run_halo() {
    cp examples/halo.c tests/support/launch "$work" && make clean || return
    # shellcheck disable=SC2046 # a list of words
    cc "$work/halo.c" -o "$work/halo" \
        $(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs mfut) -lm &&
        "$work/launch" 2 "$work/halo" 64 20 0
}

expect "a clone installs with its optional parts off" '^  mfut-rpc  *no (disabled)' install_clone
[ "$failures" -eq 0 ]
cd "$work/clone"
expect "nothing of those parts is installed" '^none' no_part_is_installed
expect "it passes tests without them" '^PASS: tests/core/links' make check "${few_tests[@]}"
expect "git ignores all that the build made" '^clean' clone_is_clean
expect "the tarball has every file of the clone" '^complete' tarball_is_complete
expect "installed from a clone, mfut builds and runs halo" '^halo: ok on 2 ranks' run_halo
expect "the tarball passes distcheck, and installed, builds and runs halo" \
    '^PASS: shared: halo builds and runs' \
    make distcheck DISTCHECK_CONFIGURE_FLAGS="CFLAGS=-O0 $*" "${few_tests[@]}"
[ "$failures" -eq 0 ]
