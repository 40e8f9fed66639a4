#include "common.h"

extern int provided;
