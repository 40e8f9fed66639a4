! usage: suite, on two ranks; or suite early|row, which must end the job with a message; or suite
! wait, which only gives MPI_Wait a request.
program suite
    use test_checks
    use test_buffers
    use test_futures
    use test_with_mpi, only: try_with_mpi => try_operations
#ifdef MFUT_WITH_MPI_F08
    use test_with_mpi_f08, only: try_with_mpi_f08 => try_operations
#endif
    implicit none
    character(len=8) :: mistake
    type(mfut_stats) :: stats
    type(mfut_future) :: timer
    integer :: request, handler, level, length, table(2, 2)

    call get_command_argument(1, mistake)
    if (mistake == "early") call mfut_init()
    call get_environment_variable("MFUT_PROGRESS", length=length)
    call MPI_Init_thread(merge(MPI_THREAD_MULTIPLE, MPI_THREAD_FUNNELED, length > 0), level, ierror)
    ierror = -1
    call mfut_init(ierror)
    call check(ierror == MFUT_SUCCESS .and. mfut_version() > 0, "ierror alone starts mfut")
    if (mistake == "row") call mfut_irecv(table(1, :), 2, MPI_INTEGER, 0, 0, MPI_COMM_SELF)
    if (mistake == "wait") then
        call mfut_after(1d-2, timer)
        call mfut_into_request(timer, request)
        call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
        rank = 0
    end if

    if (mistake == "") then
        call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
        other = 1 - rank
        call MPI_Comm_create_errhandler(count_error, handler, ierror)
        call MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler, ierror)
        call MPI_Comm_set_errhandler(MPI_COMM_SELF, handler, ierror)
        call MPI_Errhandler_free(handler, ierror)
        call mfut_init(mfut_options(flags=1024), ierror)
        call check_failure(MFUT_ERR_ARG, "flag", "options reach the library")
        call try_futures()
        call try_buffers()
#ifdef MFUT_WITH_MPI_F08
        call try_with_mpi_f08()
#endif
        call try_with_mpi()
        call mfut_dump()
    end if

    call mfut_finalize()
    call mfut_get_stats(stats)
    call check(stats%live_futures == 0 .and. stats%live_requests == 0, "nothing is left")
    call MPI_Barrier(MPI_COMM_WORLD, ierror)
    if (rank == 0) print '("100%: Checks: ", i0, ", Failures: 0")', passed
    call MPI_Finalize(ierror)
end program
