#include "diagnostics/timeline.h"

#include "base/notice.h"
#include "base/slab.h"
#include "diagnostics/json.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LONGEST_TEXT = 4200,
    /* No call adds more than this: two events, each with two texts. */
    LONGEST_ADDITION = 4 * (JSON_MOST_PER_BYTE * LONGEST_TEXT + 256),
    FLUSH_AT = 64 << 10
};

static const char ending[] = "\n]}\n";

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the file, and mfi_tracing */
static struct {
    int descriptor;
    struct stat identity;
    size_t written; /* up to the ending */
    size_t most_bytes;
    int64_t epoch;   /* added to the monotonic clock, so that ranks on several machines line up */
    uint32_t serial; /* of spans and arrows */
    unsigned number; /* goes up with each new file */
    char *buffer;    /* NULL while the file is closed */
    char *end;
} file;

static int write_at(const char *bytes, size_t size, size_t offset)
{
    while (size > 0) {
        ssize_t done = pwrite(file.descriptor, bytes, size, (off_t)offset);
        if (done < 0 && errno == EINTR)
            continue;
        if (done <= 0)
            return done < 0 ? errno : EIO;
        bytes += done;
        offset += (size_t)done;
        size -= (size_t)done;
    }
    return 0;
}

/* Gives 0 or an errno. What could not be written is dropped. */
static int write_buffer(void)
{
    size_t size = (size_t)(file.end - file.buffer);
    memcpy(file.end, ending, sizeof ending);
    file.end = file.buffer;
    int error = write_at(file.buffer, size + strlen(ending), file.written);
    if (!error)
        file.written += size;
    else if (file.written && ftruncate(file.descriptor, (off_t)file.written) == 0)
        (void)write_at(ending, strlen(ending), file.written);
    return error;
}

static void close_file(void)
{
    store_relaxed(&mfi_tracing, false);
    close(file.descriptor);
    free(file.buffer);
    file.buffer = NULL;
}

static void flush_or_close(void)
{
    int error = write_buffer();
    if (error)
        notice("the trace ends here, as its file could not be written: %s", strerror(error));
    else if (file.written >= file.most_bytes)
        notice("the trace ends here, at %zu MiB; MFUT_TRACE_LIMIT allows more",
               file.most_bytes >> 20);
    if (error || file.written >= file.most_bytes)
        close_file();
}

static MFUT_PRINTF(1, 2) void put(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    file.end += vsprintf(file.end, format, arguments);
    va_end(arguments);
}

static void put_text(const char *key, const char *text)
{
    put("\"%s\":", key);
    file.end = mfi_json_put_string(file.end, text, strnlen(text, LONGEST_TEXT));
}

/* In microseconds. A floating-point format would follow the program's locale. */
static void put_time(const char *key, int64_t time)
{
    put(",\"%s\":%" PRId64 ".%03d", key, time / MICROSECOND, (int)(time % MICROSECOND));
}

static void begin_event(char phase, int thread)
{
    put(",\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d", phase, load_relaxed(&mfi_world_rank), thread);
}

static void begin_labelled(char phase, const struct label *label, struct moment moment)
{
    begin_event(phase, moment.thread);
    put_time("ts", moment.time + file.epoch);
    put(",\"cat\":\"%s\",", label->category);
    put_text("name", label->name);
}

/* Unique among ranks, so that their files can be joined. */
static void put_id(void)
{
    put(",\"id\":\"0x%x%08" PRIx32 "\"", (unsigned)load_relaxed(&mfi_world_rank), file.serial);
}

static void end_with_arguments(const struct label *label)
{
    put(",\"args\":{");
    if (label->detail)
        put_text("what", label->detail);
    if (label->code)
        put("%s\"code\":%d", label->detail ? "," : "", label->code);
    put("}}");
}

/* Locks the file if it is open. */
static bool lock_file(void)
{
    pthread_mutex_lock(&mutex);
    if (file.buffer)
        return true;
    pthread_mutex_unlock(&mutex);
    return false;
}

static void unlock_file(void)
{
    if (file.end - file.buffer >= FLUSH_AT)
        flush_or_close();
    pthread_mutex_unlock(&mutex);
}

