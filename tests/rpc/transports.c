/* Which ranks share memory, and the ring that they then use. */
#include "fixtures.h"
#include "rpc/transport/ring.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

const struct plan plan = {"transports", "4", "multiple", false};

static void assert_all_can_be_called(size_t sharing)
{
    ck_assert_uint_eq(stats().ranks_in_shared_memory, sharing);
    for (int rank = 0; rank < world_size; rank++)
        ck_assert_int_eq(int_from(call(rank, "echo", INT(rank))), rank);
}

START_TEST(ranks_share_memory_unless_their_setting_says_no)
{
    static const struct {
        const char *settings[4];
        size_t sharing[4];
    } cases[] = {{{"", "on", " ON\r", "1"}, {3, 3, 3, 3}},
                 {{"off", "OFF ", "0", "off"}, {0, 0, 0, 0}},
                 {{"off", "", "off", ""}, {0, 1, 0, 1}},
                 {{"", "off", "off", "off"}, {0, 0, 0, 0}}};
    restart_with_shared_memory(cases[_i].settings[world_rank]);
    assert_all_can_be_called(cases[_i].sharing[world_rank]);
}
END_TEST

START_TEST(bad_setting_on_one_rank_fails_creation_on_all)
{
    mfut_rpc *none = stale_pointer();
    setenv("MFUT_RPC_SHM", world_rank == 1 ? "of" : "", true);
    int code = mfut_rpc_create(MPI_COMM_WORLD, NULL, &none);
    unsetenv("MFUT_RPC_SHM");
    assert_fails(code, MFUT_ERR_ARG, world_rank == 1 ? "MFUT_RPC_SHM is \"of\"" : "rank 1");
    ck_assert_ptr_null(none);
}
END_TEST

static enum { PLENTY, NO_SPACE, NO_PAGES } shortage;
static int windows_made;
static char *last_segment;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int statvfs(const char *path, struct statvfs *space)
{
    int result =
        ((int (*)(const char *, struct statvfs *))dlsym(RTLD_NEXT, "statvfs"))(path, space);
    if (shortage == NO_SPACE)
        *space = (struct statvfs){.f_frsize = 4096, .f_blocks = 16384, .f_bavail = 100};
    return result;
}

/* To the kernel, a page without access is as one that a full file system cannot supply. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int PMPI_Win_shared_query(MPI_Win window, int rank, MPI_Aint *size, int *unit, void *base)
{
    typedef int query_fn(MPI_Win, int, MPI_Aint *, int *, void *);
    int error =
        ((query_fn *)dlsym(RTLD_NEXT, "PMPI_Win_shared_query"))(window, rank, size, unit, base);
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    if (rank != world_rank)
        return error;
    windows_made++;
    last_segment = *(char **)base + *size / 2;
    if (shortage == NO_PAGES)
        mprotect(last_segment - (uintptr_t)last_segment % page, page, PROT_NONE);
    return error;
}

START_TEST(node_uses_messages_if_one_rank_cannot_reserve_its_ring)
{
    shortage = world_rank != 2 ? PLENTY : _i ? NO_PAGES : NO_SPACE;
    windows_made = 0;
    restart_with_shared_memory("on");
    shortage = PLENTY;
    ck_assert_int_eq(windows_made, _i);
    assert_all_can_be_called(0);
}
END_TEST

START_TEST(shared_memory_has_no_name_that_a_killed_job_would_leave)
{
    char line[512] = "";
    restart_with_shared_memory("on");
    meet();
    FILE *maps = fopen("/proc/self/maps", "r");
    ck_assert_ptr_nonnull(maps);
    for (char *rest; fgets(line, sizeof line, maps);)
        if (strtoull(line, &rest, 16) <= (uintptr_t)last_segment &&
            (uintptr_t)last_segment < strtoull(rest + 1, NULL, 16))
            break;
    fclose(maps);
    assert_contains(line, "(deleted)");
}
END_TEST

static struct ring ring;

enum { WRITERS = 3, RECORDS = 20000 };

static size_t size_of_record(int writer, int number)
{
    return number % 50 == writer ? PACKET_CAPACITY : 4 + (size_t)(number * 7 % 200);
}

static int write_records(void *index)
{
    int writer = *(int *)index;
    uint64_t known_head = 0, position = 0;
    for (int number = 0; number < RECORDS; number++) {
        size_t size = size_of_record(writer, number);
        while (!ring_reserve(&ring, size, &known_head, &position))
            sched_yield();
        memset(ring_at(&ring, position)->bytes, number, size);
        ring_commit(&ring, position, writer, size);
    }
    return 0;
}

START_TEST(ring_keeps_the_records_of_each_writer_whole_and_in_order)
{
    struct thread threads[WRITERS];
    int indices[WRITERS], next[WRITERS] = {0}, wrong = 0;
    if (world_rank != 0)
        return;
    for (int i = 0; i < WRITERS; i++) {
        indices[i] = i;
        start_thread(&threads[i], write_records, &indices[i]);
    }
    for (int i = 0; i < WRITERS * RECORDS; i++) {
        const struct ring_record *record;
        while (!(record = ring_peek(&ring)))
            sched_yield();
        int number = next[record->source]++;
        wrong += record->size != size_of_record(record->source, number) ||
                 record->bytes[0] != (unsigned char)number ||
                 memcmp(record->bytes, record->bytes + 1, record->size - 1) != 0;
        ring_consume(&ring);
    }
    for (int i = 0; i < WRITERS; i++)
        join_thread(&threads[i]);
    ck_assert_int_eq(wrong, 0);
    ck_assert_ptr_null(ring_peek(&ring));
}
END_TEST

START_TEST(data_that_looks_like_a_later_record_is_not_taken_for_one)
{
    uint64_t known_head = 0, position = 0;
    int phantoms = 0;
    ck_assert(ring_reserve(&ring, 100, &known_head, &position));
    uint64_t disguised = position + RING_LINE + RING_SIZE, stamp = ring_stamp(disguised);
    memcpy(ring_at(&ring, position)->bytes + RING_LINE - sizeof(struct ring_record), &stamp,
           sizeof stamp);
    ring_commit(&ring, position, 0, 100);
    for (ring_consume(&ring); position < disguised; ring_consume(&ring)) {
        phantoms += ring_peek(&ring) != NULL;
        ring_reserve(&ring, 1, &known_head, &position);
        ring_commit(&ring, position, 0, 1);
    }
    ck_assert_int_eq(phantoms, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    use_rpc_fixture(tests);
    tcase_add_loop_test(tests, ranks_share_memory_unless_their_setting_says_no, 0, 4);
    tcase_add_test(tests, bad_setting_on_one_rank_fails_creation_on_all);
    tcase_add_loop_test(tests, node_uses_messages_if_one_rank_cannot_reserve_its_ring, 0, 2);
    tcase_add_test(tests, shared_memory_has_no_name_that_a_killed_job_would_leave);
    tcase_add_test(tests, data_that_looks_like_a_later_record_is_not_taken_for_one);
    tcase_add_test(tests, ring_keeps_the_records_of_each_writer_whole_and_in_order);
}
