#include "base/options.h"

#include <string.h>

/* No version's struct will be larger, so a larger struct_size was never set. */
enum { LARGEST_STRUCT = 4096 };

static int read_size(const char *call, const void *theirs, size_t *size)
{
    memcpy(size, theirs, sizeof *size);
    if (*size >= sizeof *size && *size <= LARGEST_STRUCT && *size % sizeof *size == 0)
        return 0;
    return fail(MFUT_ERR_ARG, "%s: struct_size is %zu; set it to the sizeof the struct", call,
                *size);
}

int mfi_read_options(const char *call, const void *theirs, void *ours, size_t our_size)
{
    memset(ours, 0, our_size);
    if (!theirs)
        return 0;
    size_t size = 0;
    int code = read_size(call, theirs, &size);
    if (code)
        return code;
    for (size_t i = our_size; i < size; i++)
        if (((const char *)theirs)[i])
            return fail(MFUT_ERR_ARG,
                        "%s: struct_size is %zu and an option past byte %zu is set, which this "
                        "version of mfut does not know",
                        call, size, our_size);
    memcpy(ours, theirs, size < our_size ? size : our_size);
    return 0;
}

int mfi_write_stats(const char *call, void *theirs, const void *ours, size_t our_size)
{
    if (!theirs)
        return fail_null(call, "stats");
    size_t size = 0;
    int code = read_size(call, theirs, &size);
    if (code)
        return code;
    memset(theirs, 0, size);
    memcpy(theirs, ours, size < our_size ? size : our_size);
    memcpy(theirs, &size, sizeof size);
    return 0;
}
