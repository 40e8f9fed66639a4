#include "patterns/reader.h"

#include "mpi/bytes.h"
#include "mpi/completion.h"

/* Every MPI sends a message this short along with its envelope, so receiving it cannot block. */
enum { SURELY_HERE = 256 };

enum { SMALLEST_BUFFER = 256, LARGEST_KEPT = 4 << 20 };

static bool make_room(struct reader *reader)
{
    if (likely(reader->buffer && reader->size <= reader->capacity))
        return true;
    free(reader->buffer);
    reader->capacity = reader->size < SMALLEST_BUFFER ? SMALLEST_BUFFER : reader->size;
    reader->buffer = heap_alloc(reader->capacity);
    return reader->buffer != NULL;
}

HOT_INLINE int match(struct reader *reader)
{
    MPI_Status status;
    int found = FLAG_UNWRITTEN;
    int error =
        PMPI_Improbe(reader->source, reader->tag, reader->comm, &found, &reader->message, &status);
    error = error_of_call(error, found == FLAG_UNWRITTEN);
    if (error == MPI_SUCCESS && found) {
        reader->stage = READER_MATCHED;
        reader->sender = status.MPI_SOURCE;
        reader->size = size_of_message(&status);
    }
    return error;
}

/* A matched message cannot be put back, so without memory this is tried again. */
HOT_INLINE int receive(struct reader *reader)
{
    if (!make_room(reader))
        return MPI_SUCCESS;
    reader->stage = reader->size <= SURELY_HERE ? READER_RECEIVED : READER_RECEIVING;
    if (reader->stage == READER_RECEIVED)
        return PMPI_Mrecv(reader->buffer, (int)reader->size, MPI_BYTE, &reader->message,
                          MPI_STATUS_IGNORE);
    return mfi_receive_matched(reader->buffer, reader->size, &reader->message, &reader->request);
}

static int test(struct reader *reader)
{
    MPI_Status status;
    enum test_method method =
        handler_hides_errors(reader->comm) ? TEST_WITH_HANDLER_DEFERRED : TEST_ALONE;
    if (!mfi_test_request(&reader->request, method, reader->comm, &status))
        return MPI_SUCCESS;
    reader->stage = READER_RECEIVED;
    return status.MPI_ERROR;
}

bool mfi_reader_step(struct reader *reader, struct pattern *pattern, const char *call,
                     bool may_match)
{
    int error = reader->stage == READER_IDLE && may_match ? match(reader) : MPI_SUCCESS;
    if (reader->stage == READER_MATCHED)
        error = receive(reader);
    if (reader->stage == READER_RECEIVING && error == MPI_SUCCESS)
        error = test(reader);
    if (unlikely(error != MPI_SUCCESS)) {
        mfi_pattern_fail_with_error(pattern, call, error);
        reader->stage = READER_IDLE;
        return false;
    }
    if (reader->stage != READER_RECEIVED || !has_time_for_more())
        return false;
    reader->stage = READER_IDLE;
    unsigned errors = pattern_begin_callback(pattern);
    int code =
        NO_UNWIND_VALUE("the function for a message",
                        reader->fn(reader->buffer, reader->size, reader->sender, reader->arg));
    pattern_end_callback(pattern, code, errors);
    if (unlikely(reader->capacity > LARGEST_KEPT))
        reader_close(reader);
    return true;
}
