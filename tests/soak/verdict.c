/* Saying what went wrong. */
#include "soak.h"

#include <stdarg.h>
#include <stdlib.h>

static void print_complaint(const char *format, va_list arguments)
{
    char text[1024];
    vsnprintf(text, sizeof text, format, arguments);
    fprintf(stderr, "soak: rank %d, after %zu rounds: %s\n", world_rank, rounds_done(), text);
}

void complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_complaint(format, arguments);
    va_end(arguments);
}

/* Not every thread may call MPI_Abort. The launcher ends the other ranks. */
void give_up(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_complaint(format, arguments);
    va_end(arguments);
    _Exit(EXIT_FAILURE);
}

void must_succeed(int code, const char *call, const char *file, int line)
{
    if (code)
        give_up("%s:%d: %s gave %d: %s", file, line, call, code, mfut_last_error());
}
