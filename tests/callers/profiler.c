/* A profiler that counts the calls that a program makes, and those with which mfut polls. With
 * -DLOOKS_UP it finds MPI's functions by dlsym as it is loaded, which is out of binding's reach. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static int waits, receives, polls;

#ifdef LOOKS_UP
static int (*next_wait)(MPI_Request *, MPI_Status *);

__attribute__((constructor)) static void look_up(void)
{
    void *symbol = dlsym(RTLD_NEXT, "MPI_Wait");
    memcpy(&next_wait, &symbol, sizeof symbol);
}
#else
#define next_wait PMPI_Wait
#endif

int MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    waits++;
    return next_wait(request, status);
}

int MPI_Recv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
             MPI_Status *status)
{
    receives++;
    return PMPI_Recv(buf, count, datatype, source, tag, comm, status);
}

int MPI_Irecv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    polls++;
    return PMPI_Irecv(buf, count, datatype, source, tag, comm, request);
}

int MPI_Test(MPI_Request *request, int *flag, MPI_Status *status)
{
    polls++;
    return PMPI_Test(request, flag, status);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int MPI_Testsome(int count, MPI_Request requests[], int *ended, int indices[],
                 MPI_Status statuses[])
{
    polls++;
    return PMPI_Testsome(count, requests, ended, indices, statuses);
}

int MPI_Testall(int count, MPI_Request requests[], int *flag, MPI_Status statuses[])
{
    polls++;
    return PMPI_Testall(count, requests, flag, statuses);
}

int MPI_Iprobe(int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status)
{
    polls++;
    return PMPI_Iprobe(source, tag, comm, flag, status);
}

/* The program's own line follows on this one. */
int MPI_Finalize(void)
{
    int error = PMPI_Finalize();
    printf("waits=%d receives=%d others=%d ", waits, receives, polls);
    return error;
}
