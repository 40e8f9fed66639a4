# Turn the C blocks of a Markdown page into C files: FOLDER/fragments.c, and FOLDER/LINE.c for each
# block that starts with its own #include and so stands alone. C++ and Fortran blocks become
# FOLDER/LINE.cpp and FOLDER/LINE.f90 as they are, for the tests of those languages.
#
# usage: awk -v folder=FOLDER -f extract.awk PAGE
#
# Fragments follow each other in one file. Definitions stay at file scope, where later fragments can
# use them, and the statements after them get a function around them.

function put_lines(first, last, file,    i) {
    print "#line " (start + first) " \"" FILENAME "\"" >file
    for (i = first; i <= last; i++)
        print line[i] >file
}

# Gives the last line of the block's definitions, or 0.
function end_of_definitions(    i, last, inside) {
    for (i = 1; i <= count; i++) {
        if (line[i] ~ /^([{]$|(static|typedef) |(struct|enum) [a-z_ ]*[{]$)/)
            inside = 1
        if (inside && line[i] ~ /^[}]|^(static|typedef) .*;/) {
            last = i
            inside = 0
        }
    }
    return last + 0
}

function put_block(    file, definitions) {
    if (stands_alone) {
        put_lines(1, count, folder "/" start ".c")
        return
    }
    file = folder "/fragments.c"
    definitions = end_of_definitions()
    put_lines(1, definitions, file)
    print "int block_at_line_" start "(void) {" >file
    put_lines(definitions + 1, count, file)
    print "return 0; }" >file
}

/^ *(```|~~~)/ && !start {
    start = FNR
    count = stands_alone = 0
    language = $0
    gsub(/[ `~]/, "", language)
    if (language !~ /^(c|cpp|fortran|sh|text|console|json|cmake)$/) {
        print FILENAME ":" FNR ": no test covers this block: mark it c, cpp, fortran, sh or text"
        failed = 1
    }
    next
}

/^ *(```|~~~)/ {
    if (language == "c")
        put_block()
    else if (language == "cpp")
        put_lines(1, count, folder "/" start ".cpp")
    else if (language == "fortran")
        for (i = 1; i <= count; i++)
            print line[i] >(folder "/" start ".f90")
    start = 0
}

start {
    line[++count] = $0
    if (/^#include/)
        stands_alone = 1
}

END {
    if (start)
        print FILENAME ":" start ": this block has no end"
    exit failed || start
}
