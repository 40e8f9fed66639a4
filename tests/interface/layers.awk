# Print each #include that breaks the table of layers, each folder that only one side has, and each
# circle of includes. A source file and its header count as one.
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
    } else if (uses ~ /the core/) {
        is_library[folder] = 1
        for (other in is_layer)
            may_use[folder, other] = other == folder || !(other in is_library)
    } else if (uses !~ /`|nothing/) {
        complain(FILENAME ": cannot tell what " folder " uses from \"" uses "\"")
    }
    while (match(uses, /`[a-z_]+`/)) {
        used = substr(uses, RSTART + 1, RLENGTH - 2)
        uses = substr(uses, RSTART + RLENGTH)
        if (!(used in is_layer))
            complain(FILENAME ": " folder " uses " used ", which is not above it in the table")
        for (other in is_layer)
            if (may_use[used, other])
                may_use[folder, other] = 1
    }
}

# The public headers of another library count as its folder, for the core.
function folder_of(path) {
    if (path ~ /^mfut\/(rpc|device|backend)\.h$/ && !(folder in is_library))
        return path ~ /rpc/ ? "rpc" : "device"
    return path ~ /\// ? substr(path, 1, index(path, "/") - 1) : ""
}

function module_of(path) {
    sub(/\.[ch]$/, "", path)
    return path
}

function look_for_circle(module, route,    count, included, i) {
    if (visit[module] == "open")
        complain("a circle of includes:" substr(route, index(route " ", " " module " ")) " " module)
    if (visit[module])
        return
    visit[module] = "open"
    count = module in includes ? split(includes[module], included, " ") : 0
    for (i = 1; i <= count; i++)
        look_for_circle(included[i], route " " module)
    visit[module] = "done"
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
    module = module_of(substr(FILENAME, length("src/") + 1))
}

/^[ \t]*#[ \t]*include/ {
    where = FILENAME ":" FNR ": "
    path = match($0, /[<"][^>"]*/) ? substr($0, RSTART + 1, RLENGTH - 1) : ""
    if (path == "" || path ~ /^[.\/]|\.\.|^src\//)
        complain(where "write the path of a header as it is under src/")
    else if (folder_of(path) in is_layer && !may_use[folder, folder_of(path)])
        complain(where folder " may not include " path)
    else if (folder_of(path) == folder && module_of(path) != module)
        includes[module] = includes[module] " " module_of(path)
}

END {
    for (module in includes)
        look_for_circle(module, "")
    for (folder in is_layer)
        if (!(folder in has_sources))
            complain("the table has " folder ", but src/ has not")
    exit failed
}
