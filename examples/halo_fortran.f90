! The Jacobi solver of halo.c, without its checkpoints. One MPI_Waitall takes ordinary sends, halos
! that are unpacked as they arrive, and the reduction of the residual. Start reading at take_step.
!
! usage: mpiexec -n RANKS halo_fortran [SIZE [STEPS]]
module halo_solver
    use, intrinsic :: iso_fortran_env, only: dp => real64, error_unit
    use mpi_f08
    use mfut
    implicit none

    ! A message's tag is the side that it leaves by.
    integer, parameter :: NORTH = 1, SOUTH = 2, WEST = 3, EAST = 4
    integer, parameter :: OPPOSITE(4) = [SOUTH, NORTH, EAST, WEST]

    type :: side_type
        integer :: which
        integer :: neighbour ! MPI_PROC_NULL at the boundary
        real(dp), allocatable :: outbox(:), inbox(:)
    end type

    type(MPI_Comm) :: comm ! a 2-D grid of ranks
    integer :: rank, grid_size, steps, step = 0

    ! One rank's block, as cells(column, row), inside a frame of ghost cells. What MPI or a callback
    ! touches during a wait is ASYNCHRONOUS.
    integer :: rows, columns, first_row, first_column
    real(dp), allocatable, asynchronous :: cells(:, :), next(:, :)
    type(side_type), target, asynchronous :: sides(4)
    real(dp), asynchronous :: change = 0 ! the largest in this block, in the last step
    real(dp), asynchronous :: residual   ! the largest in any block

