! Which arrays are taken as buffers, and which are refused.
module test_buffers
    use test_checks
    implicit none
    private
    public :: try_buffers

    type :: particle
        integer :: id, cell
    end type

contains

    subroutine try_buffers()
        integer, target, asynchronous :: a(4, 3)
        type(particle), asynchronous :: particles(3)
        type(mfut_future) :: f
        type(mfut_outgoing) :: messages(1)
        integer :: i

        a = reshape([(i, i = 1, 12)], shape(a))
        particles = particle(1, 2)
        call mfut_irecv(a(1, :), 3, MPI_INTEGER, 0, 0, MPI_COMM_SELF, f, ierror)
        call check_failure(MFUT_ERR_ARG, "mfut_irecv: the array section is not contiguous", "a row")
        call check(is_null(f), "a refused call gives no future")
        call mfut_isend(a(1:3, 1:2), 6, MPI_INTEGER, 0, 0, MPI_COMM_SELF, f, ierror)
        call check_failure(MFUT_ERR_ARG, "not contiguous: dimension 2", "a block")
        call mfut_issend(a(4:1:-1, 1), 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, f, ierror)
        call check_failure(MFUT_ERR_ARG, "not contiguous", "a reversed column")
        call mfut_irecv(particles%cell, 3, MPI_INTEGER, 0, 0, MPI_COMM_SELF, f, ierror)
        call check_failure(MFUT_ERR_ARG, "not contiguous", "a component of an array")
        call mfut_isend(particles%id, 3, MPI_INTEGER, 0, 0, MPI_COMM_SELF, f, ierror)
        call check_failure(MFUT_ERR_ARG, "not contiguous", "a component of an array, to send")
        call through_assumed_shape(a(2, :))
        call without_attributes()
        call mfut_irecv(a(1, :), 3, MPI_INTEGER, 0, 0, MPI_COMM_SELF)
        call check_raised_once("without ierror, a row meets the handler")

        call mfut_irecv(a(:, 1), 5, MPI_INTEGER, 0, 0, MPI_COMM_SELF, f, ierror)
        call check_failure(MFUT_ERR_ARG, "20 bytes, and the array has 16", "too short an array")
        call mfut_isend(MPI_IN_PLACE, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, f, ierror)
        call check_failure(MFUT_ERR_ARG, "MPI_IN_PLACE", "MPI_IN_PLACE is no buffer")
        call mfut_set_outgoing(messages(1), 0, a(1, :), ierror)
        call check_failure(MFUT_ERR_ARG, "not contiguous", "a row, for an exchange")
        call mfut_exchange(messages, MPI_COMM_SELF, add_message, ierror=ierror)
        call check_failure(MFUT_ERR_ARG, "mfut_exchange", "a refused message is not exchanged")

        call mfut_create(f)
        call mfut_set_result(f, a(1, :), ierror)
        call check_failure(MFUT_ERR_ARG, "not contiguous", "a row, as a value")
        call mfut_get(f, a(1, :), ierror)
        call check_failure(MFUT_ERR_ARG, "not contiguous", "a row, for a value")
        call mfut_release(f)
        call empty_sections(a, 1)

        call mfut_irecv(a(:, 3), 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, f)
        call mfut_isend(a(:, 1:1), 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF)
        call finish(f)
        call check(all(a(:, 3) == [1, 2, 3, 4]), "columns are used in place")
        call mfut_irecv(a(2, 3), 2, MPI_INTEGER, 0, 0, MPI_COMM_SELF, f)
        call through_assumed_size(a(:, 2), a)
        call finish(f)
        call check(all(a(:, 3) == [1, 5, 6, 4]), "a message may start at an element")
        call mfut_irecv(a(4, 3:3), 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, f)
        call mfut_isend(a(1:1, 2:2), 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF)
        call finish(f)
        call check(a(4, 3) == 5, "a section of one element is contiguous")
    end subroutine

    ! Nothing about these variables forbids the compiler to copy them.
    subroutine without_attributes()
        type(particle), allocatable :: particles(:)
        integer, allocatable :: table(:, :)
        character(len=4) :: words(3)

        allocate(particles(3), table(3, 3))
        call mfut_irecv(particles%id, 3, MPI_INTEGER, 0, 0, MPI_COMM_SELF, ierror=ierror)
        call check_failure(MFUT_ERR_ARG, "not contiguous", "a component of an allocatable array")
        call mfut_irecv(table(2, :), 3, MPI_INTEGER, 0, 0, MPI_COMM_SELF, ierror=ierror)
        call check_failure(MFUT_ERR_ARG, "not contiguous", "a row of an allocatable array")
        call mfut_irecv(words(:)(1:2), 6, MPI_CHARACTER, 0, 0, MPI_COMM_SELF, ierror=ierror)
        call check_failure(MFUT_ERR_ARG, "not contiguous", "substrings of an array")
    end subroutine

    subroutine through_assumed_shape(b)
        integer, asynchronous :: b(:)

        call mfut_irecv(b, 3, MPI_INTEGER, 0, 0, MPI_COMM_SELF, ierror=ierror)
        call check_failure(MFUT_ERR_ARG, "not contiguous", "a row that has been passed down")
    end subroutine

    subroutine through_assumed_size(b, c)
        integer, asynchronous :: b(*), c(4, *)
        type(mfut_future) :: f

        call mfut_isend(b, 2, MPI_INTEGER, 0, 0, MPI_COMM_SELF)
        call mfut_create(f)
        call mfut_set_result(f, b, ierror)
        call check_failure(MFUT_ERR_ARG, "assumed size", "a value needs a size")
        call mfut_set_result(f, c, ierror)
        call check_failure(MFUT_ERR_ARG, "assumed size", "so does a table")
        call mfut_release(f)
    end subroutine

    subroutine empty_sections(a, last)
        integer, intent(in) :: a(4, 3), last
        type(mfut_future) :: f
        type(c_ptr) :: address
        integer(c_size_t) :: bytes
        integer :: first

        do first = last + 1, last + 3
            call mfut_create(f)
            call mfut_set_result(f, a(1, first:last))
            call mfut_value(f, address, bytes)
            call check(bytes == 0, "an empty section is an empty value")
            call mfut_release(f)
        end do
    end subroutine
end module