struct moment mfi_timeline_moment(int64_t time)
{
    static THREAD_LOCAL int thread;
    if (!thread)
        thread = (int)gettid();
    return (struct moment){time, thread};
}

static void introduce_thread(void)
{
    static THREAD_LOCAL unsigned introduced_in;
    char name[16] = "main";
    if (introduced_in == file.number)
        return;
    introduced_in = file.number;
    int thread = mfi_timeline_moment(0).thread;
    if (thread != getpid())
        (void)pthread_getname_np(pthread_self(), name, sizeof name);
    begin_event('M', thread);
    put(",\"name\":\"thread_name\",\"args\":{");
    put_text("name", name);
    put("}}");
}

void mfi_timeline_slice(const struct label *label, struct moment start, int64_t end)
{
    if (!lock_file())
        return;
    introduce_thread();
    begin_labelled('X', label, start);
    put_time("dur", end > start.time ? end - start.time : 1);
    end_with_arguments(label);
    unlock_file();
}

void mfi_timeline_span(const struct label *label, int64_t start, int64_t end)
{
    if (!lock_file())
        return;
    file.serial++;
    begin_labelled('b', label, mfi_timeline_moment(start));
    put_id();
    end_with_arguments(label);
    begin_labelled('e', label, mfi_timeline_moment(end));
    put_id();
    put("}");
    unlock_file();
}

void mfi_timeline_arrow(struct moment from, struct moment to)
{
    static const struct label label = {.category = "dependency", .name = "dependency"};
    if (!from.time || from.time > to.time || !lock_file())
        return;
    file.serial++;
    begin_labelled('s', &label, from);
    put_id();
    put("}");
    begin_labelled('f', &label, to);
    put_id();
    put(",\"bp\":\"e\"}");
    unlock_file();
}

/* Viewers read microseconds as doubles, which hold nanoseconds for 101 days. So the wall clock is
 * taken modulo 52 days, which leaves the rest for the run. The thread may lose its core between two
 * readings, which makes their difference too small, so the largest of a few counts. */
static int64_t find_epoch(void)
{
    int64_t epoch = INT64_MIN;
    for (int i = 0; i < 4; i++) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        int64_t found = (now.tv_sec * SECOND + now.tv_nsec) % (INT64_C(1) << 52) - clock_now();
        epoch = found > epoch ? found : epoch;
    }
    return epoch;
}

static int begin_file(void)
{
    file.epoch = find_epoch();
    file.written = 0;
    file.number++;
    int rank = load_relaxed(&mfi_world_rank);
    put("{\"traceEvents\":[\n"
        "{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_name\",\"args\":{\"name\":\"rank %d\"}}",
        rank, rank);
    return ftruncate(file.descriptor, 0) == 0 ? write_buffer() : errno;
}

static int begin_or_continue(void)
{
    struct stat before = file.identity;
    if (fstat(file.descriptor, &file.identity) != 0)
        return errno;
    bool same = file.written && before.st_dev == file.identity.st_dev &&
                before.st_ino == file.identity.st_ino &&
                (size_t)file.identity.st_size == file.written + strlen(ending);
    return same ? 0 : begin_file();
}

/* Without O_NONBLOCK, a named pipe in the file's place would block the open. */
int mfi_timeline_open(const char *path, size_t most_bytes)
{
    int descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
    if (descriptor < 0)
        return errno;
    pthread_mutex_lock(&mutex);
    file.descriptor = descriptor;
    file.most_bytes = most_bytes;
    file.end = file.buffer = heap_alloc(FLUSH_AT + LONGEST_ADDITION);
    int error = file.buffer ? begin_or_continue() : ENOMEM;
    if (error || file.written >= most_bytes)
        close_file();
    else
        store_relaxed(&mfi_tracing, true);
    pthread_mutex_unlock(&mutex);
    return error;
}

void mfi_timeline_flush(void)
{
    if (!lock_file())
        return;
    flush_or_close();
    pthread_mutex_unlock(&mutex);
}

void mfi_timeline_close(void)
{
    mfi_timeline_flush();
    if (!lock_file())
        return;
    close_file();
    pthread_mutex_unlock(&mutex);
}
