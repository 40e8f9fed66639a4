# shellcheck shell=sh
# The interface of a build, and its baseline. Source this at the top of a build tree.
#
# CC, AWK, MODULES, MPI_CPPFLAGS and srcdir come from make.

export LC_ALL=C
here=${srcdir:-.}/tests/interface

# headers_of MODULE: every header belongs to one, and a new one to mfut.
headers_of() {
    case $1 in
    mfut-pmpi) ;;
    mfut-rpc) echo mfut/rpc.h ;;
    mfut-device) printf '%s\n' mfut/backend.h mfut/device.h ;;
    mfut)
        (CDPATH='' cd "${srcdir:-.}/include" && printf '%s\n' mfut.h mfut/*.h mfut/*.h.in) |
            sed 's/\.in$//' | grep -vx 'mfut/\(rpc\|backend\|device\)\.h' | sort -u
        ;;
    esac
}

# declarations MODULE [FLAG OF THE PREPROCESSOR...]
declarations() {
    headers=$(headers_of "$1")
    [ -n "$headers" ] || return 0
    shift
    # shellcheck disable=SC2086 # the compiler, its flags and the headers are lists of words
    printf '#include <%s>\n' $headers |
        $CC -std=c11 -E -dD "$@" -Iinclude -I"${srcdir:-.}/include" $MPI_CPPFLAGS -x c - |
        $AWK -f "$here/declarations.awk" |
        awk -v wanted="$(printf ' %s ' $headers)" \
            'index(wanted, " " $1 " ") { sub(/^[^ ]* /, ""); print }'
}

# defined_names OPTION_OF_NM FILE: but for those that C reserves, such as a sanitizer's, and the
# compiler's references to them from its unwind tables.
defined_names() {
    nm --defined-only "$@" | awk 'NF == 3 && $2 != "A" && $3 !~ /^(DW\.ref\.)?_/ { print $3 }'
}

has_shared_libraries() {
    [ -f .libs/libmfut.so ]
}

# exports MODULE: each symbol, with @@ and its version if it has one.
exports() {
    defined_names -D ".libs/lib$1.so"
}

# symbols MODULE: as facts. The private ones count as one, whatever the release.
symbols() {
    has_shared_libraries || return 0
    objdump -p ".libs/lib$1.so" | sed -n 's/^ *SONAME */soname: /p'
    exports "$1" | sed -e "s/^mfi_.*@@MFUT_PRIVATE_$VERSION\$/mfi_*@@MFUT_PRIVATE_RELEASE/" \
        -e 's/^[^@]*$/&@@none/' -e 's/^\(.*\)@@/symbol \1: /'
}

# describe MODULE [FLAG OF THE PREPROCESSOR...]
describe() {
    { declarations "$@" && symbols "$1"; } | sort -u
}

# baseline MODULE: without what this build cannot have.
baseline() {
    absent='^#'
    has_shared_libraries || absent="$absent|^symbol|^soname"
    [ "$1" != mfut ] || grep -q '^#define MFUT_BUILT_FOR_MPICH' include/mfut/mpi_family.h ||
        absent="$absent|^symbol MPI_Finalize:"
    grep -q '^#define HAVE_MPI_ISEND_C' config.h || absent="$absent|^symbol MPI_.*_c:"
    grep -q '^#define HAVE_MPI_REQUEST_GET_STATUS_ALL' config.h ||
        absent="$absent|^symbol MPI_Request_get_status_"
    grep -q '^#define HAVE_MPI_PARRIVED' config.h ||
        absent="$absent|^symbol MPI_(Parrived|.*_init|Comm_idup_with_info):"
    grep -q '^#define MFUT_BUILT_FOR_OPEN' include/mfut/mpi_family.h ||
        absent="$absent|^symbol MPI_(I(all|b|ex|gather|neighbor|reduce|sca)|Comm_idup|.*_init:)"
    grep -Ev "$absent" "$here/$1.baseline" | sort
}

# compare BASELINE DESCRIPTION: two sorted files.
compare() {
    ! {
        comm -23 "$1" "$2" | sed 's/^/removed or changed, which breaks programs: /'
        comm -13 "$1" "$2" | sed 's/^/not recorded (if it is new, make record-interface): /'
    } | grep .
}
