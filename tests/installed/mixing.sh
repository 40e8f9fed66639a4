#!/bin/bash
# A copy of mfut that meets the other family of MPI says so, to the compiler or at run time.
#
# usage: mixing.sh BUILD_FOR_MPICH BUILD_FOR_OPEN_MPI
set -eu

sources=$(dirname "$0")
# shellcheck source=tests/installed/common.sh
. "$sources/common.sh"

# mpi_flags BUILD VARIABLE
mpi_flags() {
    sed -n "s/^$2 = //p" "$1/Makefile"
}

# fails_to_compile LIBDIR OTHER_BUILD
fails_to_compile() {
    local flags
    read -ra flags < <(mpi_flags "$2" MPI_CFLAGS)
    ! cc -fsyntax-only "${flags[@]}" -I"$(query "$1" --variable=includedir mfut)" \
        "$sources/wrappers.c"
}

# run_on_other_mpi LIBDIR OTHER_BUILD LIBRARY
run_on_other_mpi() {
    local cflags libs libdir=$1
    read -ra cflags < <(mpi_flags "$2" MPI_CFLAGS)
    read -ra libs < <(mpi_flags "$2" MPI_LIBS)
    cc "${cflags[@]}" "$sources/stranger.c" -o "$work/program" -Wl,--no-as-needed "${libs[@]}" \
        -L"$libdir" -l"$3" -lmfut -Wl,-rpath,"$libdir" -Wl,--allow-shlib-undefined &&
        "$2/tests/support/launch" 1 "$work/program"
}

# try_mixing NAME BUILD OTHER_NAME OTHER_BUILD
try_mixing() {
    local copy
    copy=$(install_copy "$2" "$work/${1// /}")
    expect "headers for $1 refuse the mpi.h of $3" "error.*this mfut was built for $1" \
        fails_to_compile "$copy" "$4"
    expect "mfut_init for $1 refuses a process on $3" \
        "^refused: .*built for $1, but the process runs on $3" run_on_other_mpi "$copy" "$4" mfut
    expect "the wrappers for $1 warn in a process on $3" \
        "^mfut-pmpi: .*built for $1" run_on_other_mpi "$copy" "$4" mfut-pmpi
}

if [ $# -ne 2 ]; then
    echo "usage: mixing.sh BUILD_FOR_MPICH BUILD_FOR_OPEN_MPI" >&2
    exit 2
fi
try_mixing MPICH "$1" "Open MPI" "$2"
try_mixing "Open MPI" "$2" MPICH "$1"
[ "$failures" -eq 0 ]
