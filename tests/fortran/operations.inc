! The calls that take MPI's handles, between two ranks. operations.F90 includes this once for each
! of MPI's modules.

contains

    subroutine try_operations()
        call messages()
        call datatypes()
        call requests()
        call sets()
        call patterns()
        call refusals()
#ifdef MFUT_WITH_POSTS
        call posts()
#endif
    end subroutine

    subroutine messages()
        integer, asynchronous :: mine(3), theirs(5)
        type(mfut_future) :: got, sent
        STATUS :: status
        integer :: count

        mine = rank + [10, 20, 30]
        call mfut_irecv(theirs, 5, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, got)
        call mfut_issend(mine, 3, MPI_INTEGER, other, 7, MPI_COMM_WORLD, sent)
        call finish(sent)
        call mfut_wait(got)
        call mfut_mpi_status(got, status)
        call MPI_Get_count(status, MPI_INTEGER, count, ierror)
        call check(theirs(3) == other + 30, "a message arrives")
        call check(count == 3 .and. FIELD(MPI_TAG) == 7 .and. FIELD(MPI_SOURCE) == other, &
                   "its status says what arrived")
        call mfut_mpi_status(got, MPI_STATUS_IGNORE)
        status = MPI_STATUS_IGNORE
        call check(FIELD(MPI_TAG) /= 7, "MPI_STATUS_IGNORE is not written")
        call mfut_release(got)

        call mfut_probe_recv(other, 8, MPI_COMM_WORLD, got)
        call mfut_isend(mine(2), 1, MPI_INTEGER, other, 8, MPI_COMM_WORLD, sent)
        call finish(sent)
        call check_value(got, other + 20, "a message of unknown size is a value")
    end subroutine

    subroutine datatypes()
        integer, volatile :: a(4, 3)
        DATATYPE :: row, absolute
        integer(MPI_ADDRESS_KIND) :: address(1)
        type(mfut_future) :: f, sent
        integer :: i

        a = reshape([(i, i = 1, 12)], shape(a))
        call MPI_Type_vector(3, 1, 4, MPI_INTEGER, row, ierror)
        call MPI_Get_address(a(2, 2), address(1), ierror)
        call MPI_Type_create_hindexed(1, [3], address, MPI_INTEGER, absolute, ierror)
        call MPI_Type_commit(row, ierror)
        call MPI_Type_commit(absolute, ierror)
        call mfut_irecv(a(1, 1), 1, row, 0, 0, MPI_COMM_SELF, f)
        call mfut_isend(MPI_BOTTOM, 1, absolute, 0, 0, MPI_COMM_SELF, sent)
        call finish(f)
        call finish(sent)
        call check(all(a(1, :) == [6, 7, 8]), "a datatype receives a row, from MPI_BOTTOM")
        call MPI_Type_free(row, ierror)
        call MPI_Type_free(absolute, ierror)
    end subroutine

    subroutine requests()
        REQUEST :: r(2)
        type(mfut_future) :: f
        integer, asynchronous :: total, mine
        integer :: round

        total = rank + 1
        call MPI_Iallreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, r(1), &
                            ierror)
        call mfut_from_request(r(1), 0, f)
        call check(r(1) == MPI_REQUEST_NULL, "a request is taken over")
        call mfut_request(f, MFUT_REQUEST_QUIET, r(1))
        call mfut_into_request(f, r(2))
        call MPI_Waitall(2, r, MPI_STATUSES_IGNORE, ierror)
        call check(total == 3 .and. is_null(f), "MPI_Waitall drives a collective's future")

        call MPI_Recv_init(total, 1, MPI_INTEGER, other, 0, MPI_COMM_WORLD, r(1), ierror)
        do round = 1, 2
            mine = round
            call mfut_start(r(1), MFUT_CANCELLABLE, f)
            call MPI_Send(mine, 1, MPI_INTEGER, other, 0, MPI_COMM_WORLD, ierror)
            call finish(f)
            call check(total == round, "a persistent request starts again")
        end do
        call MPI_Request_free(r(1), ierror)
    end subroutine

    integer(c_int) function add_index_times_tag(index, status, arg) bind(c, name="")
        integer(c_int), value :: index
        STATUS, intent(in) :: status
        type(c_ptr), value :: arg

        call add_to(arg, index * FIELD(MPI_TAG))
        add_index_times_tag = MFUT_SUCCESS
    end function

    subroutine sets()
        REQUEST :: r(3)
        type(mfut_future) :: f
        integer, asynchronous :: inbox(3)
        integer, target, asynchronous :: total
        integer :: round

        total = 0
        call MPI_Irecv(inbox(1), 1, MPI_INTEGER, other, 1, MPI_COMM_WORLD, r(1), ierror)
        r(2) = MPI_REQUEST_NULL
        call MPI_Irecv(inbox(3), 1, MPI_INTEGER, other, 10, MPI_COMM_WORLD, r(3), ierror)
        call mfut_from_requests(r, 0, add_index_times_tag, c_loc(total), f)
        call check(r(1) == MPI_REQUEST_NULL .and. r(3) == MPI_REQUEST_NULL, "a set is taken over")
        call send_both()
        call finish(f)
        call check(total == 31, "a set's callback counts from 1, and gets a status")

        call MPI_Recv_init(inbox(1), 1, MPI_INTEGER, other, 1, MPI_COMM_WORLD, r(1), ierror)
        call MPI_Recv_init(inbox(3), 1, MPI_INTEGER, other, 10, MPI_COMM_WORLD, r(3), ierror)
        do round = 1, 2
            inbox = -1
            if (round == 1) call mfut_startall(r(1:3:2), 0, add_index_times_tag, c_loc(total), f)
            if (round == 2) call mfut_startall(r(1:3:2), 0, all=f)
            call send_both()
            call finish(f)
            call check(total == 52 .and. inbox(3) == other, "a section of requests starts again")
        end do
        call MPI_Request_free(r(1), ierror)
        call MPI_Request_free(r(3), ierror)
    end subroutine

    subroutine send_both()
        call MPI_Send(rank, 1, MPI_INTEGER, other, 1, MPI_COMM_WORLD, ierror)
        call MPI_Send(rank, 1, MPI_INTEGER, other, 10, MPI_COMM_WORLD, ierror)
    end subroutine

    subroutine patterns()
        COMM :: comm
        type(mfut_outgoing) :: outgoing(2)
        type(mfut_future) :: f, value
        integer, target, asynchronous :: total, numbers(3)

        numbers = [1, 20, 300]
        total = 0
        call MPI_Comm_dup(MPI_COMM_WORLD, comm, ierror)
        call mfut_set_outgoing(outgoing(1), other, numbers)
        call mfut_set_outgoing(outgoing(2), other, numbers(2:2))
        call mfut_exchange(outgoing, comm, add_message, c_loc(total), f)
        call finish(f)
        call check(total == 341, "an exchange delivers")

        call mfut_recv_each(other, 3, comm, add_message, c_loc(total), f)
        call MPI_Send(numbers(1), 1, MPI_INTEGER, other, 3, comm, ierror)
        do while (total == 341)
            call mfut_progress()
        end do
        call mfut_cancel(f)
        call mfut_wait(f, ierror)
        call check(total == 342 .and. ierror == MFUT_ERR_CANCELLED, "a reader gets its message")
        call mfut_parrived(f, 0, value, ierror)
        call check_failure(MFUT_ERR_ARG, "mfut_parrived", "only a round has partitions")
        call mfut_release(f)

        call mfut_create(value)
        call mfut_recv_future(other, 4, comm, f)
        call mfut_send_future(value, other, 4, comm)
        call mfut_set_result(value, rank + 5)
        call mfut_release(value)
        call check_value(f, other + 5, "a future is sent")

        call mfut_drive_collectives(comm)
        call check(iand(mfut_driven_by(), MFUT_DRIVEN_BY_COLLECTIVES) /= 0, "collectives drive")
        call MPI_Barrier(comm, ierror)
        call MPI_Comm_free(comm, ierror)
    end subroutine

    subroutine refusals()
        type(mfut_future) :: none
        REQUEST :: r

        call mfut_isend(rank, 1, MPI_INTEGER, 99, 0, MPI_COMM_WORLD)
        call check_raised_once("a send that MPI refuses meets the handler once")
        call mfut_into_request(none, r)
        call check_raised_once("a request that cannot be made meets the handler once")
        call check(r == MPI_REQUEST_NULL, "that request is null")
        call mfut_request(none, MFUT_REQUEST_QUIET, r)
        call check_raised_once("so does a quiet one, without ierror")
        call mfut_isend(MPI_IN_PLACE, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, ierror=ierror)
        call check_failure(MFUT_ERR_ARG, "MPI_IN_PLACE", "this module's MPI_IN_PLACE is known")
    end subroutine

