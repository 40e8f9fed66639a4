! Starting, stopping, progress and messages: <mfut/runtime.h>. Defined in runtime.c.

interface mfut_init
    subroutine mfi_init(ierror) bind(c, name="mfut_f_init")
        import
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfi_init_with(options, ierror) bind(c, name="mfut_f_init_with")
        import
        type(mfut_options), intent(in) :: options
        integer(c_int), intent(out), optional :: ierror
    end subroutine
end interface

interface
    subroutine mfut_finalize(ierror) bind(c, name="mfut_f_finalize")
        import
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_progress(ierror) bind(c, name="mfut_f_progress")
        import
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_get_stats(stats, ierror) bind(c, name="mfut_f_get_stats")
        import
        type(mfut_stats), intent(inout) :: stats
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    subroutine mfut_dump(ierror) bind(c, name="mfut_f_dump")
        import
        integer(c_int), intent(out), optional :: ierror
    end subroutine

    integer(c_int) function mfut_fail(code, message) bind(c, name="mfut_f_fail")
        import
        integer(c_int), value :: code
        character(kind=c_char, len=*), intent(in), optional :: message
    end function

    pure integer(c_int) function mfut_version() bind(c, name="mfut_f_version")
        import
    end function

    integer(c_int) function mfut_driven_by() bind(c, name="mfut_f_driven_by")
        import
    end function
end interface

! For the functions that return a string. Each text has a length, and a call that copies it.
interface
    pure integer(c_int) function mfi_strerror_length(code) bind(c, name="mfut_f_strerror_length")
        import
        integer(c_int), value :: code
    end function

    pure subroutine mfi_copy_strerror(code, text) bind(c, name="mfut_f_copy_strerror")
        import
        integer(c_int), value :: code
        character(kind=c_char, len=*), intent(out) :: text
    end subroutine

    pure integer(c_int) function mfi_last_error_length() bind(c, name="mfut_f_last_error_length")
        import
    end function

    pure subroutine mfi_copy_last_error(text) bind(c, name="mfut_f_copy_last_error")
        import
        character(kind=c_char, len=*), intent(out) :: text
    end subroutine

    pure integer(c_int) function mfi_error_message_length(f) &
            bind(c, name="mfut_f_error_message_length")
        import
        type(mfut_future), intent(in) :: f
    end function

    pure subroutine mfi_copy_error_message(f, text) bind(c, name="mfut_f_copy_error_message")
        import
        type(mfut_future), intent(in) :: f
        character(kind=c_char, len=*), intent(out) :: text
    end subroutine
end interface
