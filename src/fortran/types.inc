! The constants, types and callbacks of <mfut.h>.

integer(c_int), parameter :: MFUT_SUCCESS = 0
integer(c_int), parameter :: MFUT_ERR_ARG = -30001
integer(c_int), parameter :: MFUT_ERR_NOMEM = -30002
integer(c_int), parameter :: MFUT_ERR_STATE = -30003
integer(c_int), parameter :: MFUT_ERR_THREAD = -30004
integer(c_int), parameter :: MFUT_ERR_PENDING = -30005
integer(c_int), parameter :: MFUT_ERR_ALREADY_SET = -30006
integer(c_int), parameter :: MFUT_ERR_CANCELLED = -30007
integer(c_int), parameter :: MFUT_ERR_TIMEOUT = -30008
integer(c_int), parameter :: MFUT_ERR_ABANDONED = -30009
integer(c_int), parameter :: MFUT_ERR_MPI = -30010
integer(c_int), parameter :: MFUT_ERR_LIMIT = -30011
integer(c_int), parameter :: MFUT_ERR_NOT_FOUND = -30012
integer(c_int), parameter :: MFUT_ERR_TYPE = -30013
integer(c_int), parameter :: MFUT_ERR_DEVICE = -30014
integer(c_int), parameter :: MFUT_ERR_EXCEPTION = -30015

integer(c_int), parameter :: MFUT_PROGRESS_THREAD = 1
integer(c_int), parameter :: MFUT_REQUEST_QUIET = 1
integer(c_int), parameter :: MFUT_CANCELLABLE = 1
integer(c_int), parameter :: MFUT_DRIVEN_BY_OWN_REQUESTS = 1
integer(c_int), parameter :: MFUT_DRIVEN_BY_POINT_TO_POINT = 2
integer(c_int), parameter :: MFUT_DRIVEN_BY_THREAD = 4
integer(c_int), parameter :: MFUT_DRIVEN_BY_COLLECTIVES = 8

integer(c_size_t), parameter :: MFUT_UNLIMITED = -1
integer(c_int), parameter :: MFUT_MAX_CALLBACK_DEPTH = 16
integer(c_int), parameter :: MFUT_MAX_WAIT_DEPTH = 64
integer(c_int), parameter :: MFUT_MAX_SPARE_THREADS = 128
integer(c_int), parameter :: MFUT_MAX_REQUESTS = 120000
integer(c_int), parameter :: MFUT_MAX_MPI_REQUESTS = 240000
integer(c_int), parameter :: MFUT_MAX_EXCHANGES = 4096
integer(c_int), parameter :: MFUT_MAX_NAME = 4095

! A handle holds just the C pointer. The 64-bit calling conventions pass such a type by value as
! they pass the pointer, so the library calls a Fortran callback directly.
type, bind(c) :: mfut_future
    type(c_ptr) :: ptr = c_null_ptr
end type

type, bind(c) :: mfut_pool
    type(c_ptr) :: ptr = c_null_ptr
end type

type, bind(c) :: mfut_throttle
    type(c_ptr) :: ptr = c_null_ptr
end type

! mfut_exchange refuses one that was never set.
type, bind(c) :: mfut_outgoing
    integer(c_int) :: rank = -huge(0_c_int)
    type(c_ptr) :: data = c_null_ptr
    integer(c_size_t) :: size = 0
end type

! A type cannot name its own size, so struct_size is written out. configure requires 64 bits.
type, bind(c) :: mfut_options
    integer(c_size_t) :: struct_size = 16
    integer(c_int64_t) :: flags = 0
end type

type, bind(c) :: mfut_stats
    integer(c_size_t) :: struct_size = 24
    integer(c_size_t) :: live_futures = 0, live_requests = 0
end type

type, bind(c) :: mfut_throttle_options
    integer(c_size_t) :: struct_size = 32
    integer(c_size_t) :: max_inflight = 0, max_bytes = 0, max_queued = 0
end type

type, bind(c) :: mfut_throttle_stats
    integer(c_size_t) :: struct_size = 80
    integer(c_size_t) :: inflight = 0, peak_inflight = 0, bytes = 0, peak_bytes = 0
    integer(c_size_t) :: queued = 0, peak_queued = 0, submitted = 0, stalled = 0
    real(c_double) :: wait_seconds = 0
end type

abstract interface
    subroutine mfut_destroy_fn(pointer) bind(c)
        import
        type(c_ptr), value :: pointer
    end subroutine

    subroutine mfut_callback_fn(f, arg) bind(c)
        import
        type(mfut_future), value :: f
        type(c_ptr), value :: arg
    end subroutine

    integer(c_int) function mfut_then_fn(parent, result, arg) bind(c)
        import
        type(mfut_future), value :: parent, result
        type(c_ptr), value :: arg
    end function

    integer(c_int) function mfut_task_fn(result, arg) bind(c)
        import
        type(mfut_future), value :: result
        type(c_ptr), value :: arg
    end function

    integer(c_int) function mfut_message_fn(data, size, source, arg) bind(c)
        import
        type(c_ptr), value :: data, arg
        integer(c_size_t), value :: size
        integer(c_int), value :: source
    end function

    integer(c_int) function mfut_each_fn(index, status, arg) bind(c)
        import
        integer(c_int), value :: index
        type(MPI_Status), intent(in) :: status
        type(c_ptr), value :: arg
    end function

    integer(c_int) function mfut_each_fn_f(index, status, arg) bind(c)
        import
        integer(c_int), value :: index
        integer(c_int), intent(in) :: status(MPI_STATUS_SIZE)
        type(c_ptr), value :: arg
    end function
end interface
