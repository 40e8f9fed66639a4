# Print what programs compile in from mfut's headers, one fact a line, given the output of `cc -E -dD`.
#
# Each line starts with the header, and then says:
#
#   function NAME: PROTOTYPE       without the names of parameters
#   typedef NAME: DEFINITION
#   member TYPE.NAME: N: TYPE      the Nth member; order and types make the layout
#   struct TYPE: N members         or "grows", if it starts with struct_size
#   constant NAME: VALUE           of an enum
#   macro NAME: DEFINITION

function tidy(text) {
    gsub(/[ \t]+/, " ", text)
    gsub(/^ | $/, "", text)
    gsub(/\( /, "(", text)
    gsub(/ \)/, ")", text)
    gsub(/ ,/, ",", text)
    return text
}

# The name of a parameter follows a star or a word, and is no word of a type itself.
function without_names(text,    done, name) {
    while (match(text, /([*]|[A-Za-z0-9_] )[A-Za-z_][A-Za-z0-9_]*[,)[]/)) {
        done = done substr(text, 1, RSTART)
        name = substr(text, RSTART + 1, RLENGTH - 2)
        text = substr(text, RSTART + RLENGTH - 1)
        if (name ~ /^ ?(char|short|int|long|double|const)$/ || done ~ /[( ](const|struct|enum)$/ &&
            done !~ /[*]const$/)
            done = done name
    }
    return done text
}

function say(fact) {
    print header, fact
}

function last_word(text) {
    sub(/(\[[^]]*\])+$/, "", text)
    sub(/.*[^A-Za-z0-9_]/, "", text)
    return text
}

function say_constants(body,    items, count, i, parts, value) {
    value = -1
    count = split(body, items, ",")
    for (i = 1; i <= count; i++) {
        if (split(items[i], parts, "=") == 0 || tidy(parts[1]) == "")
            continue
        if (2 in parts)
            value = tidy(parts[2])
        else
            value = value ~ /^-?[0-9]+$/ ? value + 1 : value " + 1"
        if (value ~ /^\(-?[0-9]+\)$/)
            gsub(/[()]/, "", value)
        say("constant " tidy(parts[1]) ": " value)
    }
}

# Gives how many members there are after this declaration, which may have several.
function say_members(type, text, position,    items, count, i, base, name) {
    if (text ~ /\(/) {
        name = last_word(substr(text, 1, index(text, ")") - 1))
        say("member " type "." name ": " ++position ": " without_names(text))
        return position
    }
    count = split(text, items, ",")
    match(items[1], /[*A-Za-z0-9_]+(\[[^]]*\])*$/)
    base = substr(items[1], 1, RSTART - 1)
    items[1] = substr(items[1], RSTART)
    for (i = 1; i <= count; i++) {
        name = last_word(items[i])
        sub(name, "", items[i])
        say("member " type "." name ": " ++position ": " tidy(base items[i]))
    }
    return position
}

function say_struct(type, body,    items, count, i, members) {
    count = split(body, items, ";")
    for (i = 1; i < count; i++)
        members = say_members(type, tidy(items[i]), members)
    say("struct " type ": " (tidy(items[1]) == "size_t struct_size" ? "grows" : members " members"))
}

function say_declaration(text,    name, body) {
    text = tidy(text)
    sub(/ ?;$/, "", text)
    sub(/^__attribute__\(\(__visibility__\("default"\)\)\) /, "", text)
    sub(/ __attribute__\(\(__format__.*/, "", text)
    if (match(text, /[{].*[}]/)) {
        body = substr(text, RSTART + 1, RLENGTH - 2)
        text = substr(text, 1, RSTART) substr(text, RSTART + RLENGTH - 1)
        name = last_word(text)
        if (text ~ /^(typedef )?enum/)
            say_constants(body)
        else
            say_struct(name, body)
        if (name != "")
            say("typedef " name ": " text)
    } else if (text !~ /^struct [A-Za-z0-9_]+$/) { # which only announces another header's type
        name = last_word(text ~ /\(/ ? substr(text, 1, index(text, "(") - 1) : text)
        say((text ~ /^typedef/ ? "typedef " : "function ") name ": " without_names(text))
    }
}

# Some macros must exist, but rightly differ from one release, compiler or build to the next.
function say_macro(text,    name) {
    match(text, /^[A-Za-z0-9_]+(\([^)]*\))?/)
    name = substr(text, 1, RLENGTH)
    text = tidy(substr(text, RLENGTH + 1))
    if (name ~ /^MFUT_(API$|PRINTF|ERROR_LIST|VERSION_(MAJOR|MINOR|PATCH|STRING)$)/)
        say("macro " name ": varies")
    else if (name !~ /_H$|^MFUT_BUILT_FOR_|^MFUT_ERROR_ENUMERATOR/)
        say("macro " name ": " text)
}

/^# [0-9]+ "/ {
    ours = $0 ~ /include\/mfut(\/[a-z0-9_]+)?\.h"/
    if (ours) {
        header = $0
        gsub(/.*include\/|".*/, "", header)
    }
    next
}

!ours { next }

/^#define / { say_macro(substr($0, 9)) }

/^#/ { next }

{
    pending = pending " " $0
    depth += gsub(/[{]/, "{") - gsub(/[}]/, "}")
    if (depth == 0 && $0 ~ /; *$/) {
        say_declaration(pending)
        pending = ""
    }
}
