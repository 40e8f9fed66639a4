#include "common.h"

#include <mfut/device.h>

extern const float *values;
extern int right;
