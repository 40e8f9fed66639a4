! One future for many MPI operations: <mfut/bridge.h>. Defined in patterns.c.

interface mfut_from_requests
    subroutine mfut_from_requests_f08(requests, flags, each, arg, all, ierror) &
            bind(c, name="mfut_f08_from_requests")
        import
        type(MPI_Request), intent(inout), contiguous :: requests(:)
        integer(c_int), value :: flags
        procedure(mfut_each_fn), optional :: each
        type(c_ptr), intent(in), optional, target :: arg
        type(mfut_future), intent(out), optional :: all
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_from_requests_f(requests, flags, each, arg, all, ierror) &
            bind(c, name="mfut_f_from_requests")
        import
        integer(c_int), intent(inout), contiguous :: requests(:)
        integer(c_int), value :: flags
        procedure(mfut_each_fn_f), optional :: each
        type(c_ptr), intent(in), optional, target :: arg
        type(mfut_future), intent(out), optional :: all
        integer(c_int), intent(out), optional :: ierror
    end subroutine
end interface

interface mfut_startall
    subroutine mfut_startall_f08(requests, flags, each, arg, all, ierror) &
            bind(c, name="mfut_f08_startall")
        import
        type(MPI_Request), intent(inout), contiguous :: requests(:)
        integer(c_int), value :: flags
        procedure(mfut_each_fn), optional :: each
        type(c_ptr), intent(in), optional, target :: arg
        type(mfut_future), intent(out), optional :: all
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_startall_f(requests, flags, each, arg, all, ierror) &
            bind(c, name="mfut_f_startall")
        import
        integer(c_int), intent(inout), contiguous :: requests(:)
        integer(c_int), value :: flags
        procedure(mfut_each_fn_f), optional :: each
        type(c_ptr), intent(in), optional, target :: arg
        type(mfut_future), intent(out), optional :: all
        integer(c_int), intent(out), optional :: ierror
    end subroutine
end interface

interface mfut_recv_each
    subroutine mfut_recv_each_f08(source, tag, comm, fn, arg, f, ierror) &
            bind(c, name="mfut_f08_recv_each")
        import
        integer(c_int), value :: source, tag
        type(MPI_Comm), intent(in) :: comm
        procedure(mfut_message_fn) :: fn
        type(c_ptr), intent(in), optional, target :: arg
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_recv_each_f(source, tag, comm, fn, arg, f, ierror) &
            bind(c, name="mfut_f_recv_each")
        import
        integer(c_int), value :: source, tag
        integer(c_int), intent(in) :: comm
        procedure(mfut_message_fn) :: fn
        type(c_ptr), intent(in), optional, target :: arg
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine
end interface

interface mfut_exchange
    subroutine mfut_exchange_f08(messages, comm, fn, arg, f, ierror) &
            bind(c, name="mfut_f08_exchange")
        import
        type(mfut_outgoing), intent(in), contiguous, target :: messages(:)
        type(MPI_Comm), intent(in) :: comm
        procedure(mfut_message_fn) :: fn
        type(c_ptr), intent(in), optional, target :: arg
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_exchange_f(messages, comm, fn, arg, f, ierror) bind(c, name="mfut_f_exchange")
        import
        type(mfut_outgoing), intent(in), contiguous, target :: messages(:)
        integer(c_int), intent(in) :: comm
        procedure(mfut_message_fn) :: fn
        type(c_ptr), intent(in), optional, target :: arg
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine
end interface

interface mfut_send_future
    subroutine mfut_send_future_f08(value, dest, tag, comm, sent, ierror) &
            bind(c, name="mfut_f08_send_future")
        import
        type(mfut_future), intent(in) :: value
        integer(c_int), value :: dest, tag
        type(MPI_Comm), intent(in) :: comm
        type(mfut_future), intent(out), optional :: sent
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_send_future_f(value, dest, tag, comm, sent, ierror) &
            bind(c, name="mfut_f_send_future")
        import
        type(mfut_future), intent(in) :: value
        integer(c_int), value :: dest, tag
        integer(c_int), intent(in) :: comm
        type(mfut_future), intent(out), optional :: sent
        integer(c_int), intent(out), optional :: ierror
    end subroutine
end interface

interface mfut_recv_future
    subroutine mfut_recv_future_f08(source, tag, comm, f, ierror) &
            bind(c, name="mfut_f08_recv_future")
        import
        integer(c_int), value :: source, tag
        type(MPI_Comm), intent(in) :: comm
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_recv_future_f(source, tag, comm, f, ierror) bind(c, name="mfut_f_recv_future")
        import
        integer(c_int), value :: source, tag
        integer(c_int), intent(in) :: comm
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine
end interface

interface
    subroutine mfut_set_outgoing(message, rank, data, ierror) bind(c, name="mfut_f_set_outgoing")
        import
        type(mfut_outgoing), intent(out), target :: message
        integer(c_int), value :: rank
        type(*), intent(in), asynchronous, target :: data(..)
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_parrived(round, partition, f, ierror) bind(c, name="mfut_f_parrived")
        import
        type(mfut_future), intent(in) :: round
        integer(c_int), value :: partition
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine
end interface
