#include <mfut/version.h>

int mfut_version(void)
{
    return MFUT_VERSION;
}
