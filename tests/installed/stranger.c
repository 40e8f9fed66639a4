/* A program that reaches mfut without its headers, as it would through a library or a binding
 * that was built for another MPI. */
#include <mpi.h>
#include <stdio.h>

int mfut_init(const void *options);
const char *mfut_last_error(void);

int main(void)
{
    MPI_Init(NULL, NULL);
    if (mfut_init(NULL) != 0)
        printf("refused: %s\n", mfut_last_error());
    MPI_Finalize();
    return 0;
}
