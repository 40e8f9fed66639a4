! The cases of operations.inc, with the handles of mpi_f08 and with integers.
#ifdef MFUT_WITH_MPI_F08
module test_with_mpi_f08
    use test_checks, only: add_message, add_to, check, check_failure, check_raised_once, &
                           check_value, finish, ierror, is_null, other, rank
    use mpi_f08
    use mfut
    implicit none
    private
    public :: try_operations
#define COMM type(MPI_Comm)
#define DATATYPE type(MPI_Datatype)
#define REQUEST type(MPI_Request)
#define STATUS type(MPI_Status)
#define FIELD(name) status%name
#include "operations.inc"
#undef COMM
#undef DATATYPE
#undef REQUEST
#undef STATUS
#undef FIELD
end module
#endif

module test_with_mpi
    use test_checks, only: add_message, add_to, check, check_failure, check_raised_once, &
                           check_value, finish, ierror, is_null, other, rank
    use test_mpi
    use mfut
    implicit none
    private
    public :: try_operations
#define COMM integer
#define DATATYPE integer
#define REQUEST integer
#define STATUS integer(c_int), dimension(MPI_STATUS_SIZE)
#define FIELD(name) status(name)
#include "operations.inc"
end module
