! What caller.c does, through the module mpi, or with -DF08 through mpi_f08.
program caller
#ifdef F08
    use mpi_f08
#define HANDLE request%MPI_VAL
#else
    use mpi
#define HANDLE request
#endif
    use, intrinsic :: iso_c_binding, only: c_int
    implicit none

    abstract interface
        integer(c_int) function action() bind(c)
            import :: c_int
        end function
    end interface
    interface
        integer(c_int) function service_fortran_request(handle) bind(c)
            import :: c_int
            integer(c_int), intent(out) :: handle
        end function
    end interface
    procedure(action), bind(c) :: service_start, service_claims_driving
    procedure(action), bind(c) :: service_send_later, service_polls

#ifdef F08
    type(MPI_Request) :: request
#else
    integer :: request
#endif
    integer :: error, polls, answer
    logical :: is_driven

    call MPI_Init(error)
    if (service_start() /= 0) error stop 'mfut did not start'
    if (service_send_later() /= 0) error stop 'the send did not start'
    polls = service_polls()
    request = MPI_REQUEST_NULL
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    is_driven = service_polls() > polls
    if (is_driven .neqv. service_claims_driving() /= 0) error stop 'mfut claims otherwise'
    if (is_driven) then
        call MPI_Recv(answer, 1, MPI_INTEGER, 0, MPI_ANY_TAG, MPI_COMM_SELF, MPI_STATUS_IGNORE, error)
        if (answer /= 42) error stop 'wrong answer'
        if (service_fortran_request(HANDLE) /= 0) error stop 'no request'
        call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    end if
    call MPI_Finalize(error)
    print '(2a)', 'found: ', trim(merge('driven  ', 'undriven', is_driven))
end program
