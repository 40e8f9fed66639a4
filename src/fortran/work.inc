! Polls, timers, deadlines, pools and throttles: <mfut/work.h>. Defined in work.c.

interface
    subroutine mfut_from_poll(poll, arg, f, ierror) bind(c, name="mfut_f_from_poll")
        import
        procedure(mfut_task_fn) :: poll
        type(c_ptr), intent(in), optional, target :: arg
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_after(seconds, f, ierror) bind(c, name="mfut_f_after")
        import
        real(c_double), value :: seconds
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_with_timeout(source, seconds, f, ierror) bind(c, name="mfut_f_with_timeout")
        import
        type(mfut_future), intent(in) :: source
        real(c_double), value :: seconds
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_pool_create(threads, pool, ierror) bind(c, name="mfut_f_pool_create")
        import
        integer(c_int), value :: threads
        type(mfut_pool), intent(out) :: pool
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_pool_destroy(pool, ierror) bind(c, name="mfut_f_pool_destroy")
        import
        type(mfut_pool), intent(inout) :: pool
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_submit(pool, fn, arg, f, ierror) bind(c, name="mfut_f_submit")
        import
        type(mfut_pool), intent(in) :: pool
        procedure(mfut_task_fn) :: fn
        type(c_ptr), intent(in), optional, target :: arg
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_then_on(pool, parent, fn, arg, child, ierror) bind(c, name="mfut_f_then_on")
        import
        type(mfut_pool), intent(in) :: pool
        type(mfut_future), intent(in) :: parent
        procedure(mfut_then_fn) :: fn
        type(c_ptr), intent(in), optional, target :: arg
        type(mfut_future), intent(out), optional :: child
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_chain_on(pool, f, fn, arg, ierror) bind(c, name="mfut_f_chain_on")
        import
        type(mfut_pool), intent(in) :: pool
        type(mfut_future), intent(inout) :: f
        procedure(mfut_then_fn) :: fn
        type(c_ptr), intent(in), optional, target :: arg
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_throttle_create(options, t, ierror) bind(c, name="mfut_f_throttle_create")
        import
        type(mfut_throttle_options), intent(in), optional :: options
        type(mfut_throttle), intent(out) :: t
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_throttle_destroy(t, ierror) bind(c, name="mfut_f_throttle_destroy")
        import
        type(mfut_throttle), intent(inout) :: t
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_throttle_submit(t, bytes, launch, arg, f, ierror) &
            bind(c, name="mfut_f_throttle_submit")
        import
        type(mfut_throttle), intent(in) :: t
        integer(c_size_t), value :: bytes
        procedure(mfut_task_fn) :: launch
        type(c_ptr), intent(in), optional, target :: arg
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_throttle_ready(t, f, ierror) bind(c, name="mfut_f_throttle_ready")
        import
        type(mfut_throttle), intent(in) :: t
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_throttle_drain(t, f, ierror) bind(c, name="mfut_f_throttle_drain")
        import
        type(mfut_throttle), intent(in) :: t
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_throttle_get_stats(t, stats, ierror) bind(c, name="mfut_f_throttle_get_stats")
        import
        type(mfut_throttle), intent(in) :: t
        type(mfut_throttle_stats), intent(inout) :: stats
        integer(c_int), intent(out), optional :: ierror
    end subroutine
end interface
