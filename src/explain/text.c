#include "explain/text.h"

#include "explain/memory.h"

#include <limits.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

enum { BUCKET_BITS = 18 };

struct entry {
    struct entry *next;
    void *attachment;
    char text[];
};

static struct entry *buckets[1 << BUCKET_BITS];
static int most_messages = INT_MAX, left_out;

/* Gives the length of the character at `from`, or 0 if that is not UTF-8. */
static int decode(const unsigned char *from, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    int length = *from < 0x80 ? 1 : *from < 0xc0 ? 0 : *from < 0xe0 ? 2 : *from < 0xf0 ? 3 : 4;
    *code = length > 1 ? *from & 0xffU >> length : *from;
    for (int i = 1; i < length; i++) {
        if ((from[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (from[i] & 0x3fU);
    }
    bool is_surrogate = *code >= 0xd800 && *code < 0xe000;
    return *code < least[length] || *code > 0x10ffff || is_surrogate ? 0 : length;
}

/* Controls, and what breaks a line or turns the direction of writing. */
static bool is_control(uint32_t code)
{
    return code < ' ' || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static void clean(char *to, size_t size, const char *text)
{
    const char *last = to + size - sizeof "...." - sizeof "...";
    while (*text && to < last) {
        uint32_t code = 0;
        int length = decode((const unsigned char *)text, &code);
        if (length == 0 || is_control(code))
            *to++ = '?';
        else
            to = mempcpy(to, text, (size_t)length);
        text += length ? length : 1;
    }
    (void)stpcpy(to, *text ? "..." : "");
}

const char *printable(const char *text)
{
    char cleaned[PATH_MAX];
    uint64_t hash = 0;
    clean(cleaned, sizeof cleaned, text);
    size_t size = strlen(cleaned) + 1;
    for (size_t i = 0; i < size; i++)
        hash = (hash + (unsigned char)cleaned[i]) * UINT64_C(0x9e3779b97f4a7c15);
    struct entry **bucket = &buckets[hash >> (64 - BUCKET_BITS)];
    for (const struct entry *entry = *bucket; entry; entry = entry->next)
        if (strcmp(entry->text, cleaned) == 0)
            return entry->text;
    struct entry *entry = allocate(1, sizeof *entry + size);
    entry->next = *bucket;
    *bucket = entry;
    return memcpy(entry->text, cleaned, size);
}

void **attachment_of(const char *text)
{
    return &((struct entry *)((uintptr_t)text - offsetof(struct entry, text)))->attachment;
}

void limit_messages(int most)
{
    most_messages = most;
}

void leave_out(const char *path, const char *format, ...)
{
    if (left_out++ >= most_messages)
        return;
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "mfut-explain: %s: ", printable(path));
    vfprintf(stderr, format, arguments);
    fputs("; it is left out\n", stderr);
    va_end(arguments);
}

void count_unnamed_files(void)
{
    if (left_out > most_messages)
        fprintf(stderr, "mfut-explain: %d more are left out; --all names them\n",
                left_out - most_messages);
}
