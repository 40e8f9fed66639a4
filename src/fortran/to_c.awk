# Restate the declarations of the Fortran module in C.
#
# usage: awk [-v assertions=1] -f to_c.awk types.inc FILE.inc...
#
# The output is a header with the prototype of each bind(c) interface. With assertions=1 it also
# asserts that the module's constants, types and callbacks are those of the C headers.

BEGIN {
    c_type["integer(c_int)"] = "int"
    c_type["integer(c_int64_t)"] = "int64_t"
    c_type["integer(c_size_t)"] = "size_t"
    c_type["logical(c_bool)"] = "bool"
    c_type["real(c_double)"] = "double"
    c_type["type(c_ptr)"] = "void *"
    count = split("Comm Datatype Request Status", names, " ")
    for (i = 1; i <= count; i++)
        c_type["type(MPI_" names[i] ")"] = "MPI_Fint"

    print "/* Made by to_c.awk from the Fortran module. */"
    print "#include <ISO_Fortran_binding.h>\n#include <mfut/rpc.h>\n"
}

function translate(type) {
    if (!(type in c_type)) {
        print FILENAME ":" FNR ": to_c.awk does not know " type | "cat >&2"
        failed = 1
    }
    return c_type[type]
}

function assert(condition, subject) {
    if (assertions)
        print "_Static_assert(" condition ", \"" subject " differs in Fortran\");"
}

# Sets `attributes`, `base` and `entity`, and gives the number of entities.
function read_declaration(    halves) {
    split($0, halves, " :: ")
    attributes = base = halves[1]
    sub(/\).*/, ")", base)
    return split(halves[2], entity, ", ")
}

# A callback for a set of requests gets a Fortran status, so it is not the C type of that name.
function callback_name(name) {
    return name ~ /^mfut_each_fn/ ? "fortran_each_fn" : name
}

function parameter_type(name) {
    if (name ~ /\((:|\.\.)\)/ || base ~ /^character/)
        return "const CFI_cdesc_t *"
    if (base ~ /^procedure/)
        return callback_name(substr(base, 11, length(base) - 11)) " *"
    if (attributes ~ /value/)
        return (!label && name ~ /^(data|item)$/ ? "const " : "") translate(base) " "
    return translate(base) (attributes ~ /intent\(in\)/ ? " const *" : " *")
}

{
    sub(/ *!.*/, "")
    sub(/^ */, "")
    $0 = continued $0
    continued = ""
}

sub(/&$/, "") {
    continued = $0
    next
}

/, parameter ::/ {
    assert($(NF - 2) " == (" translate(substr($1, 1, length($1) - 1)) ")" $NF, $(NF - 2))
}

/^type, bind\(c\) ::/ {
    type = $NF
    c_type["type(" type ")"] = type
    members = member_names = size = ""
    next
}

type && /::/ {
    count = read_declaration()
    for (i = 1; i <= count; i++) {
        split(entity[i], words, " ")
        members = members " " translate(base) " " words[1] ";"
        member_names = member_names " " words[1]
        member_is_real[words[1]] = base ~ /^real/
        if (words[1] == "struct_size")
            size = words[3]
    }
}

/^end type/ {
    if (member_names == " ptr") {
        c_type["type(" type ")"] = type " *"
    } else if (assertions) {
        twin = "struct fortran_" type
        print twin " {" members " };"
        assert("sizeof(" type ") == sizeof(" twin ")", "the size of " type)
        if (size)
            assert("sizeof(" type ") == " size, "the struct_size of " type)
        count = split(member_names, names, " ")
        for (i = 1; i <= count; i++) {
            ours = "((" twin " *)0)->" names[i]
            theirs = "((" type " *)0)->" names[i]
            assert("offsetof(" type ", " names[i] ") == offsetof(" twin ", " names[i] ") && " \
                   "sizeof " theirs " == sizeof " ours " && " \
                   "_Generic(" theirs ", double: 1, default: 0) == " member_is_real[names[i]],
                   type "." names[i])
        }
    }
    type = ""
}

match($0, /(function|subroutine) [a-z0-9_]*\([^)]*\)/) {
    signature = substr($0, RSTART, RLENGTH - 1)
    result = signature ~ /^function/ ? translate($1 == "pure" ? $2 : $1) : "void"
    word_count = split(signature, word, /[ (,]+/)
    label = match($0, /name="[^"]*/) ? substr($0, RSTART + 6, RLENGTH - 6) : ""
    split("", type_of)
    next
}

signature && /::/ {
    count = read_declaration()
    for (i = 1; i <= count; i++) {
        name = entity[i]
        sub(/\(.*/, "", name)
        type_of[name] = parameter_type(entity[i])
    }
}

/^end (function|subroutine)/ {
    list = ""
    for (i = 3; i <= word_count && word[i] != ""; i++)
        list = list (list ? ", " : "") type_of[word[i]] word[i]
    if (label)
        print "MFUT_API " result " " label "(" (list ? list : "void") ");"
    else if (assertions || callback_name(word[2]) != word[2])
        print "typedef " result " " callback_name(word[2]) "(" list ");"
    signature = ""
}

END {
    exit failed
}
