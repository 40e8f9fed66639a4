# Read the public headers into a list of declarations, for write_pages.awk.
#
# A declaration is a run of lines up to a blank one, with the comment that it begins with:
#
#   kind[i]      function, type, or constants for macros and unnamed enums
#   names[i]     what it declares, each name between spaces
#   comment[i]   without its markers; paragraphs and list items each on one line
#   code[i]      as it stands, but without MFUT_API and MFUT_PRINTF
#   header[i]    as in an #include
#
# The comment at the top of a header is about[header]. Files named *.map are export lists, which
# give module_of[function]. Errors are error_name[i] and error_text[i].

BEGIN { IDENTIFIER = "(mfut|MFUT)_[A-Za-z0-9_]+" }

function complain(text) {
    print FILENAME ":" FNR ": " text | "cat >&2"
    failed = 1
}

function add_comment_line(line) {
    sub(/^ *(\/\*\*?|\*\/$|\*) */, "", line)
    sub(/ *\*\/$/, "", line)
    if (line == "")
        paragraph_ended = 1
    else if (pending_comment == "")
        pending_comment = line
    else
        pending_comment = pending_comment (paragraph_ended || line ~ /^- / ? "\n" : " ") line
    if (line != "")
        paragraph_ended = 0
}

function first_name(text, pattern) {
    match(text, pattern)
    text = substr(text, RSTART, RLENGTH)
    return match(text, IDENTIFIER) ? " " substr(text, RSTART, RLENGTH) " " : ""
}

function constant_names(text,    found, rest) {
    while (match(text, /#define MFUT_[A-Z0-9_]+|MFUT_[A-Z0-9_]+ =/)) {
        rest = substr(text, RSTART + RLENGTH)
        found = found first_name(substr(text, RSTART, RLENGTH), IDENTIFIER)
        text = rest
    }
    return found
}

# Continuation lines stay under the opening parenthesis.
function without_attributes(text) {
    sub(/^MFUT_API /, "", text)
    sub(/[ \n]*MFUT_PRINTF\([^)]*\)/, "", text)
    gsub(/\n         /, "\n", text)
    return text
}

function declare(its_kind, its_names, its_code) {
    declarations++
    kind[declarations] = its_kind
    names[declarations] = its_names
    code[declarations] = its_code
    comment[declarations] = pending_comment
    header[declarations] = current_header
}

function end_declaration(    text, pattern) {
    text = pending_code
    if (text ~ /^MFUT_API /) {
        if (pending_comment == "")
            complain("this function needs a comment, from which its manual page is made")
        declare("function", first_name(text, IDENTIFIER "\\("), without_attributes(text))
    } else if (text ~ /^typedef/) {
        pattern = text ~ /[{]/ ? "[}] " IDENTIFIER ";" : IDENTIFIER "[(;]"
        declare("type", first_name(text, pattern), text)
    } else if (text ~ /^(enum|#define)/ && text !~ /MFUT_ERROR_LIST/) {
        declare("constants", constant_names(text), text)
    } else if (text ~ /^#ifndef/ && !(current_header in about)) {
        about[current_header] = pending_comment
    }
    pending_code = pending_comment = ""
}

FNR == 1 { end_declaration() }

FILENAME ~ /\.map$/ {
    if ($1 ~ /^mfut_[a-z0-9_]+;$/) {
        module = FILENAME
        gsub(/.*\/|\.map$/, "", module)
        module_of[substr($1, 1, length($1) - 1)] = module
    }
    next
}

FNR == 1 {
    current_header = FILENAME
    sub(/.*include\//, "", current_header)
    headers[++header_count] = current_header
}

current_header == "mfut.h" && /^#include </ { in_mfut_h[substr($2, 2, length($2) - 2)] = 1 }

/^ *X\(MFUT_ERR_/ {
    split($0, parts, /[(,]/)
    error_name[++error_count] = parts[2]
    split($0, parts, "\"")
    error_text[error_count] = parts[2]
}

in_comment || (/^\/\*/ && pending_code == "") {
    add_comment_line($0)
    in_comment = $0 !~ /\*\/$/
    next
}

/^$/ && !in_braces {
    end_declaration()
    next
}

{
    pending_code = pending_code (pending_code == "" ? "" : "\n") $0
    if ($0 ~ /^(typedef|enum).*[{]$/)
        in_braces = 1
    else if ($0 ~ /^[}]/)
        in_braces = 0
    if (pending_code ~ /^MFUT_API / && $0 ~ /;$/)
        end_declaration()
}
