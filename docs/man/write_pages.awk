# Write a manual page for each function that read_headers.awk has found, and mfut(7).
#
# usage: awk -v folder=FOLDER -v version=VERSION -f read_headers.awk -f write_pages.awk \
#            EXPORT_LIST... HEADER...

function put(line) {
    print line >page
}

function bare(name) {
    gsub(/ /, "", name)
    return name
}

function escaped(text,    parts, count, i) {
    count = split(text, parts, /\\/)
    text = parts[1]
    for (i = 2; i <= count; i++)
        text = text "\\e" parts[i]
    return text ~ /^[.']/ ? "\\&" text : text
}

# Prose, with the names of mfut and MPI in bold.
function put_text(text,    done) {
    text = escaped(text)
    while (match(text, /(mfut|MFUT|MPI)_[A-Za-z0-9_]+/)) {
        done = done substr(text, 1, RSTART - 1) "\\fB" substr(text, RSTART, RLENGTH) "\\fP"
        text = substr(text, RSTART + RLENGTH)
    }
    put(done text)
}

function put_paragraphs(text,    lines, count, i) {
    count = split(text, lines, "\n")
    for (i = 1; i <= count; i++) {
        if (sub(/^- /, "", lines[i]))
            put(".IP \\(bu 2")
        else if (i > 1)
            put(".PP")
        put_text(lines[i])
    }
}

function put_code(text,    lines, count, i) {
    put(".nf")
    count = split(text, lines, "\n")
    for (i = 1; i <= count; i++) {
        lines[i] = escaped(lines[i])
        gsub(/-/, "\\-", lines[i])
        put(lines[i])
    }
    put(".fi")
}

# The headers are 100 columns wide, and a page has about 70.
function narrow_prototype(text,    indent, parts, count, i, line, done) {
    gsub(/\n */, " ", text)
    indent = index(text, "(") > 32 ? 8 : index(text, "(")
    count = split(text, parts, ", ")
    line = parts[1]
    for (i = 2; i <= count; i++) {
        if (length(line ", " parts[i]) < 70) {
            line = line ", " parts[i]
        } else {
            done = done line ",\n"
            line = sprintf("%" indent "s", "") parts[i]
        }
    }
    return done line
}

function narrow_comment(text,    words, count, i, line, done) {
    count = split(text, words, " ")
    line = "    " words[1]
    for (i = 2; i <= count; i++) {
        if (length(line " " words[i]) > 70 && i < count) {
            done = done line "\n"
            line = "     *"
        }
        line = line " " words[i]
    }
    return done line
}

# In a type that is too wide, the comment of each member goes above it.
function narrow_type(text,    lines, count, i, line, wide, done) {
    if (text !~ /[{]/)
        return text ~ /^typedef/ ? narrow_prototype(text) : text
    gsub(/\n +\* /, " ", text)
    gsub(/,\n         +/, ", ", text)
    count = split(text, lines, "\n")
    for (i = 1; i <= count; i++)
        wide = wide || length(lines[i]) > 70
    for (i = 1; i <= count; i++) {
        line = lines[i]
        if (wide && match(line, / *\/\*.*/)) {
            line = substr(line, 1, RSTART - 1)
            done = done narrow_comment(substr(lines[i], RSTART)) "\n"
            if (line == "")
                continue
        }
        done = done (line ~ /\(/ ? narrow_prototype(line) : line) (i < count ? "\n" : "")
    }
    return done
}

function begin_page(name, section, summary) {
    page = folder "/" name "." section
    put(".\\\" Made from the comments in mfut's headers. Change those, and not this.")
    put(".TH " name " " section " \"\" \"mfut " version "\" \"mfut manual\"")
    put(".nh\n.ad l\n.SH NAME")
    sub(/\.$/, "", summary)
    put(name " \\- " escaped(summary))
}

function include_line(name) {
    return "#include <" (name in in_mfut_h ? "mfut.h" : name) ">"
}

function put_build_command(module) {
    put(".PP")
    put_code("cc app.c $(pkg-config --cflags --libs " module ")")
}

# Marks what a text names. As in "a set of MFUT_DRIVEN_BY flags", a prefix names a group.
function mark_mentioned(text,    name, i) {
    while (match(text, IDENTIFIER)) {
        name = substr(text, RSTART, RLENGTH)
        text = substr(text, RSTART + RLENGTH)
        if (name in declaration_of)
            mark(declaration_of[name])
        else if (name ~ /^MFUT_/)
            for (i = 1; i <= declarations; i++)
                if (index(names[i], " " name "_"))
                    mark(i)
    }
}

# A type brings those that it is made of. Flags are the last unnamed enum before their use.
function mark(i) {
    if (i in marked)
        return
    marked[i] = 1
    if (kind[i] == "function" && i != subject)
        return
    mark_mentioned(code[i])
    if (code[i] ~ /[ (]flags[,;)]/) {
        while (i > 1 && code[i] !~ /^enum/)
            i--
        mark(i)
    }
}

function put_marked(title, wanted,    i) {
    for (i = 1; i <= declarations; i++) {
        if (!(i in marked) || kind[i] != wanted)
            continue
        put(title == "" ? ".PP" : ".SH " title)
        title = ""
        put_code(narrow_type(code[i]))
        if (comment[i] != "") {
            put(".RS 4")
            put_paragraphs(comment[i])
            put(".RE")
        }
    }
}

function put_see_also(    i) {
    put(".SH SEE ALSO")
    for (i = 1; i <= declarations; i++)
        if (i in marked && kind[i] == "function" && i != subject)
            put(".BR " bare(names[i]) " (3),")
    put(".BR mfut (7)")
}

function without_include_hint(text) {
    sub(/ Include <mfut.h>\./, "", text)
    return text
}

function write_function(i,    text, errors, summary) {
    subject = i
    split("", marked)
    mark(i)
    mark_mentioned(comment[i])

    summary = text = comment[i]
    sub(/\n.*/, "", summary)
    sub(/\. .*/, "", summary)
    if (match(text, /\nErrors: /)) {
        errors = substr(text, RSTART + RLENGTH)
        text = substr(text, 1, RSTART - 1)
        gsub(/; MFUT_ERR_/, ";\nMFUT_ERR_", errors)
        gsub(/; others /, ";\nothers ", errors)
    }

    begin_page(bare(names[i]), 3, tolower(substr(summary, 1, 1)) substr(summary, 2))
    put(".SH SYNOPSIS")
    put_code(include_line(header[i]) "\n\n" narrow_prototype(code[i]))
    put_build_command(module_of_header[header[i]])
    put(".SH DESCRIPTION")
    put_paragraphs(text)
    if (errors != "") {
        put(".SH ERRORS")
        put_paragraphs(errors "\nErrors that any call can give are in mfut(7).")
    }
    put_marked("TYPES", "type")
    put_marked("CONSTANTS", "constants")
    if (about[header[i]] ~ /\n/) {
        put(".SH NOTES")
        put_paragraphs(without_include_hint(about[header[i]]))
    }
    put_see_also()
    close(page)
}

function put_functions_of(name,    text, i) {
    put(".SS <" name ">")
    text = without_include_hint(about[name])
    sub(/\n.*/, "", text)
    put_text(text " Its pkg-config module is " module_of_header[name] ".")
    for (i = 1; i <= declarations; i++) {
        if (kind[i] == "function" && header[i] == name) {
            text = comment[i]
            sub(/\n.*/, "", text)
            put(".TP\n.BR " bare(names[i]) " (3)")
            put_text(text)
        }
    }
}

function write_overview(    summary, text, i) {
    summary = text = about["mfut.h"]
    gsub(/^mfut: |\n.*/, "", summary)
    sub(/^[^\n]*\n/, "", text)
    begin_page("mfut", 7, summary)
    put(".SH SYNOPSIS")
    put_code(include_line("mfut.h"))
    put_build_command("mfut")
    put(".SH DESCRIPTION")
    put_paragraphs(text)
    put(".SH ERRORS")
    for (i = 1; i <= error_count; i++) {
        put(".TP 22\n.B " error_name[i])
        put_text(error_text[i])
    }
    put(".SH FUNCTIONS")
    for (i = 1; i <= header_count; i++)
        if (headers[i] in module_of_header)
            put_functions_of(headers[i])
    close(page)
}

function index_declarations(    i, words, count) {
    for (i = 1; i <= declarations; i++) {
        for (count = split(names[i], words, " "); count > 0; count--)
            declaration_of[words[count]] = i
        if (bare(names[i]) in module_of)
            module_of_header[header[i]] = module_of[bare(names[i])]
    }
}

END {
    end_declaration()
    index_declarations()
    for (each = 1; each <= declarations; each++) {
        if (kind[each] != "function")
            continue
        if (header[each] in module_of_header) {
            write_function(each)
        } else {
            print header[each] ": add" names[each] "to an export list, src/*.map*" | "cat >&2"
            failed = 1
        }
    }
    write_overview()
    exit failed
}
