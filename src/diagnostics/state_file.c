#include "diagnostics/state_file.h"

#include "base/notice.h"
#include "diagnostics/json.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

enum { FORMAT_VERSION = 1, LONGEST_NAME = 128 };

/* mfut-explain takes a file for stale that is several times this much older than the job's others.
 */
#define TIME_BETWEEN_COPIES (30 * SECOND)

static struct {
    int folder;  /* a descriptor, since the program may change its directory; or -1 */
    pid_t owner; /* a child of fork must not remove the file */
    char name[NAME_MAX + 1], draft[NAME_MAX + 1];
    char identity[3 * LONGEST_NAME * JSON_MOST_PER_BYTE + 256];
    char *written; /* the state that the file has, or NULL if there is no file */
    int64_t written_at;
    bool is_open, has_complained;
} file = {.folder = -1};

static int64_t loaded_at;

static int64_t wall_milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / MILLISECOND;
}

__attribute__((constructor)) static void note_loading(void)
{
    loaded_at = wall_milliseconds();
}

/* A rank that exits without finalizing, as MPI_Abort makes it, leaves what it knew of its stall. */
__attribute__((destructor)) static void remove_if_finalized(void)
{
    if (!file.is_open && file.folder >= 0 && file.owner == getpid())
        (void)unlinkat(file.folder, file.name, 0);
}

static char *put_member(char *to, const char *key, const char *text)
{
    to += sprintf(to, "\"%s\":", key);
    return stpcpy(mfi_json_put_string(to, text, strnlen(text, LONGEST_NAME)), ",");
}

/* mfut_init is not collective, so the ranks cannot agree on a name for the job. These are what
 * launchers and schedulers call it. */
static void name_job(char job[LONGEST_NAME])
{
    static const char *const variables[] = {"PMIX_NAMESPACE", "SLURM_JOB_ID", "SLURM_STEP_ID",
                                            "PBS_JOBID",      "LSB_JOBID",    "FLUX_JOB_ID"};
    job[0] = '\0';
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *value = getenv(variables[i]);
        size_t length = strlen(job);
        if (value && *value)
            (void)snprintf(job + length, LONGEST_NAME - length, "%s%s", length ? " " : "", value);
    }
}

static void compose_identity(double patience)
{
    char job[LONGEST_NAME];
    char host[LONGEST_NAME] = "";
    int size = 0;
    PMPI_Comm_size(MPI_COMM_WORLD, &size);
    name_job(job);
    (void)gethostname(host, sizeof host - 1);
    char *end = put_member(file.identity, "job", job);
    end = put_member(end, "program", program_invocation_short_name);
    end = put_member(end, "host", host);
    (void)sprintf(
        end, "\"pid\":%ld,\"size\":%d,\"rank\":%d,\"watchdog\":%" PRId64 ",\"started\":%" PRId64,
        (long)getpid(), size, load_relaxed(&mfi_world_rank),
        (int64_t)(patience < 1e9 ? patience * 1000 : 1e12), loaded_at);
}

/* Gives a descriptor, or -1 and an errno. It follows no link that lies in the draft's place. */
static int create_draft(void)
{
    (void)unlinkat(file.folder, file.draft, 0);
    return openat(file.folder, file.draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

/* Gives 0 or an errno. The draft's name does not match prefix.* in a shell. */
static int locate(const char *prefix, int length)
{
    char folder[PATH_MAX] = ".";
    int start = length;
    while (start > 0 && prefix[start - 1] != '/')
        start--;
    const char *stem = start < length ? prefix + start : "stall"; /* or the files would be hidden */
    int stem_length = start < length ? length - start : (int)strlen(stem);
    int rank = load_relaxed(&mfi_world_rank);
    if ((start && snprintf(folder, sizeof folder, "%.*s", start, prefix) >= PATH_MAX) ||
        snprintf(file.name, sizeof file.name, "%.*s.%d", stem_length, stem, rank) > NAME_MAX ||
        snprintf(file.draft, sizeof file.draft, "%.*s~%d", stem_length, stem, rank) > NAME_MAX)
        return ENAMETOOLONG;
    file.folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int draft = file.folder < 0 ? -1 : create_draft();
    if (draft < 0)
        return errno;
    (void)close(draft);
    (void)unlinkat(file.folder, file.draft, 0);
    return unlinkat(file.folder, file.name, 0) == 0 || errno == ENOENT ? 0 : errno;
}

static void let_go_of_folder(void)
{
    if (file.folder >= 0)
        (void)close(file.folder);
    file.folder = -1;
}

void mfi_state_file_forget(void)
{
    remove_if_finalized();
    let_go_of_folder();
}

int mfi_state_file_open(const char *prefix, int length, double patience)
{
    int error = locate(prefix, length);
    if (error) {
        let_go_of_folder();
        return fail(
            MFUT_ERR_ARG,
            "mfut_init: MFUT_WATCHDOG_FILE is \"%.*s\", but %.*s.%d cannot be written (%s); "
            "set it to the start of a file's name, in a directory that exists and is "
            "writable",
            length, prefix, length, prefix, load_relaxed(&mfi_world_rank), strerror(error));
    }
    compose_identity(patience);
    file.owner = getpid();
    file.is_open = true;
    file.has_complained = false;
    return 0;
}

bool mfi_state_file_is_open(void)
{
    return file.is_open;
}

/* Gives 0 or an errno. */
static int replace(const char *state)
{
    int draft = create_draft();
    if (draft < 0)
        return errno;
    int error = 0;
    if (dprintf(draft,
                "{\"format\":\"mfut-state\",\"version\":%d,%s,\"written\":%" PRId64 ",\n%s}\n",
                FORMAT_VERSION, file.identity, wall_milliseconds(), state) < 0)
        error = errno;
    if (close(draft) != 0 && !error)
        error = errno;
    if (!error && renameat(file.folder, file.draft, file.folder, file.name) != 0)
        error = errno;
    if (error)
        (void)unlinkat(file.folder, file.draft, 0);
    return error;
}

void mfi_state_file_remove(void)
{
    if (file.written)
        (void)unlinkat(file.folder, file.name, 0);
    free(file.written);
    file.written = NULL;
}

/* No file is better than one that says what is no longer so. */
void mfi_state_file_write(const struct rank_state *state)
{
    if (!file.is_open)
        return;
    char *text = mfi_state_compose(state);
    if (text && file.written && strcmp(text, file.written) == 0 &&
        clock_now() - file.written_at < TIME_BETWEEN_COPIES) {
        free(text);
        return;
    }
    int error = text ? replace(text) : ENOMEM;
    if (error) {
        free(text);
        mfi_state_file_remove();
        if (!file.has_complained)
            notice("watchdog: its file in MFUT_WATCHDOG_FILE cannot be written (%s)",
                   strerror(error));
        file.has_complained = true;
        return;
    }
    free(file.written);
    file.written = text;
    file.written_at = clock_now();
}

void mfi_state_file_close(void)
{
    mfi_state_file_write(&(struct rank_state){0});
    free(file.written);
    file.written = NULL;
    file.is_open = false;
}
