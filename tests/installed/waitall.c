/* Rank 1 answers from a callback, so the job ends only if MPI_Waitall runs it. */
#include <mfut.h>
#include <stdio.h>

static int answer(mfut_future *received, mfut_future *result, void *question)
{
    (void)received;
    (void)result;
    int doubled = 2 * *(int *)question;
    return MPI_Send(&doubled, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
}

int main(void)
{
    int rank, ranks, question = 0, reply = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    mfut_future *f;
    MPI_Request request;
    if (mfut_init(NULL) ||
        mfut_irecv(rank ? &question : &reply, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD, &f) ||
        (rank == 1 && mfut_chain(&f, answer, &question)) || mfut_into_request(&f, &request)) {
        fprintf(stderr, "%s\n", mfut_last_error());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }

    /* MPI_Barrier drives nothing, so the callback cannot have run before the wait. */
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        MPI_Send(&(int){21}, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);

    /* Finalizing would run the callback too, so rank 1 may not begin before the reply is in. */
    MPI_Barrier(MPI_COMM_WORLD);
    if (reply == 42 && !(mfut_driven_by() & MFUT_DRIVEN_BY_THREAD))
        printf("waitall: ok on %d ranks\n", ranks);
    MPI_Finalize();
    return 0;
}
