! Futures as requests, and MPI operations as futures: <mfut/bridge.h>. Defined in bridge.c.
!
! A buffer goes straight to C. Given to a procedure that is not bind(c), a section such as
! particles%x would be copied to a temporary by gfortran, and would look contiguous.

interface mfut_request
    subroutine mfut_request_f08(f, flags, request, ierror) bind(c, name="mfut_f08_request")
        import
        type(mfut_future), intent(in) :: f
        integer(c_int), value :: flags
        type(MPI_Request), intent(out) :: request
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_request_f(f, flags, request, ierror) bind(c, name="mfut_f_request")
        import
        type(mfut_future), intent(in) :: f
        integer(c_int), value :: flags
        integer(c_int), intent(out) :: request
        integer(c_int), intent(out), optional :: ierror
    end subroutine
end interface

interface mfut_into_request
    subroutine mfut_into_request_f08(f, request, ierror) bind(c, name="mfut_f08_into_request")
        import
        type(mfut_future), intent(inout) :: f
        type(MPI_Request), intent(out) :: request
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_into_request_f(f, request, ierror) bind(c, name="mfut_f_into_request")
        import
        type(mfut_future), intent(inout) :: f
        integer(c_int), intent(out) :: request
        integer(c_int), intent(out), optional :: ierror
    end subroutine
end interface

interface mfut_mpi_status
    subroutine mfut_mpi_status_f08(f, status, ierror) bind(c, name="mfut_f08_mpi_status")
        import
        type(mfut_future), intent(in) :: f
        type(MPI_Status), intent(inout) :: status
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_mpi_status_f(f, status, ierror) bind(c, name="mfut_f_mpi_status")
        import
        type(mfut_future), intent(in) :: f
        integer(c_int), intent(inout) :: status(MPI_STATUS_SIZE)
        integer(c_int), intent(out), optional :: ierror
    end subroutine
end interface

interface mfut_from_request
    subroutine mfut_from_request_f08(request, flags, f, ierror) &
            bind(c, name="mfut_f08_from_request")
        import
        type(MPI_Request), intent(inout) :: request
        integer(c_int), value :: flags
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_from_request_f(request, flags, f, ierror) bind(c, name="mfut_f_from_request")
        import
        integer(c_int), intent(inout) :: request
        integer(c_int), value :: flags
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine
end interface

interface mfut_start
    subroutine mfut_start_f08(request, flags, f, ierror) bind(c, name="mfut_f08_start")
        import
        type(MPI_Request), intent(inout) :: request
        integer(c_int), value :: flags
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_start_f(request, flags, f, ierror) bind(c, name="mfut_f_start")
        import
        integer(c_int), intent(inout) :: request
        integer(c_int), value :: flags
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine
end interface

interface mfut_isend
    subroutine mfut_isend_f08(buf, count, datatype, dest, tag, comm, f, ierror) &
            bind(c, name="mfut_f08_isend")
        import
        type(*), intent(in), asynchronous, target :: buf(..)
        integer(c_int), value :: count, dest, tag
        type(MPI_Datatype), intent(in) :: datatype
        type(MPI_Comm), intent(in) :: comm
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_isend_f(buf, count, datatype, dest, tag, comm, f, ierror) &
            bind(c, name="mfut_f_isend")
        import
        type(*), intent(in), asynchronous, target :: buf(..)
        integer(c_int), value :: count, dest, tag
        integer(c_int), intent(in) :: datatype, comm
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine
end interface

interface mfut_issend
    subroutine mfut_issend_f08(buf, count, datatype, dest, tag, comm, f, ierror) &
            bind(c, name="mfut_f08_issend")
        import
        type(*), intent(in), asynchronous, target :: buf(..)
        integer(c_int), value :: count, dest, tag
        type(MPI_Datatype), intent(in) :: datatype
        type(MPI_Comm), intent(in) :: comm
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_issend_f(buf, count, datatype, dest, tag, comm, f, ierror) &
            bind(c, name="mfut_f_issend")
        import
        type(*), intent(in), asynchronous, target :: buf(..)
        integer(c_int), value :: count, dest, tag
        integer(c_int), intent(in) :: datatype, comm
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine
end interface

interface mfut_irecv
    subroutine mfut_irecv_f08(buf, count, datatype, source, tag, comm, f, ierror) &
            bind(c, name="mfut_f08_irecv")
        import
        type(*), intent(inout), asynchronous, target :: buf(..)
        integer(c_int), value :: count, source, tag
        type(MPI_Datatype), intent(in) :: datatype
        type(MPI_Comm), intent(in) :: comm
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_irecv_f(buf, count, datatype, source, tag, comm, f, ierror) &
            bind(c, name="mfut_f_irecv")
        import
        type(*), intent(inout), asynchronous, target :: buf(..)
        integer(c_int), value :: count, source, tag
        integer(c_int), intent(in) :: datatype, comm
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine
end interface

interface mfut_probe_recv
    subroutine mfut_probe_recv_f08(source, tag, comm, f, ierror) bind(c, name="mfut_f08_probe_recv")
        import
        integer(c_int), value :: source, tag
        type(MPI_Comm), intent(in) :: comm
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_probe_recv_f(source, tag, comm, f, ierror) bind(c, name="mfut_f_probe_recv")
        import
        integer(c_int), value :: source, tag
        integer(c_int), intent(in) :: comm
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine
end interface

interface mfut_drive_collectives
    subroutine mfut_drive_collectives_f08(comm, ierror) bind(c, name="mfut_f08_drive_collectives")
        import
        type(MPI_Comm), intent(in) :: comm
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_drive_collectives_f(comm, ierror) bind(c, name="mfut_f_drive_collectives")
        import
        integer(c_int), intent(in) :: comm
        integer(c_int), intent(out), optional :: ierror
    end subroutine
end interface