contains

    subroutine take_step()
        type(MPI_Request) :: requests(9)
        type(mfut_future) :: f
        real(dp) :: largest
        integer :: n, which

        n = 0
        do which = NORTH, EAST
            if (sides(which)%neighbour == MPI_PROC_NULL) cycle
            call mfut_irecv(sides(which)%inbox, size(sides(which)%inbox), MPI_DOUBLE_PRECISION, &
                            sides(which)%neighbour, OPPOSITE(which), comm, f)
            call mfut_chain(f, unpack_on_arrival, c_loc(sides(which)))
            call mfut_into_request(f, requests(n + 1))
            call send_edge(sides(which), requests(n + 2))
            n = n + 2
        end do

        ! Any request can become a future, and that future a request again.
        n = n + 1
        call MPI_Iallreduce(change, residual, 1, MPI_DOUBLE_PRECISION, MPI_MAX, comm, requests(n))
        if (rank == 0 .and. step > 0 .and. mod(step, (steps + 9) / 10) == 0) then
            call mfut_from_request(requests(n), 0, f)
            call mfut_chain(f, show_progress)
            call mfut_into_request(f, requests(n))
        end if

        ! The interior needs no halo, so it is computed while the messages travel.
        largest = 0
        call relax(2, rows - 1, 2, columns - 1, largest)
        call MPI_Waitall(n, requests, MPI_STATUSES_IGNORE)
        call relax(1, 1, 1, columns, largest)
        call relax(rows, rows, 1, columns, largest)
        call relax(1, rows, 1, 1, largest)
        call relax(1, rows, columns, columns, largest)
        change = largest
        call advance()
    end subroutine

    integer(c_int) function unpack_on_arrival(received, result, arg) bind(c)
        type(mfut_future), value :: received, result
        type(c_ptr), value :: arg
        type(side_type), pointer :: side

        call c_f_pointer(arg, side)
        select case (side%which)
        case (NORTH); cells(1:columns, 0) = side%inbox
        case (SOUTH); cells(1:columns, rows + 1) = side%inbox
        case (WEST); cells(0, 1:rows) = side%inbox
        case (EAST); cells(columns + 1, 1:rows) = side%inbox
        end select
        unpack_on_arrival = MFUT_SUCCESS
    end function

    integer(c_int) function show_progress(reduced, result, arg) bind(c)
        type(mfut_future), value :: reduced, result
        type(c_ptr), value :: arg

        print '("  step ", i5, " of ", i0, "   residual ", es12.6)', step, steps, residual
        show_progress = MFUT_SUCCESS
    end function

    subroutine send_edge(side, request)
        type(side_type), intent(inout), asynchronous :: side
        type(MPI_Request), intent(out) :: request

        select case (side%which)
        case (NORTH); side%outbox(:) = cells(1:columns, 1)
        case (SOUTH); side%outbox(:) = cells(1:columns, rows)
        case (WEST); side%outbox(:) = cells(1, 1:rows)
        case (EAST); side%outbox(:) = cells(columns, 1:rows)
        end select
        call MPI_Isend(side%outbox, size(side%outbox), MPI_DOUBLE_PRECISION, side%neighbour, &
                       side%which, comm, request)
    end subroutine

    subroutine relax(top, bottom, left, right, largest)
        integer, intent(in) :: top, bottom, left, right
        real(dp), intent(inout) :: largest
        integer :: i, j

        do j = top, bottom
            do i = left, right
                next(i, j) = (((cells(i, j - 1) + cells(i, j + 1)) + cells(i - 1, j)) + &
                              cells(i + 1, j)) / 4
                largest = max(largest, abs(next(i, j) - cells(i, j)))
            end do
        end do
    end subroutine

    subroutine advance()
        real(dp), allocatable :: old(:, :)

        call move_alloc(cells, old)
        call move_alloc(next, cells)
        call move_alloc(old, next)
        step = step + 1
    end subroutine

    ! The start is a sine wave, which each Jacobi step only scales, so the answer is known.
    real(dp) function exact(column, row)
        integer, intent(in) :: column, row
        real(dp) :: angle

        angle = acos(-1.0_dp) / real(grid_size + 1, dp)
        exact = ((cos(angle) + cos(3 * angle)) / 2)**step * sin(angle * real(first_row + row, dp)) &
                * sin(3 * angle * real(first_column + column, dp))
    end function

    subroutine set_up(ranks)
        integer, intent(in) :: ranks
        integer :: blocks(2), place(2), which, length, i, j

        blocks = 0
        call MPI_Dims_create(ranks, 2, blocks)
        if (grid_size < maxval(blocks)) call die("too few cells for this many ranks")
        call MPI_Cart_create(MPI_COMM_WORLD, 2, blocks, [.false., .false.], .false., comm)
        call MPI_Comm_rank(comm, rank)
        call MPI_Cart_coords(comm, rank, 2, place)
        first_row = grid_size * place(1) / blocks(1)
        first_column = grid_size * place(2) / blocks(2)
        rows = grid_size * (place(1) + 1) / blocks(1) - first_row
        columns = grid_size * (place(2) + 1) / blocks(2) - first_column

        allocate(cells(0:columns + 1, 0:rows + 1), next(0:columns + 1, 0:rows + 1), source=0.0_dp)
        do j = 1, rows
            do i = 1, columns
                cells(i, j) = exact(i, j)
            end do
        end do

        call MPI_Cart_shift(comm, 0, 1, sides(NORTH)%neighbour, sides(SOUTH)%neighbour)
        call MPI_Cart_shift(comm, 1, 1, sides(WEST)%neighbour, sides(EAST)%neighbour)
        do which = NORTH, EAST
            length = merge(columns, rows, which <= SOUTH)
            sides(which)%which = which
            allocate(sides(which)%outbox(length), sides(which)%inbox(length))
        end do
    end subroutine

    subroutine check_answer()
        integer :: i, j

        do j = 1, rows
            do i = 1, columns
                if (.not. abs(cells(i, j) - exact(i, j)) < 1e-9_dp) &
                    call die("the result differs from the exact solution")
            end do
        end do
    end subroutine

    integer function argument(position, otherwise)
        integer, intent(in) :: position, otherwise
        character(len=32) :: text
        integer :: status

        argument = otherwise
        if (position > command_argument_count()) return
        call get_command_argument(position, text)
        read (text, '(i32)', iostat=status) argument
        if (status /= 0 .or. argument < 1 .or. argument > 1000000 .or. &
            command_argument_count() > 2) call die("usage: halo_fortran [SIZE [STEPS]]")
    end function

    subroutine die(reason)
        character(len=*), intent(in) :: reason

        write (error_unit, '("halo: ", a)') reason
        call MPI_Abort(MPI_COMM_WORLD, 1)
    end subroutine
end module

program halo
    use halo_solver
    implicit none
    integer :: ranks, level, length

    ! Only a progress thread needs more than one thread in MPI.
    call get_environment_variable("MFUT_PROGRESS", length=length)
    call MPI_Init_thread(merge(MPI_THREAD_MULTIPLE, MPI_THREAD_SINGLE, length > 0), level)
    call mfut_init()
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    grid_size = argument(1, 768)
    steps = argument(2, 1000)

    call set_up(ranks)
    do while (step < steps)
        call take_step()
    end do
    call check_answer()

    call MPI_Barrier(comm)
    if (rank == 0) print '("halo: ok on ", i0, " ranks: equal to the exact solution")', ranks
    call MPI_Comm_free(comm)
    call mfut_finalize()
    call MPI_Finalize()
end program
