#!/bin/bash
# How configure finds the CUDA toolkit, or says why it cannot. The toolkit is a stand-in, so that
# this needs none, and does not depend on how the machine's is laid out.
#
# usage: cuda_toolkit.sh, after autoreconf, with what mfut-device needs installed
set -eu
unset CDPATH

sources=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/installed/common.sh
. "$sources/common.sh"

export CONFIG_SHELL=/bin/sh PATH=$work/bin:$PATH
# A real toolkit in CPATH would come ahead of the stand-in. In C_INCLUDE_PATH it comes after.
export C_INCLUDE_PATH=${CPATH-}:${C_INCLUDE_PATH-}
unset NVCC CPATH
headers=$work/toolkit/targets/any/include
mkdir -p "$work"/{bin,include,build} "$headers"
echo 'typedef struct context *CUcontext;' >"$headers/cuda.h"
# Where the headers would be if the toolkit were around this nvcc.
echo '#error the header of another toolkit' >"$work/include/cuda.h"

# configure_with NVCC_COMMAND [CONFIGURE_ARGUMENT...]: prints the summary and the toolkit's flags.
configure_with() {
    printf '#!/bin/sh\n%s\n' "$1" >"$work/bin/nvcc"
    chmod +x "$work/bin/nvcc"
    (cd "$work/build" && "$sources/../../configure" --disable-{cxx,fortran,opencl} "${@:2}" &&
        grep '^CUDA_CPPFLAGS\|^NVCCFLAGS' Makefile)
}

# refused COMMAND...
refused() {
    ! "$@"
}

makes_fatbin='case " $* " in *" -fatbin "*) exit 0 ;; esac'
lists='case $* in *--list-gpu-code) exec printf "sm_%s\n" 75 80 86 103 100 90 90a ;; esac'
working="$makes_fatbin; $lists; unset C_INCLUDE_PATH
exec cc -x c -nostdinc -I $headers \"\$@\""

# This nvcc needs one option, and writes that as its fatbin.
fatbin_follows_nvcc() {
    local target=src/device/backends/kernels_fatbin.inc name
    for name in first second; do
        configure_with "[ \$2 != -x ] || { echo \$1 >${target%_*}.fatbin; exit; }; shift; $working" \
            NVCC="nvcc $name" && make -s -C "$work/build" $target || return
    done
    sed 's/^/made by /' "$work/build/${target%_*}.fatbin"
}

expect "the headers are those that nvcc uses, wherever it stands" \
    "^CUDA_CPPFLAGS = -isystem $headers\$" configure_with "$working" --enable-cuda
expect "there is machine code for each generation, and PTX for the oldest" \
    '^NVCCFLAGS = -arch=compute_75 -code=sm_75,sm_80,sm_90,sm_100,compute_75 ' \
    cat "$work/build/Makefile"
expect "NVCCFLAGS chooses other architectures" '^NVCCFLAGS = -arch=sm_86$' \
    configure_with "$working" NVCCFLAGS=-arch=sm_86
expect "an nvcc that fails costs only the CUDA backend" '^    cuda  *no (needs an nvcc that works' \
    configure_with 'exit 1'
expect "and fails --enable-cuda, with the reason" \
    "error: --enable-cuda needs an nvcc that works.* $work/bin/nvcc" \
    refused configure_with 'exit 1' --enable-cuda
expect "NVCC may be a bare name with options, and a change of it makes the fatbin again" \
    '^made by second' fatbin_follows_nvcc
echo '#error not for C' >"$headers/cuda.h"
expect "a cuda.h that the C compiler refuses is not used" '^    cuda  *no (needs a cuda.h' \
    configure_with "$working"
rm "$headers/cuda.h"
expect "a toolkit without cuda.h is told from one that does not work" \
    'folder of cuda.h\.\.\. none' refused configure_with "$working" --enable-cuda
[ "$failures" -eq 0 ]
