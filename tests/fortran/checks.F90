! MPI with integer handles.
module test_mpi
#ifdef MFUT_WITH_MPI_F08
    use mpi
    implicit none
#else
    implicit none
    include "mpif.h"
#endif
end module

! What the cases share. An error handler on MPI_COMM_WORLD and MPI_COMM_SELF counts its calls.
module test_checks
    use, intrinsic :: iso_fortran_env, only: error_unit
    use test_mpi
    use mfut
    implicit none

    integer :: rank, other, passed = 0, ierror
    integer, volatile :: raised = 0

contains

    subroutine check(holds, behaviour)
        logical, intent(in) :: holds
        character(len=*), intent(in) :: behaviour

        passed = passed + 1
        if (holds .and. raised == 0) return
        write (error_unit, '(3a, i0, 2a)') "failed: ", behaviour, "; calls of the handler: ", &
            raised, "; last error: ", mfut_last_error()
        error stop
    end subroutine

    subroutine check_failure(code, text, behaviour)
        integer, intent(in) :: code
        character(len=*), intent(in) :: text, behaviour

        call check(ierror == code .and. index(mfut_last_error(), text) > 0, behaviour)
        ierror = 0
    end subroutine

    subroutine check_raised_once(behaviour)
        character(len=*), intent(in) :: behaviour

        raised = raised - 1
        call check(.true., behaviour)
    end subroutine

    pure logical function is_null(f)
        type(mfut_future), intent(in) :: f

        is_null = .not. c_associated(f%ptr)
    end function

    ! These two wait for a future, and release it.

    subroutine finish(f)
        type(mfut_future), intent(inout) :: f

        call mfut_wait(f)
        call mfut_release(f)
    end subroutine

    subroutine check_value(f, expected, behaviour)
        type(mfut_future), intent(inout) :: f
        integer, intent(in) :: expected
        character(len=*), intent(in) :: behaviour
        integer :: found

        call mfut_get(f, found)
        call mfut_release(f)
        call check(found == expected, behaviour)
    end subroutine

    subroutine add_to(arg, amount)
        type(c_ptr), value :: arg
        integer, intent(in) :: amount
        integer, pointer :: total

        call c_f_pointer(arg, total)
        total = total + amount
    end subroutine

    ! Adds up the integers of a message or an item.
    integer(c_int) function add_message(data, size, source, arg) bind(c)
        type(c_ptr), value :: data, arg
        integer(c_size_t), value :: size
        integer(c_int), value :: source
        integer, pointer :: numbers(:)

        call c_f_pointer(data, numbers, [size / 4])
        if (size > 0) call add_to(arg, sum(numbers))
        add_message = merge(0, 1, source == other)
    end function

    subroutine count_error(comm, code)
        integer :: comm, code

        raised = raised + 1
    end subroutine
end module
