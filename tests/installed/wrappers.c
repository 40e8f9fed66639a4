/* Says whether the wrappers are in the process. It calls none of them, as a program would whose
 * waits are all in its libraries, so a linker sees no reason of its own to keep them. */
#include <mfut.h>
#include <stdio.h>

int main(void)
{
    MPI_Init(NULL, NULL);
    if (mfut_init(NULL) != MFUT_SUCCESS)
        puts(mfut_last_error());
    else if (mfut_driven_by() & MFUT_DRIVEN_BY_POINT_TO_POINT)
        puts("wrappers: present");
    else
        puts("wrappers: absent");
    MPI_Finalize();
    return 0;
}
