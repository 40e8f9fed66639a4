! All that the module mfut takes from MPI's Fortran interface.

! Where the compiler cannot use mpi_f08, programs have only integer handles. The types then stand in
! for MPI's, so that the interfaces which name them still compile.
module mfi_mpi
#ifdef MFUT_WITH_MPI_F08
    use mpi, only: MPI_STATUS_SIZE
    use mpi_f08, only: MPI_Comm, MPI_Datatype, MPI_Request, MPI_Status
    implicit none
#else
    use, intrinsic :: iso_c_binding, only: c_int
    implicit none
    include "mpif.h"

    type, bind(c) :: MPI_Comm
        integer(c_int) :: MPI_VAL
    end type

    type, bind(c) :: MPI_Datatype
        integer(c_int) :: MPI_VAL
    end type

    type, bind(c) :: MPI_Request
        integer(c_int) :: MPI_VAL
    end type

    type, bind(c) :: MPI_Status
        integer(c_int) :: fields(MPI_STATUS_SIZE)
    end type
#endif
end module

! MPI_BOTTOM and its like are variables in Fortran, known by their addresses, and mpi_f08 may have
! its own. This shows both sets to arguments.c.
subroutine mfi_fortran_show_sentinels() bind(c)
    use, intrinsic :: iso_c_binding, only: c_int
    implicit none

    interface
        subroutine mfi_fortran_note_sentinels(which, bottom, in_place, ignore) bind(c)
            import
            integer(c_int), value :: which
            type(*), target :: bottom(..), in_place(..), ignore(..)
        end subroutine
    end interface

    call show_integer_ones()
#ifdef MFUT_WITH_MPI_F08
    call show_those_of_mpi_f08()
#endif

contains

    subroutine show_integer_ones()
#ifdef MFUT_WITH_MPI_F08
        use mpi, only: MPI_BOTTOM, MPI_IN_PLACE, MPI_STATUS_IGNORE
#else
        include "mpif.h"
#endif
        call mfi_fortran_note_sentinels(0, MPI_BOTTOM, MPI_IN_PLACE, MPI_STATUS_IGNORE)
    end subroutine

#ifdef MFUT_WITH_MPI_F08
    subroutine show_those_of_mpi_f08()
        use mpi_f08, only: MPI_BOTTOM, MPI_IN_PLACE, MPI_STATUS_IGNORE
        call mfi_fortran_note_sentinels(1, MPI_BOTTOM, MPI_IN_PLACE, MPI_STATUS_IGNORE)
    end subroutine
#endif
end subroutine
