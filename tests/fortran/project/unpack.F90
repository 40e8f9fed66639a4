! A halo is received, unpacked by a callback, and waited for with MPI_Waitall. MPI_Finalize is left
! to finalize mfut. MFUT_WITH_MPI_F08 chooses the handles of mpi_f08 over integers.
program main
    use mfut
#ifdef MFUT_WITH_MPI_F08
    use mpi_f08
    implicit none
    type(MPI_Comm) :: comm
    type(MPI_Request) :: requests(2)
#else
    implicit none
    include "mpif.h"
    integer :: comm, requests(2)
#endif
    integer, parameter :: n = 4
    type(mfut_future) :: f
    double precision, target, asynchronous, save :: grid(n, n), edge(n), halo(n)
    integer :: rank, ranks, left, right, ierror

    call MPI_Init(ierror)
    comm = MPI_COMM_WORLD
    call MPI_Comm_rank(comm, rank, ierror)
    call MPI_Comm_size(comm, ranks, ierror)
    left = modulo(rank - 1, ranks)
    right = modulo(rank + 1, ranks)
    grid = 0
    edge = rank + 1

    call mfut_init()
    call mfut_irecv(halo, n, MPI_DOUBLE_PRECISION, left, 0, comm, f)
    call mfut_chain(f, unpack, c_loc(grid))
    call mfut_into_request(f, requests(1))

    call MPI_Isend(edge, n, MPI_DOUBLE_PRECISION, right, 0, comm, requests(2), ierror)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierror)
    if (any(nint(grid(1, :)) /= left + 1)) error stop "the halo was not unpacked"
    if (rank == 0) print '("unpack: ok on ", i0, " ranks")', ranks
    call MPI_Finalize(ierror)
    if (mfut_driven_by() /= 0) error stop "mfut is still running"

contains

    integer(c_int) function unpack(parent, result, arg) bind(c)
        type(mfut_future), value :: parent, result
        type(c_ptr), value :: arg
        double precision, pointer :: cells(:, :)

        call c_f_pointer(arg, cells, [n, n])
        cells(1, :) = halo
        unpack = MFUT_SUCCESS
    end function
end program
