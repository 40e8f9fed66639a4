#include "common.h"

#include <mfut/rpc.h>
