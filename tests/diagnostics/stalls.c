/* What a report says of blocking calls and communicators, and the file that goes with it. Rank 0
 * stalls, and rank 1 lets it go on once the report is there. */
#include "reports.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static char path_of_rank_0[sizeof stderr_path];
static char prefix[96], state_path[128];

static void start_watchdog(void)
{
    memcpy(path_of_rank_0, stderr_path, sizeof stderr_path);
    MPI_Bcast(path_of_rank_0, sizeof path_of_rank_0, MPI_CHAR, 0, MPI_COMM_WORLD);
    restart_with("MFUT_WATCHDOG", "0.04");
}

static void await_report(const char *text)
{
    while (!strstr(printed_by(0, path_of_rank_0), text))
        nap(0.002);
}

START_TEST(a_plain_receive_is_named_with_its_communicator_and_the_peers_world_rank)
{
    MPI_Comm reversed;
    start_watchdog();
    MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &reversed);
    MPI_Comm_set_name(reversed, "upside\033down");
    if (world_rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 7, reversed, MPI_STATUS_IGNORE);
        assert_contains(printed(), "\nwatchdog: no blocking call has returned for ");
    } else {
        await_report("\nthe main thread is in MPI_Recv from rank 1 (0 in its communicator), tag 7, "
                     "on \"upside?down\"\n");
        MPI_Send(NULL, 0, MPI_INT, 1, 7, reversed);
    }
    MPI_Comm_free(&reversed);
}
END_TEST

START_TEST(a_sendrecv_names_the_half_that_it_is_waiting_for)
{
    enum { TOO_LARGE_TO_BUFFER = 1 << 20 };
    static char data[TOO_LARGE_TO_BUFFER];
    start_watchdog();
    if (world_rank == 0) {
        MPI_Sendrecv(data, sizeof data, MPI_CHAR, 1, 3, NULL, 0, MPI_INT, 1, 4, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        return;
    }
    await_report(" is in MPI_Sendrecv from rank 1, tag 4, on MPI_COMM_WORLD\n");
    MPI_Send(NULL, 0, MPI_INT, 0, 4, MPI_COMM_WORLD);
    await_report(" is in MPI_Sendrecv to rank 1, tag 3, on MPI_COMM_WORLD\n");
    MPI_Recv(data, sizeof data, MPI_CHAR, 0, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
END_TEST

START_TEST(a_collective_is_named)
{
    int value = 0;
    start_watchdog();
    if (world_rank == 1)
        await_report("\nthe main thread is in MPI_Allreduce on MPI_COMM_WORLD\n");
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}
END_TEST

START_TEST(a_dump_shows_an_input_that_has_failed_and_does_not_count_as_a_look)
{
    mfut_future *inputs[] = {named(new_promise(), "disk"), new_promise()}, *all;
    assert_ok(mfut_collect_all(inputs, 2, &all));
    assert_ok(mfut_set_error(inputs[0], APP_ERROR, "it is full"));
    assert_contains(dumped(), "collect_all of 2: 1 pending, 1 failed\n"
                              "    \"disk\", promise: failed with code 42: it is full\n");
    assert_ok(set_int(inputs[1], 1));
    RELEASE(inputs[0], inputs[1], all);
    assert_contains(unseen(), ":42:it is full");
}
END_TEST

static void name_state_file(void)
{
    snprintf(prefix, sizeof prefix, "%s/state", folder);
    snprintf(state_path, sizeof state_path, "%s.%d", prefix, world_rank);
}

/* Empty if there is no file. Whenever there is one, it is whole. */
static const char *state(void)
{
    static char text[8192];
    FILE *file = fopen(state_path, "r");
    if (!file)
        return "";
    size_t length = fread(text, 1, sizeof text - 1, file);
    fclose(file);
    text[length] = '\0';
    ck_assert(length > 2 && strcmp(text + length - 2, "}\n") == 0);
    assert_contains(text, "{\"format\":\"mfut-state\",\"version\":1,");
    return text;
}

START_TEST(the_file_lasts_as_long_as_the_stall)
{
    name_state_file();
    FILE *left_over = fopen(state_path, "w");
    ck_assert(left_over && fclose(left_over) == 0);
    setenv("MFUT_WATCHDOG", "0.04", 1);
    restart_with("MFUT_WATCHDOG_FILE", prefix);
    ck_assert_str_eq(state(), "");
    mfut_future *promise = named(new_promise(), "a \"late\" one");
    while (!strstr(state(), "\"label\":\"a \\\"late\\\" one\""))
        nap(0.001);
    assert_ok(set_int(promise, 1));
    mfut_release(promise);
    while (*state())
        nap(0.001);
    assert_ok(mfut_finalize());
    assert_contains(state(), "\"finalized\":true");
    unsetenv("MFUT_WATCHDOG_FILE");
    assert_ok(mfut_init(NULL));
    ck_assert_str_eq(state(), "");
}
END_TEST

START_TEST(a_prefix_that_is_only_a_directory_makes_no_hidden_file)
{
    snprintf(prefix, sizeof prefix, "%s/", folder);
    snprintf(state_path, sizeof state_path, "%s/stall.%d", folder, world_rank);
    setenv("MFUT_WATCHDOG", "60", 1);
    restart_with("MFUT_WATCHDOG_FILE", prefix);
    assert_ok(mfut_finalize());
    assert_contains(state(), "\"finalized\":true");
    unsetenv("MFUT_WATCHDOG_FILE");
    assert_ok(mfut_init(NULL));
}
END_TEST

START_TEST(a_file_that_cannot_be_written_is_refused_with_the_cause)
{
    char missing[128];
    name_state_file();
    snprintf(missing, sizeof missing, "%s/missing/state", folder);
    assert_ok(mfut_finalize());
    setenv("MFUT_WATCHDOG_FILE", missing, 1);
    assert_fails(mfut_init(NULL), MFUT_ERR_ARG, "a time, since MFUT_WATCHDOG_FILE is set");
    setenv("MFUT_WATCHDOG", "60", 1);
    assert_fails(mfut_init(NULL), MFUT_ERR_ARG, "No such file or directory");
    assert_contains(printed(), "\nmfut_init: MFUT_WATCHDOG_FILE is \"");
    setenv("MFUT_WATCHDOG_FILE", prefix, 1);
    assert_ok(mkdir(state_path, 0700));
    assert_fails(mfut_init(NULL), MFUT_ERR_ARG, "Is a directory");
    assert_ok(rmdir(state_path));
    unsetenv("MFUT_WATCHDOG_FILE");
    assert_ok(mfut_init(NULL));
}
END_TEST

void add_stall_tests(TCase *tests)
{
    tcase_add_test(tests, a_plain_receive_is_named_with_its_communicator_and_the_peers_world_rank);
    tcase_add_test(tests, a_sendrecv_names_the_half_that_it_is_waiting_for);
    tcase_add_test(tests, a_collective_is_named);
    tcase_add_test(tests, a_prefix_that_is_only_a_directory_makes_no_hidden_file);
    tcase_add_test(tests, a_dump_shows_an_input_that_has_failed_and_does_not_count_as_a_look);
    tcase_add_test(tests, the_file_lasts_as_long_as_the_stall);
    tcase_add_test(tests, a_file_that_cannot_be_written_is_refused_with_the_cause);
}
