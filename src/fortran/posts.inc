! Posts and fences: <mfut/rpc.h>. Defined in posts.c.

integer(c_int), parameter :: MFUT_RPC_MAX_NAME = 255
integer(c_int), parameter :: MFUT_RPC_MAX_ITEM = 1073741824

type, bind(c) :: mfut_rpc
    type(c_ptr) :: ptr = c_null_ptr
end type

type, bind(c) :: mfut_rpc_mailbox
    type(c_ptr) :: ptr = c_null_ptr
end type

type, bind(c) :: mfut_rpc_options
    integer(c_size_t) :: struct_size = 40
    type(c_ptr) :: name = c_null_ptr
    real(c_double) :: timeout = 0
    integer(c_size_t) :: max_message = 0, max_queued_bytes = 0
end type

type, bind(c) :: mfut_rpc_stats
    integer(c_size_t) :: struct_size = 200
    integer(c_size_t) :: calls_made = 0, calls_served = 0, calls_pending = 0
    integer(c_size_t) :: bytes_sent = 0, bytes_received = 0
    integer(c_size_t) :: retries = 0, timeouts = 0, malformed = 0, peers = 0
    integer(c_size_t) :: owned_values = 0, forks = 0, handles = 0, pending_handles = 0
    integer(c_size_t) :: values_let_go = 0, handles_let_go = 0
    integer(c_size_t) :: calls_dropped = 0, ranks_in_shared_memory = 0
    integer(c_size_t) :: posts_made = 0, posts_handled = 0
    integer(c_size_t) :: post_bytes_unsent = 0, post_bytes_unhandled = 0
    integer(c_size_t) :: fences = 0, waves = 0
    integer(c_int64_t) :: fence_lacks = 0
end type

abstract interface
    integer(c_int) function mfut_rpc_item_fn(item, size, source, arg) bind(c)
        import
        type(c_ptr), value :: item, arg
        integer(c_size_t), value :: size
        integer(c_int), value :: source
    end function
end interface

interface mfut_rpc_create
    subroutine mfut_rpc_create_f08(comm, options, rpc, ierror) bind(c, name="mfut_f08_rpc_create")
        import
        type(MPI_Comm), intent(in) :: comm
        type(mfut_rpc_options), intent(in), optional :: options
        type(mfut_rpc), intent(out) :: rpc
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_rpc_create_f(comm, options, rpc, ierror) bind(c, name="mfut_f_rpc_create")
        import
        integer(c_int), intent(in) :: comm
        type(mfut_rpc_options), intent(in), optional :: options
        type(mfut_rpc), intent(out) :: rpc
        integer(c_int), intent(out), optional :: ierror
    end subroutine
end interface

interface
    subroutine mfut_rpc_open_mailbox(rpc, name, fn, arg, mailbox, ierror) &
            bind(c, name="mfut_f_rpc_open_mailbox")
        import
        type(mfut_rpc), intent(in) :: rpc
        character(kind=c_char, len=*), intent(in) :: name
        procedure(mfut_rpc_item_fn) :: fn
        type(c_ptr), intent(in), optional, target :: arg
        type(mfut_rpc_mailbox), intent(out), optional :: mailbox
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_rpc_start(rpc, ierror) bind(c, name="mfut_f_rpc_start")
        import
        type(mfut_rpc), intent(in) :: rpc
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_rpc_post(mailbox, rank, item, ierror) bind(c, name="mfut_f_rpc_post")
        import
        type(mfut_rpc_mailbox), intent(in) :: mailbox
        integer(c_int), value :: rank
        type(*), intent(in) :: item(..)
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_rpc_fence(rpc, f, ierror) bind(c, name="mfut_f_rpc_fence")
        import
        type(mfut_rpc), intent(in) :: rpc
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_rpc_resume(rpc, ierror) bind(c, name="mfut_f_rpc_resume")
        import
        type(mfut_rpc), intent(in) :: rpc
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_rpc_get_stats(rpc, stats, ierror) bind(c, name="mfut_f_rpc_get_stats")
        import
        type(mfut_rpc), intent(in) :: rpc
        type(mfut_rpc_stats), intent(inout) :: stats
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_rpc_shutdown(rpc, ierror) bind(c, name="mfut_f_rpc_shutdown")
        import
        type(mfut_rpc), intent(inout) :: rpc
        integer(c_int), intent(out), optional :: ierror
    end subroutine
end interface
