! Futures, chains, collections and local work.
module test_futures
    use, intrinsic :: iso_c_binding
    use test_checks
    implicit none
    private
    public :: try_futures

contains

    subroutine try_futures()
        call values()
        call failures()
        call chains()
        call collections()
        call cancelling()
        call pools()
        call throttles()
    end subroutine

    integer(c_int) function double_it(parent, result, arg) bind(c)
        type(mfut_future), value :: parent, result
        type(c_ptr), value :: arg
        integer :: n

        if (c_associated(arg)) call add_to(arg, 1)
        call mfut_get(parent, n, double_it)
        if (double_it == MFUT_SUCCESS) call mfut_set_result(result, 2 * n)
    end function

    integer(c_int) function give_seven(result, arg) bind(c)
        type(mfut_future), value :: result
        type(c_ptr), value :: arg

        if (c_associated(arg)) call add_to(arg, 1)
        call mfut_set_result(result, 7, give_seven)
    end function

    integer(c_int) function refuse(parent, result, arg) bind(c)
        type(mfut_future), value :: parent, result
        type(c_ptr), value :: arg

        refuse = mfut_fail(5, "50%n of the grid is missing  ")
    end function

    subroutine count_call(f, arg) bind(c)
        type(mfut_future), value :: f
        type(c_ptr), value :: arg

        call add_to(arg, 1)
    end subroutine

    subroutine count_destroy(pointer) bind(c)
        type(c_ptr), value :: pointer

        call add_to(pointer, 100)
    end subroutine

    subroutine values()
        type(mfut_future) :: f, copy
        type(c_ptr) :: address
        integer(c_size_t) :: bytes
        integer, target :: owned
        integer :: table(2, 3)
        character(len=5) :: word

        call mfut_create(f)
        call mfut_set_name(f, "table")
        call mfut_retain(f, copy)
        call check(.not. logical(mfut_done(f)), "a promise starts pending")
        call mfut_set_result(f, [1, 2, 3, 4, 5, 6])
        call mfut_release(f)
        call check(mfut_done(copy) .and. is_null(f), "a release nulls only its own handle")
        call mfut_get(copy, table)
        call mfut_value(copy, address, bytes)
        call check(table(2, 3) == 6 .and. bytes == 24, "an array's size goes with it")
        call mfut_get(copy, word, ierror)
        call check_failure(MFUT_ERR_TYPE, "24", "a variable of another size is refused")
        call mfut_release(copy)

        call mfut_create(f)
        call mfut_set_result(f, "hello")
        call mfut_get(f, word)
        call check(word == "hello", "a string is a value")
        call mfut_release(f)

        owned = 0
        call mfut_create(f)
        call mfut_set_object(f, c_loc(owned), count_destroy)
        call mfut_object(f, address)
        call check(c_associated(address, c_loc(owned)), "an object comes back")
        call mfut_release(f)
        call mfut_create(f)
        call mfut_set_result_owned(f, c_loc(owned), 4_c_size_t, count_destroy)
        call check_value(f, 100, "owned bytes are the value")
        call check(owned == 200, "objects and owned bytes are destroyed")
    end subroutine

    subroutine failures()
        type(mfut_future) :: f
        character(len=40) :: padded

        padded = "100%s full"
        call mfut_create(f)
        call check(len(mfut_error_message(f)) == 0, "a pending future has no message")
        call mfut_wait_for(f, 0d0)
        call mfut_wait_for(f, 0d0, ierror)
        call check(ierror == MFUT_ERR_PENDING, "running out of time does not meet the handler")
        call mfut_set_error(f, 28, padded)
        call check(mfut_error_message(f) // "|" == "100%s full|", "a message is just trimmed")
        call mfut_wait(f, ierror)
        call check_failure(28, "100%s full", "ierror gets a future's failure")
        call mfut_wait(f)
        call check_raised_once("without ierror, a future's failure meets the handler")
        call mfut_release(f)
        call mfut_cancel(f)
        call check_raised_once("without ierror, a released handle meets the handler")

        call mfut_create(f)
        call mfut_set_error(f, MFUT_ERR_TIMEOUT)
        call check(mfut_error_message(f) == "timed out", "the message is optional")
        call check(mfut_strerror(MFUT_ERR_CANCELLED) // "|" == "cancelled|", "a code has a text")
        call mfut_release(f)

        call mfut_after(0d0, f)
        call mfut_chain(f, refuse)
        call mfut_chain(f, double_it)
        call mfut_wait(f, ierror)
        call check(ierror == 5 .and. mfut_error_message(f) == "50%n of the grid is missing", &
                   "a callback's code and message pass along a chain")
        call mfut_release(f)
    end subroutine

    subroutine chains()
        type(mfut_future) :: promise, f, child, linked, relay
        integer, target :: calls

        calls = 0
        call mfut_create(promise)
        call mfut_then(promise, double_it, c_loc(calls), f)
        call mfut_chain(f, double_it)
        call mfut_then(f, double_it, child=child)
        call mfut_add_done_callback(f, count_call, c_loc(calls))
        call mfut_defer(f, count_destroy, c_loc(calls))
        call mfut_create(linked)
        call mfut_create(relay)
        call mfut_set_from(linked, relay)
        call mfut_forward(relay, child)
        call mfut_set_result(promise, 5)
        call check_value(f, 20, "a chain runs in order")
        call check(calls == 102, "callbacks change a local variable through their argument")
        call check_value(linked, 40, "links pass a value on")
        call check(is_null(child), "forwarding nulls the source")
        call mfut_release(promise)
        call mfut_release(relay)
    end subroutine

    subroutine collections()
        type(mfut_future) :: f(2, 3), every, first
        type(mfut_future), pointer :: inputs(:)
        integer :: i

        do i = 1, 3
            call mfut_create(f(1, i))
        end do
        call mfut_collect_all(f(1, :), every)
        call mfut_collect_any(f(1, :), first)
        call mfut_inputs(every, inputs, ierror)
        call check(ierror == MFUT_ERR_PENDING .and. size(inputs) == 0, "no inputs while pending")
        call mfut_set_result(f(1, 3), 3)
        call mfut_wait_any(f(1, :), i)
        call check(i == 3, "mfut_wait_any counts from 1")
        call mfut_get_index(first, i)
        call check(i == 3, "mfut_get_index counts from 1")
        call mfut_wait_any(f(2, :), i, ierror)
        call check(ierror == MFUT_ERR_ARG .and. i == 0, "with no winner the index is 0")

        call mfut_set_result(f(1, 1), 0_c_size_t)
        call mfut_get_index(f(1, 1), i, ierror)
        call check_failure(MFUT_ERR_TYPE, "mfut_collect_any", "only a collection has an index")
        call mfut_set_result(f(1, 2), 2)
        call mfut_wait_all(f(1, :))
        call mfut_wait_all(f(1, i + 3:i))
        call mfut_release(f(1, :))
        call check(is_null(f(1, 3)), "a section of handles is released")
        call mfut_inputs(every, inputs)
        call mfut_get(inputs(2), i)
        call check(size(inputs) == 3 .and. i == 2, "a collection gives its inputs")
        call mfut_release(every)
        call mfut_release(first)
    end subroutine

    subroutine cancelling()
        type(mfut_future) :: promise, shield, never, limited
        integer, target :: calls

        calls = 0
        call mfut_create(promise)
        call mfut_on_cancel(promise, count_call, c_loc(calls))
        call mfut_shield(promise, shield)
        call mfut_cancel(shield)
        call mfut_wait(shield, ierror)
        call check(ierror == MFUT_ERR_CANCELLED .and. calls == 0, "a shield stops a cancel")
        call mfut_cancel(promise)
        call check(mfut_cancel_requested(promise) .and. calls == 1, "a promise hears of a cancel")
        call mfut_set_result(promise, 0)
        call mfut_release(promise)
        call mfut_release(shield)

        call mfut_after(1d3, never)
        call mfut_with_timeout(never, 1d-3, limited)
        call mfut_wait(limited, ierror)
        call check(ierror == MFUT_ERR_TIMEOUT, "a deadline passes")
        call mfut_release(never)
        call mfut_release(limited)
    end subroutine

    subroutine pools()
        type(mfut_pool) :: pool
        type(mfut_future) :: f, child
        integer, target :: calls

        calls = 0
        call mfut_pool_create(-1, pool, ierror)
        call check_failure(MFUT_ERR_ARG, "-1", "a pool's bad size is refused")
        call mfut_pool_create(1, pool)
        call mfut_submit(pool, give_seven, c_loc(calls), f)
        call mfut_chain_on(pool, f, double_it, c_loc(calls))
        call mfut_then_on(pool, f, double_it, c_loc(calls), child)
        call mfut_release(f)
        call check_value(child, 28, "a pool runs tasks and chains")
        call mfut_pool_destroy(pool)
        call check(calls == 3 .and. .not. c_associated(pool%ptr), "a destroyed pool is null")

        call mfut_from_poll(give_seven, f=f)
        call check_value(f, 7, "a poll ends its future")
    end subroutine

    subroutine throttles()
        type(mfut_throttle) :: t
        type(mfut_throttle_stats) :: stats
        type(mfut_future) :: f

        call mfut_throttle_create(mfut_throttle_options(max_queued=MFUT_UNLIMITED), t)
        call mfut_throttle_submit(t, 12_c_size_t, give_seven, f=f)
        call check_value(f, 7, "a throttle launches")
        call mfut_throttle_ready(t, f)
        call finish(f)
        call mfut_throttle_drain(t, f)
        call finish(f)
        call mfut_throttle_get_stats(t, stats)
        call mfut_throttle_destroy(t)
        call check(stats%peak_bytes == 12 .and. stats%submitted == 1, "a throttle counts")
    end subroutine
end module
