/* What real MPI shows only with help from inside the library. */
#include "fixtures.h"

#include <dlfcn.h>

#include "rpc/endpoint.h"
#include "rpc/transport/mpi_network.h"

const struct plan plan = {"internals", "4", "multiple", false};

void set_wire_version(unsigned version);

START_TEST(ranks_with_different_wire_formats_refuse_each_other)
{
    mfut_rpc *none = stale_pointer();
    set_wire_version(world_rank == 2 ? 7 : 2);
    int code = mfut_rpc_create(MPI_COMM_WORLD, NULL, &none);
    set_wire_version(2);
    assert_fails(code, MFUT_ERR_STATE, "versions 2 to 7");
    ck_assert_ptr_null(none);
}
END_TEST

/* Rank 2's first control message to the owner, rank 1, is the request for the fork that rank 0 gave
 * it. */
START_TEST(repeated_fork_request_does_not_revive_a_deleted_fork)
{
    mfut_rref *rref = world_rank == 0 ? remote(1, "make", INT(5)) : NULL;
    if (rref)
        assert_ok(finish(call(2, "keep", REFERENCE(rref))));
    meet();
    if (world_rank == 2) {
        mfut_rref *fork = kept;
        struct frame repeat = {FRAME_CONTROL, PART_EXTRA | PART_IDS, .extra = CONTROL_FORK_REQUEST,
                               .value = fork->value, .fork = fork->keyed.id};
        mfut_rref_release(fork);
        assert_ok(finish(call(1, "echo", NULL)));
        struct dispatch_frame deferral;
        rpc_lock(rpc, &deferral);
        bool queued =
            mfi_channel_queue(&rpc->channel, channel_peer(&rpc->channel, 1), &repeat, NULL);
        rpc_unlock(rpc, &deferral);
        ck_assert(queued);
        assert_ok(finish(call(1, "echo", NULL)));
    }
    meet();
    ck_assert_uint_eq(stats().forks, world_rank == 1);
    meet();
    mfut_rref_release(rref);
}
END_TEST

/* On a slow network, tags go all the way round while a very large message is under way. */
START_TEST(transfers_stay_apart_when_tags_wrap_around)
{
    enum { LARGE = 161 * MIB, SMALL = 10 * KIB };
    unsigned char *large = new_pattern(world_rank == 0 ? LARGE : 0);
    unsigned char *small = new_pattern(SMALL);
    mfut_future *replies[2] = {0};
    restart_with(OPTIONS(.max_queued_bytes = SIZE_MAX)); /* so that both leave at once */
    meet_without_serving();
    if (world_rank == 0) {
        const mfut_rpc_call_options *lent = CALL_OPTIONS(.flags = MFUT_RPC_BORROW);
        replies[0] = call_with(1, "check", BYTES(large, LARGE), lent);
        struct dispatch_frame deferral;
        rpc_lock(rpc, &deferral);
        mpi_network_of(rpc->channel.network)->bulk.last_tag = 0;
        rpc_unlock(rpc, &deferral);
        replies[1] = call_with(1, "check", BYTES(small, SMALL), lent);
    }
    meet_without_serving();
    for (int i = 0; world_rank == 0 && i < 2; i++)
        assert_ok(finish(replies[i]));
    free(large);
    free(small);
}
END_TEST

/* Rank 0 stays busy, waiting for an answer that rank 1's transport has lost. */
START_TEST(shutdown_fails_on_every_rank_after_a_packet_was_lost)
{
    mfut_rpc *lossy = NULL;
    assert_ok(mfut_rpc_create(MPI_COMM_WORLD, NULL, &lossy));
    assert_ok(mfut_rpc_start(lossy));
    struct dispatch_frame deferral;
    rpc_lock(lossy, &deferral);
    lossy->stats.calls_pending += world_rank == 0;
    if (world_rank == 1)
        lossy->channel.network->has_lost = true;
    rpc_unlock(lossy, &deferral);
    assert_fails(mfut_rpc_shutdown(lossy), MFUT_ERR_MPI, "mfut_rpc_shutdown");
}
END_TEST

static atomic_int refusals[2]; /* how many of the next packets, and bulk transfers, MPI refuses */

#define REFUSE(name, count)                                                                        \
    int name(const void *buffer, int size, MPI_Datatype type, int dest, int tag, MPI_Comm comm,    \
             MPI_Request *request)                                                                 \
    {                                                                                              \
        typedef int send_fn(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);   \
        static _Atomic(send_fn *) next;                                                            \
        if (!next)                                                                                 \
            next = (send_fn *)dlsym(RTLD_NEXT, #name);                                             \
        if ((count) > 0 && (count)--)                                                              \
            return MPI_ERR_OTHER;                                                                  \
        return next(buffer, size, type, dest, tag, comm, request);                                 \
    }

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
REFUSE(PMPI_Isend, refusals[0])
REFUSE(PMPI_Issend, refusals[1])
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

START_TEST(send_that_mpi_refuses_is_tried_again)
{
    static const struct {
        size_t size;
        int which, times;
    } cases[] = {{100, 0, 1}, {100, 0, 9}, {100 * (size_t)KIB, 0, 1}, {100 * (size_t)KIB, 1, 1}};
    size_t size = cases[_i].size;
    unsigned char *bytes = new_pattern(size);
    restart_with_shared_memory("off");
    meet();
    if (world_rank == 0) {
        refusals[cases[_i].which] = cases[_i].times;
        mfut_future *first = call(1, "echo", BYTES(bytes, size));
        ck_assert_int_eq(int_from(call(1, "echo", INT(5))), 5);
        ck_assert(pattern_from(first, size));
        ck_assert_uint_eq(stats().retries, cases[_i].times);
    }
    meet();
    ck_assert_int_eq(echoed, world_rank == 1 ? 2 : 0);
    free(bytes);
}
END_TEST

START_TEST(send_that_keeps_failing_is_retried_with_pauses)
{
    enum { POLLS = 10000 };
    restart_with_shared_memory("off");
    meet();
    if (world_rank == 0) {
        refusals[0] = POLLS;
        mfut_future *reply = call(1, "echo", INT(5));
        for (int i = 0; i < POLLS; i++)
            (void)mfut_progress();
        refusals[0] = 0;
        ck_assert_uint_lt(stats().retries, POLLS / 100);
        ck_assert_int_eq(int_from(reply), 5);
    }
    meet();
    ck_assert_int_eq(echoed, world_rank == 1);
}
END_TEST

void add_tests(TCase *tests)
{
    use_rpc_fixture(tests);
    tcase_add_test(tests, ranks_with_different_wire_formats_refuse_each_other);
    tcase_add_test(tests, repeated_fork_request_does_not_revive_a_deleted_fork);
    tcase_add_test(tests, shutdown_fails_on_every_rank_after_a_packet_was_lost);
    if (serves_only_when_driven())
        tcase_add_test(tests, transfers_stay_apart_when_tags_wrap_around);
    tcase_add_loop_test(tests, send_that_mpi_refuses_is_tried_again, 0, 4);
    tcase_add_test(tests, send_that_keeps_failing_is_retried_with_pauses);
}