#ifdef MFUT_WITH_POSTS
    subroutine posts()
        type(mfut_rpc) :: rpc
        type(mfut_rpc_mailbox) :: box
        type(mfut_rpc_stats) :: stats
        type(mfut_future) :: f
        integer, target, asynchronous :: total
        integer :: numbers(3)
        character(len=8) :: name

        total = 0
        numbers = [1, 20, 300]
        name = "sum"
        call mfut_rpc_create(MPI_COMM_WORLD, mfut_rpc_options(timeout=30d0), rpc)
        call mfut_rpc_open_mailbox(rpc, name(:3 + 5 * rank), add_message, c_loc(total), box)
        call mfut_rpc_start(rpc, ierror)
        call check(ierror == MFUT_SUCCESS, "names that differ in trailing blanks are one mailbox")
        call mfut_rpc_post(box, other, numbers(1:3:2), ierror)
        call check_failure(MFUT_ERR_ARG, "not contiguous", "a section, as a post")
        call mfut_rpc_post(box, other, numbers)
        call mfut_rpc_post(box, other, 4000)
        call mfut_rpc_fence(rpc, f)
        call finish(f)
        call mfut_rpc_resume(rpc)
        call mfut_rpc_get_stats(rpc, stats)
        call check(total == 4321 .and. stats%posts_handled == 2, "a fence ends after the posts")
        call mfut_rpc_shutdown(rpc)
        call check(.not. c_associated(rpc%ptr), "an rpc that was shut down is null")
    end subroutine
#endif
