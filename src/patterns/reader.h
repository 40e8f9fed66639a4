/* Handing a function the messages of an envelope, one at a time and in the order of matching. */
#ifndef MFUT_PATTERNS_READER_H
#define MFUT_PATTERNS_READER_H

#include "patterns/pattern.h"

/* All but the first five are zero at first. */
struct reader {
    int source, tag;
    MPI_Comm comm;
    mfut_message_fn *fn;
    void *arg;

    enum { READER_IDLE, READER_MATCHED, READER_RECEIVING, READER_RECEIVED } stage;
    MPI_Message message;
    MPI_Request request;
    int sender;
    size_t size, capacity;
    void *buffer;
};

/* Goes on with the message that has been matched; or, if there is none and `may_match`, matches the
 * next. Tells whether it has finished with one. Failures of MPI and of the function go to the
 * pattern. */
bool mfi_reader_step(struct reader *reader, struct pattern *pattern, const char *call,
                     bool may_match);

static inline void reader_close(struct reader *reader)
{
    free(reader->buffer);
    reader->buffer = NULL;
}

#endif
