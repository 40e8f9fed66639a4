/* A receive that starts itself again. */
#include "mpi/comm_ref.h"
#include "mpi/envelope.h"
#include "mpi/probe.h"
#include "patterns/reader.h"

enum { MESSAGES_PER_POLL = 64 };

struct recv_each {
    struct pattern pattern;
    struct reader reader;
    struct comm_ref *comm_ref;
};

/* It ends only between two messages, so none that has been matched is lost. */
static bool poll_each(struct pattern *pattern)
{
    struct recv_each *each = container_of(pattern, struct recv_each, pattern);
    for (int i = 0; i < MESSAGES_PER_POLL; i++) {
        bool is_wanted = !pattern->outcome.code && !cancel_is_requested(&pattern->pollable) &&
                         each->reader.source != MPI_PROC_NULL;
        if (unlikely(!is_wanted) && each->reader.stage == READER_IDLE) {
            if (cancel_is_requested(&pattern->pollable))
                mfi_pattern_note_cancelled(pattern);
            reader_close(&each->reader);
            mfi_comm_release(each->comm_ref);
            return true;
        }
        if (!mfi_reader_step(&each->reader, pattern, "mfut_recv_each", is_wanted))
            break;
    }
    return false;
}

static void describe_each(const struct producer *producer, struct description *description)
{
    const struct reader *reader = &((const struct recv_each *)producer)->reader;
    mfi_describe_envelope(description, WAIT_RECEIVE, "from", reader->source, reader->tag,
                          reader->comm);
}

static void free_each(struct producer *producer)
{
    free(container_of(producer, struct recv_each, pattern.pollable.producer));
}

int mfut_recv_each(int source, int tag, MPI_Comm comm, mfut_message_fn *fn, void *arg,
                   mfut_future **f)
{
    static const struct pattern_type type = {
        PATTERN_TYPE(.kind = "receive of every message", .describe = describe_each,
                     .cancel = mfi_pollable_hurry, .dispose = free_each),
        poll_each};
    struct comm_ref *comm_ref = NULL;
    clear_output(f);
    int code = fn ? check_may_start_mpi(__func__) : fail_null(__func__, "the function");
    if (!code)
        code = mfi_check_envelope(__func__, source, tag, comm);
    if (!code)
        code = mfi_comm_retain(__func__, comm, &comm_ref);
    if (code)
        return code;
    struct recv_each *each = heap_alloc(sizeof *each);
    if (!each || !pattern_open(&each->pattern, &type)) {
        free(each);
        mfi_comm_release(comm_ref);
        return fail_nomem(__func__);
    }
    each->reader = (struct reader){source, tag, comm, fn, .arg = arg};
    each->comm_ref = comm_ref;
    mfi_pollable_start(&each->pattern.pollable, f);
    return 0;
}
