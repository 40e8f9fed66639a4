! Setting, reading, composing and cancelling futures: <mfut/future.h>. Defined in future.c.

interface
    subroutine mfut_create(f, ierror) bind(c, name="mfut_f_create")
        import
        type(mfut_future), intent(out) :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_retain(f, copy, ierror) bind(c, name="mfut_f_retain")
        import
        type(mfut_future), intent(in) :: f
        type(mfut_future), intent(out) :: copy
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_release(f, ierror) bind(c, name="mfut_f_release")
        import
        type(mfut_future), intent(inout), contiguous :: f(..)
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_set_name(f, name, ierror) bind(c, name="mfut_f_set_name")
        import
        type(mfut_future), intent(in) :: f
        character(kind=c_char, len=*), intent(in) :: name
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_set_result(f, data, ierror) bind(c, name="mfut_f_set_result")
        import
        type(mfut_future), intent(in) :: f
        type(*), intent(in) :: data(..)
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_set_result_owned(f, data, size, destroy, ierror) &
            bind(c, name="mfut_f_set_result_owned")
        import
        type(mfut_future), intent(in) :: f
        type(c_ptr), value :: data
        integer(c_size_t), value :: size
        procedure(mfut_destroy_fn), optional :: destroy
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_set_object(f, object, destroy, ierror) bind(c, name="mfut_f_set_object")
        import
        type(mfut_future), intent(in) :: f
        type(c_ptr), value :: object
        procedure(mfut_destroy_fn), optional :: destroy
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_set_error(f, code, message, ierror) bind(c, name="mfut_f_set_error")
        import
        type(mfut_future), intent(in) :: f
        integer(c_int), value :: code
        character(kind=c_char, len=*), intent(in), optional :: message
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_set_from(f, source, ierror) bind(c, name="mfut_f_set_from")
        import
        type(mfut_future), intent(in) :: f, source
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    logical(c_bool) function mfut_done(f) bind(c, name="mfut_f_done")
        import
        type(mfut_future), intent(in) :: f
    end function

    subroutine mfut_wait(f, ierror) bind(c, name="mfut_f_wait")
        import
        type(mfut_future), intent(in) :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_wait_for(f, seconds, ierror) bind(c, name="mfut_f_wait_for")
        import
        type(mfut_future), intent(in) :: f
        real(c_double), value :: seconds
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_wait_all(futures, ierror) bind(c, name="mfut_f_wait_all")
        import
        type(mfut_future), intent(in), contiguous :: futures(:)
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_wait_any(futures, index, ierror) bind(c, name="mfut_f_wait_any")
        import
        type(mfut_future), intent(in), contiguous :: futures(:)
        integer(c_int), intent(out) :: index
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_value(f, data, size, ierror) bind(c, name="mfut_f_value")
        import
        type(mfut_future), intent(in) :: f
        type(c_ptr), intent(out) :: data
        integer(c_size_t), intent(out), optional :: size
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_object(f, object, ierror) bind(c, name="mfut_f_object")
        import
        type(mfut_future), intent(in) :: f
        type(c_ptr), intent(out) :: object
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_get(f, out, ierror) bind(c, name="mfut_f_get")
        import
        type(mfut_future), intent(in) :: f
        type(*), intent(inout) :: out(..)
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_get_index(any, index, ierror) bind(c, name="mfut_f_get_index")
        import
        type(mfut_future), intent(in) :: any
        integer(c_int), intent(out) :: index
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_then(parent, fn, arg, child, ierror) bind(c, name="mfut_f_then")
        import
        type(mfut_future), intent(in) :: parent
        procedure(mfut_then_fn) :: fn
        type(c_ptr), intent(in), optional, target :: arg
        type(mfut_future), intent(out), optional :: child
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_add_done_callback(f, fn, arg, ierror) bind(c, name="mfut_f_add_done_callback")
        import
        type(mfut_future), intent(in) :: f
        procedure(mfut_callback_fn) :: fn
        type(c_ptr), intent(in), optional, target :: arg
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_collect_all(futures, all, ierror) bind(c, name="mfut_f_collect_all")
        import
        type(mfut_future), intent(in), contiguous :: futures(:)
        type(mfut_future), intent(out), optional :: all
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_collect_any(futures, any, ierror) bind(c, name="mfut_f_collect_any")
        import
        type(mfut_future), intent(in), contiguous :: futures(:)
        type(mfut_future), intent(out), optional :: any
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfi_list_inputs(collected, list, count, ierror) bind(c, name="mfut_f_list_inputs")
        import
        type(mfut_future), intent(in) :: collected
        type(c_ptr), intent(out) :: list
        integer(c_int), intent(out) :: count
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_cancel(f, ierror) bind(c, name="mfut_f_cancel")
        import
        type(mfut_future), intent(in) :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    logical(c_bool) function mfut_cancel_requested(f) bind(c, name="mfut_f_cancel_requested")
        import
        type(mfut_future), intent(in) :: f
    end function

    subroutine mfut_on_cancel(promise, fn, arg, ierror) bind(c, name="mfut_f_on_cancel")
        import
        type(mfut_future), intent(in) :: promise
        procedure(mfut_callback_fn) :: fn
        type(c_ptr), intent(in), optional, target :: arg
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_shield(source, f, ierror) bind(c, name="mfut_f_shield")
        import
        type(mfut_future), intent(in) :: source
        type(mfut_future), intent(out), optional :: f
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_chain(f, fn, arg, ierror) bind(c, name="mfut_f_chain")
        import
        type(mfut_future), intent(inout) :: f
        procedure(mfut_then_fn) :: fn
        type(c_ptr), intent(in), optional, target :: arg
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_forward(f, source, ierror) bind(c, name="mfut_f_forward")
        import
        type(mfut_future), intent(in) :: f
        type(mfut_future), intent(inout) :: source
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_defer(f, destroy, pointer, ierror) bind(c, name="mfut_f_defer")
        import
        type(mfut_future), intent(in) :: f
        procedure(mfut_destroy_fn) :: destroy
        type(c_ptr), value :: pointer
        integer(c_int), intent(out), optional :: ierror
    end subroutine
end interface
