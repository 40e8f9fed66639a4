#include "base/notice.h"

#include <string.h>

_Atomic int mfi_world_rank;

void mfi_copy_printable(char *to, size_t size, const char *text)
{
    const unsigned char *from = (const unsigned char *)text;
    size_t length = strnlen(text, size);
    bool is_cut = length == size;
    if (is_cut) {
        length = size - sizeof "...";
        for (int back = 0; back < 3 && (from[length] & 0xc0) == 0x80; back++)
            length--;
    }
    for (size_t i = 0; i < length; i++) {
        bool is_c1 = from[i] == 0xc2 && from[i + 1] >= 0x80 && from[i + 1] < 0xa0;
        *to++ = (char)(is_c1 || from[i] < ' ' || from[i] == 0x7f ? '?' : from[i]);
        i += is_c1;
    }
    (void)stpcpy(to, is_cut ? "..." : "");
}
