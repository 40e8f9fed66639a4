# Print each #include that breaks the table of layers, and each folder that only one side has.
#
# usage, at the top of the sources: awk -f layers.awk docs/architecture.md SOURCE...

function complain(text) {
    print text
    failed = 1
}

# A row may name only folders above it, so that what those use is known already.
function read_row(folder, uses,    other, used) {
    is_layer[folder] = may_use[folder, folder] = 1
    if (uses ~ /all of the above/) {
        for (other in is_layer)
            may_use[folder, other] = 1
    } else if (uses ~ /public and extension headers/) {
        is_library[folder] = 1
    } else if (uses !~ /`|nothing/) {
        complain(FILENAME ": cannot tell what " folder " uses from \"" uses "\"")
    }
    while (match(uses, /`[a-z_]+`/)) {
        used = substr(uses, RSTART + 1, RLENGTH - 2)
        uses = substr(uses, RSTART + RLENGTH)
        if (!(used in is_layer))
            complain(FILENAME ": " folder " uses " used ", which is not above it in the table")
        for (other in is_layer)
            if ((used, other) in may_use)
                may_use[folder, other] = 1
    }
}

# The public headers of another library count as its folder, for the core.
function folder_of(path) {
    if (path ~ /^mfut\/(rpc|device|backend)\.h$/ && !(folder in is_library))
        return path ~ /rpc/ ? "rpc" : "device"
    return path ~ /\// ? substr(path, 1, index(path, "/") - 1) : ""
}

FILENAME ~ /\.md$/ {
    if (/^#/)
        in_section = /^## Layers/
    if (in_section && /^\| `/) {
        cells = split($0, cell, "|")
        gsub(/[ `]/, "", cell[2])
        read_row(cell[2], cell[cells - 1])
    }
    next
}

FNR == 1 {
    split(FILENAME, parts, "/")
    folder = parts[2]
    if (!(folder in is_layer) && !(folder in has_sources))
        complain("src/" folder " is not in the table")
    has_sources[folder] = 1
}

/^[ \t]*#[ \t]*include/ {
    where = FILENAME ":" FNR ": "
    path = match($0, /[<"][^>"]*/) ? substr($0, RSTART + 1, RLENGTH - 1) : ""
    if (path == "" || path ~ /^[.\/]|\.\.|^src\//)
        complain(where "write the path of a header as it is under src/")
    else if (folder_of(path) in is_layer && !((folder, folder_of(path)) in may_use))
        complain(where folder " may not include " path)
}

END {
    for (folder in is_layer)
        if (!(folder in has_sources))
            complain("the table has " folder ", but src/ has not")
    exit failed
}
