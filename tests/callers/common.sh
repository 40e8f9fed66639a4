# shellcheck shell=sh
# For the scripts that build programs in the ways that users do, and see whether their MPI calls
# drive futures. Source this at the top of a build tree. CC and its flags come from make.

# shellcheck source=tests/support/tap.sh
. "${srcdir:-.}/tests/support/tap.sh"

[ "${TEST_MODE:-inline}" = inline ] || skip_all "these cases choose for themselves what drives"
[ -f .libs/libmfut.so ] || skip_all "the build has no shared libraries"
unset MFUT_INTERCEPT MFUT_PROGRESS

# setting NAME: its value in the Makefile.
setting() {
    sed -n "s/^$1 = *//p" Makefile
}

here=${srcdir:-.}/tests/callers
work=$(mktemp -d "$PWD/tests/callers/work.XXXXXX")
trap 'rm -rf "$work"' EXIT
mpi_libs=$(setting MPI_LIBS)
mfut=$PWD/.libs/libmfut.so

# build OUTPUT ARGUMENT...: what is named is linked in that order, whether or not it is used.
build() {
    target=$work/$1
    shift
    case $target in
    *.so) set -- -shared -fPIC "$@" ;;
    *.o) set -- -c -fPIC "$@" ;;
    esac
    # shellcheck disable=SC2086 # lists of words
    case $target in
    *.o) ;;
    *) set -- -Wl,--no-as-needed,-z,lazy,-rpath,"$PWD/.libs" "$@" $mpi_libs -ldl -lm ;;
    esac
    # shellcheck disable=SC2086 # lists of words
    $CC -std=c11 -D_GNU_SOURCE -pthread $COMMON_CFLAGS -Iinclude -I"${srcdir:-.}/include" \
        $MPI_CPPFLAGS -o "$target" "$@" || {
        echo "Bail out! $target could not be built."
        exit 1
    }
}

# finds TITLE FINDINGS COMMAND...
finds() {
    name=$1 findings=$2
    shift 2
    try_launch "$name" "^\(.* \)\?found: $findings\$" 1 "$@"
}

# drives TITLE FINDINGS COMMAND...: and without binding it does not, which shows that the case
# depends on it.
drives() {
    case_name=$1 bound=$2
    shift 2
    finds "$case_name" "$bound" "$@"
    finds "$case_name, unbound" "$(echo "$bound" | sed 's/driven/undriven/g')" \
        env MFUT_INTERCEPT=off "$@"
}

# skip TITLE REASON
skip() {
    launches=$((launches + 1))
    echo "ok $launches - $1 # SKIP $2"
}

build service.o "$here/service.c"
build service.so "$work/service.o" "$mfut"
