#include "common.h"

#include <mfut/backend.h>

extern const mfut_backend table;
