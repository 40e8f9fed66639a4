/* Any bytes as a JSON string. */
#ifndef MFUT_DIAGNOSTICS_JSON_H
#define MFUT_DIAGNOSTICS_JSON_H

#include "base/compiler.h"

enum { JSON_MOST_PER_BYTE = 6 };

/* Writes the string with its two quotes, and gives the end. Bytes that are not UTF-8 become the
 * replacement character. */
char *mfi_json_put_string(char *to, const char *text, size_t size);

#endif
