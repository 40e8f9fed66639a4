! mfut for Fortran. docs/fortran.md says how it differs from C.
!
! Nearly all of the module is interfaces to the C files of this folder, each of which converts its
! arguments and makes one call of the public C interface. to_c.awk makes their prototypes from the
! included files, so the C compiler checks the two sides against each other.
!
! A callback's arg has the TARGET attribute. Without that, gfortran assumes that what an INTENT(IN)
! c_ptr points to is neither kept nor changed by the call.
module mfut
    use, intrinsic :: iso_c_binding, only: c_associated, c_bool, c_char, c_double, c_f_pointer, &
                                           c_int, c_int64_t, c_loc, c_null_ptr, c_ptr, c_size_t
    use mfi_mpi, only: MPI_Comm, MPI_Datatype, MPI_Request, MPI_Status, MPI_STATUS_SIZE
    implicit none
    private :: MPI_Comm, MPI_Datatype, MPI_Request, MPI_Status, MPI_STATUS_SIZE

#include "types.inc"
#include "runtime.inc"
#include "future.inc"
#include "work.inc"
#include "bridge.inc"
#include "patterns.inc"
#ifdef MFUT_WITH_POSTS
#include "posts.inc"
#endif

contains

    ! These results have a computed length and not a deferred one, which gfortran keeps in a static
    ! variable of the caller that threads would share.

    pure recursive function mfut_strerror(code) result(text)
        integer(c_int), intent(in) :: code
        character(len=mfi_strerror_length(code)) :: text
        call mfi_copy_strerror(code, text)
    end function

    pure recursive function mfut_last_error() result(text)
        character(len=mfi_last_error_length()) :: text
        call mfi_copy_last_error(text)
    end function

    pure recursive function mfut_error_message(f) result(text)
        type(mfut_future), intent(in) :: f
        character(len=mfi_error_message_length(f)) :: text
        call mfi_copy_error_message(f, text)
    end function

    recursive subroutine mfut_inputs(collected, futures, ierror)
        type(mfut_future), intent(in) :: collected
        type(mfut_future), pointer, intent(out) :: futures(:)
        integer(c_int), intent(out), optional :: ierror
        type(mfut_future), target, save :: none(0)
        type(c_ptr) :: list
        integer(c_int) :: count
        call mfi_list_inputs(collected, list, count, ierror)
        futures => none
        if (count > 0) call c_f_pointer(list, futures, [count])
    end subroutine

end module
