#include "resident.h"
#include "bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

double resident_bytes(void)
{
    char line[128], *second_field;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof line, file))
        die("cannot read /proc/self/statm");
    fclose(file);
    (void)strtol(line, &second_field, 10);
    return strtod(second_field, NULL) * (double)sysconf(_SC_PAGESIZE);
}
