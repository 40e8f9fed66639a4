# shellcheck shell=sh
# Launches as TAP results, for Automake's driver. Source this at the top of a build tree.

launches=0
failures=0

# try_launch TITLE PATTERN RANKS PROGRAM [ARGUMENT...]
#
# A launch passes if it exits with 0 and a line of its stdout matches PATTERN, which shows that the
# program did its work. Exit status 77 is a skip, for the reason on the last line of stdout. An
# example must also leave no failure unseen, neither its own nor one of the library's own futures.
#
# Stdout is left in $output and stderr in $errors. Stderr goes past the launcher, which forwards it
# in pieces that can end in the middle of a line. Open MPI's then joins such a piece to stdout.
try_launch() {
    title=$1 pattern=$2
    shift 2
    launches=$((launches + 1))
    status=0
    errors_file=$(mktemp)
    output=$(LAUNCH_STDERR=$errors_file tests/support/launch "$@" 2>>"$errors_file") || status=$?
    errors=$(cat "$errors_file")
    rm -f "$errors_file"
    printf '%s\n' "$output" ${errors:+"$errors"} | sed 's/^/# /'

    case $2:$status:$errors in
    examples/*:0:*"nobody looked"*) status=unseen ;;
    esac
    case $status in
    unseen) reason="a failure went unseen" ;;
    0)
        if printf '%s\n' "$output" | grep -q -- "$pattern"; then
            checks=$(printf '%s\n' "$output" | sed -n 's/^100%: Checks: \([0-9]*\),.*/\1/p')
            echo "ok $launches - $title${checks:+ ($checks tests)}"
            return
        fi
        reason="no line matches '$pattern'"
        ;;
    77)
        echo "ok $launches - $title # SKIP $(printf '%s\n' "$output" | tail -n 1)"
        return
        ;;
    124) reason="timed out" ;;
    *) reason="exit status $status" ;;
    esac
    echo "not ok $launches - $title: $reason"
    failures=$((failures + 1))
}

# has_module NAME: whether the build has that library, such as mfut-rpc.
has_module() {
    sed -n 's/^MODULES =.*/& /p' Makefile | grep -q " $1 "
}

# skip_all REASON: the whole report, in place of any launch.
skip_all() {
    echo "1..0 # SKIP $1"
    exit 0
}

# Ends the report, and fails if a launch did, or if there was none.
finish() {
    if [ "$launches" -eq 0 ]; then
        echo "Bail out! Nothing was launched."
        return 1
    fi
    echo "1..$launches"
    [ "$failures" -eq 0 ]
}
