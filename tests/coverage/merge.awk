# Merge gcov's listings, and print the line coverage of each file of src/ and of all.
#
# A source can be compiled into several libraries, and a header into many objects. A line counts
# once, and as covered if any copy of it ran.
#
# variables: top, the sources' path with a final slash; minimum, in percent; uncovered, the file
# that gets the lines that never ran

BEGIN {
    FS = ":"
}

$2 + 0 == 0 && $3 == "Source" {
    path = substr($0, index($0, ":Source:") + length(":Source:"))
    file = substr(path, length(top) + 1)
    counted = index(path, top "src/") == 1
    next
}

# A line of code starts with its count, or with ##### if that is zero.
counted && $1 ~ /^ *([0-9]+\*?|#####|=====)$/ {
    line = file ":" ($2 + 0)
    if (!(line in text)) {
        text[line] = substr($0, length($1 $2) + 3)
        lines[file]++
        all_lines++
    }
    if ($1 + 0 > 0 && !(line in has_run)) {
        has_run[line] = 1
        covered[file]++
        all_covered++
    }
}

# Rounded down, so that a figure under the minimum never prints as the minimum.
function row(name, part, whole) {
    return sprintf("%-36s %6d %7d %6.1f%%", name, whole, whole - part, int(1000 * part / whole) / 10)
}

function write_uncovered(    line, sorted) {
    sorted = "sort -t : -k 1,1 -k 2,2n >'" uncovered "'"
    printf "" | sorted
    for (line in text)
        if (!(line in has_run))
            print line ":" text[line] | sorted
    close(sorted)
}

END {
    if (!all_lines) {
        print "No object with coverage notes was compiled from " top "src." >"/dev/stderr"
        exit 1
    }
    write_uncovered()

    printf "%-36s %6s %7s %7s\n", "File", "Lines", "Missed", "Covered"
    fflush()
    for (file in lines)
        print row(file, covered[file], lines[file]) | "sort"
    close("sort")
    print row("total", all_covered, all_lines)
    print "The missed lines are in " uncovered "."

    if (100 * all_covered < minimum * all_lines) {
        print "Line coverage is under " minimum "%." >"/dev/stderr"
        exit 1
    }
}
