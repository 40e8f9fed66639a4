#include "diagnostics/json.h"

#include <stdio.h>
#include <string.h>

/* The length of the well-formed sequence of several bytes at the start of `text`, or 0. */
static size_t sequence_length(const unsigned char *text, size_t size)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    if (text[0] < 0xc0 || text[0] >= 0xf8 || length > size)
        return 0;
    uint32_t point = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (text[i] & 0x3fU);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point >= least[length] && point <= 0x10ffff && !surrogate ? length : 0;
}

char *mfi_json_put_string(char *to, const char *text, size_t size)
{
    const unsigned char *bytes = (const unsigned char *)text;
    *to++ = '"';
    for (size_t i = 0; i < size;) {
        size_t length = bytes[i] < 0x80 ? 1 : sequence_length(bytes + i, size - i);
        if (length == 0 || bytes[i] < ' ') {
            to += sprintf(to, "\\u%04x", length ? bytes[i] : 0xfffdU);
            i++;
            continue;
        }
        if (bytes[i] == '"' || bytes[i] == '\\')
            *to++ = '\\';
        to = mempcpy(to, bytes + i, length);
        i += length;
    }
    *to++ = '"';
    return to;
}
