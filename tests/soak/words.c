/* Data that any rank can make and check. */
#include "soak.h"

#include <stdlib.h>

static uint64_t word_at(uint64_t first, size_t index)
{
    return first + index * 0x9e3779b97f4a7c15;
}

uint64_t *new_words(uint64_t first, size_t count)
{
    uint64_t *words = malloc(count * sizeof *words);
    require(words);
    for (size_t i = 0; i < count; i++)
        words[i] = word_at(first, i);
    return words;
}

bool are_words(const void *data, size_t size, uint64_t first, size_t count)
{
    const uint64_t *words = data;
    if (size != count * sizeof *words)
        return false;
    for (size_t i = 0; i < count; i++)
        if (words[i] != word_at(first, i))
            return false;
    return true;
}

uint64_t word_of(const mfut_future *f)
{
    const void *data;
    size_t size;
    must(mfut_value(f, &data, &size));
    require(size == sizeof(uint64_t));
    return *(const uint64_t *)data;
}

int set_word(mfut_future *f, uint64_t word)
{
    return mfut_set_result(f, &word, sizeof word);
}

int add_one(mfut_future *parent, mfut_future *result, void *unused)
{
    (void)unused;
    return set_word(result, word_of(parent) + 1);
}
