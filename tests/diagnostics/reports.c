#include "reports.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

const struct plan plan = {
    .name = "reports", .ranks = "2", .levels = THREADED_LEVELS, .own_init = true};

enum { LONGEST_TEXT = 1 << 17 };

char folder[64], stderr_path[128];

void restart(void)
{
    assert_ok(mfut_finalize());
    assert_ok(mfut_init(NULL));
}

void restart_with(const char *variable, const char *value)
{
    assert_ok(mfut_finalize());
    assert_ok(setenv(variable, value, 1));
    assert_ok(mfut_init(NULL));
}

mfut_future *named(mfut_future *f, const char *name)
{
    assert_ok(mfut_set_name(f, name));
    return f;
}

mfut_future *receive_from(int source, int tag, MPI_Comm comm)
{
    mfut_future *f;
    assert_ok(mfut_irecv(NULL, 0, MPI_INT, source, tag, comm, &f));
    return f;
}

size_t occurrences(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

void nap(double seconds)
{
    nanosleep(&(struct timespec){.tv_nsec = (long)(seconds * 1e9)}, NULL);
}

/* Closes the file. A last line that is still being written is left out. */
static const char *without_prefixes(FILE *file, int rank)
{
    static char text[LONGEST_TEXT];
    char prefix[32];
    char line[2048];
    size_t length = (size_t)snprintf(prefix, sizeof prefix, "mfut: rank %d: ", rank);
    char *end = stpcpy(text, "\n");
    ck_assert_ptr_nonnull(file);
    rewind(file);
    while (fgets(line, sizeof line, file) && !feof(file)) {
        if (strncmp(line, prefix, length) != 0 || end + sizeof line > text + sizeof text)
            ck_abort_msg("too much text, or a line without \"%s\": %s", prefix, line);
        end = stpcpy(end, line + length);
    }
    fclose(file);
    return text;
}

const char *dumped(void)
{
    FILE *file = tmpfile();
    assert_ok(mfut_dump(file));
    return without_prefixes(file, world_rank);
}

const char *printed_by(int rank, const char *path)
{
    return without_prefixes(fopen(path, "r"), rank);
}

/* Whoever is in the middle of a report has the stream's lock. */
const char *printed(void)
{
    flockfile(stderr);
    const char *text = printed_by(world_rank, stderr_path);
    funlockfile(stderr);
    return text;
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the record */
static char record[4096];

static void record_failure(const mfut_unseen_failure *failure, void *text)
{
    pthread_mutex_lock(&mutex);
    size_t length = strlen(text);
    snprintf((char *)text + length, sizeof record - length, "%s:%d:%s\n", failure->name,
             failure->code, failure->message);
    pthread_mutex_unlock(&mutex);
}

void record_unseen_failures(void)
{
    mfut_set_unseen_handler(record_failure, record);
}

size_t unseen_so_far(void)
{
    pthread_mutex_lock(&mutex);
    size_t count = occurrences(record, "\n");
    pthread_mutex_unlock(&mutex);
    return count;
}

const char *unseen(void)
{
    static char claimed[sizeof record];
    assert_ok(mfut_finalize());
    memcpy(claimed, record, sizeof record);
    record[0] = '\0';
    assert_ok(mfut_init(NULL));
    return claimed;
}

/* The stream is replaced, and not the descriptor, so that MPI and the sanitizers are still heard
 * when they write to that. */
static FILE *real_stderr;

static void set_up(void)
{
    while (mfut_finalize() == 0) /* after a test that failed */
        continue;
    unsetenv("MFUT_WATCHDOG");
    unsetenv("MFUT_WATCHDOG_FILE");
    unsetenv("MFUT_TRACE");
    ck_assert_ptr_nonnull(mkdtemp(strcpy(folder, P_tmpdir "/mfut-reports-XXXXXX")));
    snprintf(stderr_path, sizeof stderr_path, "%s/stderr", folder);
    FILE *file = fopen(stderr_path, "w");
    ck_assert_ptr_nonnull(file);
    setvbuf(file, NULL, _IONBF, 0);
    stderr = file;
    record[0] = '\0';
    record_unseen_failures();
    assert_ok(mfut_init(NULL));
}

static void tear_down(void)
{
    assert_ok(mfut_finalize());
    fclose(stderr);
    stderr = real_stderr;
    assert_ok(unlink(stderr_path));
    assert_ok(rmdir(folder));
    ck_assert_str_eq(record, "");
}

void add_tests(TCase *tests)
{
    real_stderr = stderr;
    check_set_max_msg_size(LONGEST_TEXT);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    add_dump_tests(tests);
    add_watchdog_tests(tests);
    add_stall_tests(tests);
    add_unseen_tests(tests);
    add_settings_tests(tests);
#ifndef WITHOUT_RPC
    add_rpc_tests(tests);
#endif
#ifndef WITHOUT_DEVICE
    add_device_tests(tests);
#endif
}
