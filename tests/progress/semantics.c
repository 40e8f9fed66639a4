/* Each scene is played twice while a future is pending: with MPI's own calls, and through the
 * wrappers. All that a program can observe goes into a transcript, and the two must be equal. */
#include "../bridge/peers.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const struct plan plan = {.name = "semantics", .ranks = "2", .levels = "single multiple"};

enum { TRANSCRIPT_ROOM = 1 << 14, BAD_RANK = 99, BAD_TAG = -99, MANY = 100 };

static bool wrapped;
static char transcripts[2][TRANSCRIPT_ROOM];
static MPI_Comm comm;
static int peer; /* the other process's rank in comm */

#define CALL(name, ...) note_error(#name, (wrapped ? MPI_##name : PMPI_##name)(__VA_ARGS__))

static MFUT_PRINTF(1, 2) void note(const char *format, ...)
{
    char *text = transcripts[wrapped];
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, TRANSCRIPT_ROOM - used, format, arguments);
    va_end(arguments);
}

static int class_of(int error)
{
    int class = error;
    MPI_Error_class(error, &class);
    return class;
}

static int note_error(const char *call, int error)
{
    note("%s gave %d\n", call, class_of(error));
    return error;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature */
static void note_handler(MPI_Comm *failed, int *error, ...)
{
    const char *name = *failed == MPI_COMM_WORLD ? "world" : *failed == comm ? "comm" : "self";
    note("handler of %s got %d; ", name, class_of(*error));
}

/* Shows which fields a call leaves alone. */
static MPI_Status blank_status(void)
{
    MPI_Status status = {.MPI_SOURCE = 77, .MPI_TAG = 77, .MPI_ERROR = MPI_ERR_ROOT};
    MPI_Status_set_elements(&status, MPI_BYTE, 77);
    MPI_Status_set_cancelled(&status, 0);
    return status;
}

static void note_status(const MPI_Status *status)
{
    note("source %d tag %d error %d bytes %d cancelled %d\n", status->MPI_SOURCE, status->MPI_TAG,
         class_of(status->MPI_ERROR), count_of(status, MPI_BYTE), was_cancelled(status));
}

static void note_values(const int values[], int count)
{
    for (int i = 0; i < count; i++)
        note("%d ", values[i]);
    note("received\n");
}

/* Both ranks send, and return once the other's message is there. */
static void deliver(int count, int tag)
{
    PMPI_Send((int[]){tag, 2, 3, 4}, count, MPI_INT, peer, tag, comm);
    PMPI_Probe(peer, tag, comm, MPI_STATUS_IGNORE);
}

static void receive_and_note(int room, int source, int tag)
{
    int values[4] = {0};
    MPI_Status status = blank_status();
    CALL(Recv, values, room, MPI_INT, source, tag, comm, &status);
    note_status(&status);
    note_values(values, 4);
}

static void receives(void)
{
    deliver(2, TAG);
    deliver(0, OTHER_TAG);
    deliver(3, TAG);
    receive_and_note(4, peer, OTHER_TAG);
    receive_and_note(4, MPI_ANY_SOURCE, MPI_ANY_TAG);
    receive_and_note(3, peer, TAG);
    receive_and_note(4, MPI_PROC_NULL, TAG);
}

/* Of a truncated message, MPI defines only where it came from. */
static void note_envelope(const MPI_Status *status)
{
    note("source %d tag %d\n", status->MPI_SOURCE, status->MPI_TAG);
}

static void truncated_receives(void)
{
    int in[4], out[4] = {0};
    MPI_Status status = blank_status();
    deliver(4, TAG);
    CALL(Recv, in, 1, MPI_INT, peer, TAG, comm, &status);
    note_envelope(&status);
    CALL(Sendrecv, out, 4, MPI_INT, peer, TAG, in, 1, MPI_INT, peer, TAG, comm, MPI_STATUS_IGNORE);
    deliver(4, TAG);
    CALL(Sendrecv_replace, out, 1, MPI_INT, MPI_PROC_NULL, TAG, peer, TAG, comm, MPI_STATUS_IGNORE);
}

static void sends(void)
{
    static char space[MPI_BSEND_OVERHEAD + 256];
    int values[4] = {0}, size;
    void *detached;
    MPI_Request requests[4];
    for (int i = 0; i < 4; i++)
        MPI_Irecv(&values[i], 1, MPI_INT, peer, TAG, comm, &requests[i]);
    meet();
    MPI_Buffer_attach(space, sizeof space);
    for (int dest = peer, turn = 0; turn < 2; dest = MPI_PROC_NULL, turn++) {
        CALL(Rsend, &(int){1}, 1, MPI_INT, dest, TAG, comm);
        CALL(Ssend, &(int){2}, 1, MPI_INT, dest, TAG, comm);
        CALL(Bsend, &(int){3}, 1, MPI_INT, dest, TAG, comm);
        CALL(Send, &(int){4}, 1, MPI_INT, dest, TAG, comm);
    }
    PMPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    MPI_Buffer_detach(&detached, &size);
    note_values(values, 4);
}

static void probes(void)
{
    deliver(3, TAG);
    for (int source = MPI_ANY_SOURCE, turn = 0; turn < 2; source = MPI_PROC_NULL, turn++) {
        int values[4] = {0};
        MPI_Message message;
        MPI_Status statuses[] = {blank_status(), blank_status(), blank_status()};
        CALL(Probe, source, MPI_ANY_TAG, comm, &statuses[0]);
        CALL(Mprobe, source, TAG, comm, &message, &statuses[1]);
        note("no process %d\n", message == MPI_MESSAGE_NO_PROC);
        CALL(Mrecv, values, 4, MPI_INT, &message, &statuses[2]);
        note("null %d\n", message == MPI_MESSAGE_NULL);
        for (int i = 0; i < 3; i++)
            note_status(&statuses[i]);
        note_values(values, 4);
    }
}

static void truncated_matched_receive(void)
{
    int values[4];
    MPI_Message message;
    deliver(4, TAG);
    CALL(Mprobe, peer, TAG, comm, &message, MPI_STATUS_IGNORE);
    CALL(Mrecv, values, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
}

/* MPICH's MPI_Sendrecv_replace writes the error field, which the standard says it must not. */
static void note_status_of_replace(MPI_Status status)
{
    status.MPI_ERROR = MPI_SUCCESS;
    note_status(&status);
}

static void exchanges(void)
{
    int *out = new_sequence(world_rank, LARGE), *in = new_sequence(0, LARGE);
    for (int other = peer, turn = 0; turn < 2; other = MPI_PROC_NULL, turn++) {
        MPI_Status status = blank_status();
        CALL(Sendrecv, out, LARGE, MPI_INT, other, TAG, in, LARGE, MPI_INT, other, MPI_ANY_TAG,
             comm, &status);
        note_status(&status);
        note_values(in + LARGE - 2, 2);
        status = blank_status();
        CALL(Sendrecv_replace, out, LARGE, MPI_INT, other, TAG, other, TAG, comm, &status);
        note_status_of_replace(status);
        note_values(out + LARGE - 2, 2);
    }
    free(out);
    free(in);
}

static void replace_and_note(void *buffer, int count, MPI_Datatype type)
{
    MPI_Status status = blank_status();
    MPI_Type_commit(&type);
    CALL(Sendrecv_replace, buffer, count, type, peer, TAG, peer, TAG, comm, &status);
    note_status_of_replace(status);
    MPI_Type_free(&type);
}

static void exchanges_of_derived_types(void)
{
    int values[4] = {world_rank, 10 + world_rank, 20 + world_rank, 30 + world_rank};
    MPI_Datatype type;
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    replace_and_note(values, 1, type);
    MPI_Type_contiguous(0, MPI_INT, &type);
    replace_and_note(values, 2, type);
    MPI_Type_contiguous(1, MPI_INT, &type);
    replace_and_note(NULL, 0, type);
    note_values(values, 4);
}

static void exchange_at_absolute_address(void)
{
    int values[2] = {world_rank, 10 + world_rank};
    MPI_Aint address;
    MPI_Datatype type;
    MPI_Get_address(values, &address);
    MPI_Type_create_hindexed_block(1, 1, &address, MPI_INT, &type);
    replace_and_note(MPI_BOTTOM, 2, type);
    note_values(values, 2);
}

static void bad_envelopes(void)
{
    const struct {
        int count, rank, tag;
        MPI_Datatype type;
    } bad[] = {{-1, peer, TAG, MPI_INT},
               {1, BAD_RANK, TAG, MPI_INT},
               {1, peer, BAD_TAG, MPI_INT},
               {1, peer, TAG, MPI_DATATYPE_NULL}};
    int in = 0, out = 0, found;
    MPI_Status *none = MPI_STATUS_IGNORE;
    for (size_t i = 0; i < COUNT(bad); i++) {
        int count = bad[i].count, rank = bad[i].rank, tag = bad[i].tag;
        MPI_Datatype type = bad[i].type;
        CALL(Send, &out, count, type, rank, tag, comm);
        CALL(Recv, &in, count, type, rank, tag, comm, none);
        CALL(Sendrecv, &out, count, type, rank, tag, &in, 1, MPI_INT, peer, TAG, comm, none);
        CALL(Sendrecv, &out, 1, MPI_INT, peer, TAG, &in, count, type, rank, tag, comm, none);
        CALL(Sendrecv_replace, &in, count, type, rank, tag, rank, tag, comm, none);
    }
    CALL(Recv, &in, 1, MPI_INT, peer, TAG, MPI_COMM_NULL, none);
    CALL(Probe, BAD_RANK, TAG, comm, none);
    CALL(Mprobe, peer, BAD_TAG, comm, &(MPI_Message){MPI_MESSAGE_NULL}, none);

    /* No call may have sent a message, or left a receive that would take this one. */
    meet();
    deliver(1, TAG);
    receive_and_note(1, peer, TAG);
    MPI_Iprobe(peer, MPI_ANY_TAG, comm, &found, none);
    note("left over %d\n", found);
}

static void bad_pointers(void)
{
    MPI_Request none = MPI_REQUEST_NULL;
    int value = 0, index = 5, ended = 0;
    CALL(Wait, NULL, MPI_STATUS_IGNORE);
    CALL(Test, NULL, &value, MPI_STATUS_IGNORE);
#ifndef MFUT_BUILT_FOR_ABI /* MPICH converts an array of handles before it checks the arguments */
    CALL(Waitall, -1, &none, MPI_STATUSES_IGNORE);
    CALL(Waitall, 1, NULL, MPI_STATUSES_IGNORE);
    CALL(Waitany, -1, &none, &index, MPI_STATUS_IGNORE);
    CALL(Waitany, 1, &none, NULL, MPI_STATUS_IGNORE);
    CALL(Waitsome, -1, &none, &ended, &index, MPI_STATUSES_IGNORE);
    CALL(Waitsome, 1, &none, NULL, &index, MPI_STATUSES_IGNORE);
#else
    (void)none;
#endif
    note("%d %d\n", index, ended);

    /* NULL is MPI_STATUS_IGNORE in some MPIs, and an error that receives nothing in others. */
    deliver(1, TAG);
    deliver(1, TAG);
    CALL(Recv, &value, 1, MPI_INT, peer, TAG, comm, NULL);
    note_values(&value, 1);
    for (int missing = value ? 1 : 2; missing > 0; missing--)
        receive_and_note(1, peer, TAG);
}

static void note_requests(int count, const MPI_Request requests[])
{
    for (int i = 0; i < count; i++)
        note("%c", requests[i] == MPI_REQUEST_NULL ? '-' : 'R');
    note(" left\n");
}

/* Every waiting call on these requests in turn, so that the later ones find them used up. */
static void wait_in_every_way(enum call first, int count, MPI_Request requests[])
{
    for (enum call call = first; call < CALL_COUNT; call++) {
        MPI_Status statuses[] = {blank_status(), blank_status(), blank_status(), blank_status()};
        int index = 9, ended = 9, indices[4] = {9, 9, 9, 9};
        for (int i = 0; call == WAIT && i < count; i++)
            CALL(Wait, &requests[i], &statuses[i]);
        if (call == WAITALL)
            CALL(Waitall, count, requests, statuses);
        if (call == WAITANY)
            CALL(Waitany, count, requests, &index, statuses);
        if (call == WAITSOME)
            CALL(Waitsome, count, requests, &ended, indices, statuses);
        note_values((int[]){index, ended, indices[0], indices[1]}, 4);
        for (int i = 0; i < count; i++) {
            if (call == WAITALL) /* which defines this field only when it fails */
                statuses[i].MPI_ERROR = MPI_SUCCESS;
            note_status(&statuses[i]);
        }
        note_requests(count, requests);
    }
}

static void null_and_inactive_requests(void)
{
    int value;
    MPI_Request requests[] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Recv_init(&value, 1, MPI_INT, peer, TAG, comm, &requests[1]);
    wait_in_every_way(WAIT, 0, requests);
    wait_in_every_way(WAIT, 3, requests);
    for (enum call call = WAIT; call < CALL_COUNT; call++) {
        deliver(1, TAG);
        MPI_Start(&requests[1]);
        wait_in_every_way(call, 3, requests);
        MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, TAG, comm, &requests[2]);
        wait_in_every_way(call, 3, requests);
    }
    MPI_Request_free(&requests[1]);
}

static void cancelled_receives(void)
{
    for (enum call call = WAIT; call < CALL_COUNT; call++) {
        int value, index, ended;
        MPI_Request request;
        MPI_Status status = blank_status();
        MPI_Irecv(&value, 1, MPI_INT, peer, TAG, comm, &request);
        MPI_Cancel(&request);
        if (call == WAIT)
            CALL(Wait, &request, &status);
        if (call == WAITALL)
            CALL(Waitall, 1, &request, &status);
        if (call == WAITANY)
            CALL(Waitany, 1, &request, &index, &status);
        if (call == WAITSOME)
            CALL(Waitsome, 1, &request, &ended, &index, &status);
        note("cancelled %d\n", was_cancelled(&status));
    }
}

static void long_arrays(void)
{
    int in[MANY], out[MANY];
    MPI_Request requests[2 * MANY];
    MPI_Status statuses[2 * MANY];
    for (int i = 0; i < MANY; i++)
        MPI_Irecv(&in[i], 1, MPI_INT, peer, i, comm, &requests[i]);
    for (int i = MANY - 1; i >= 0; i--) {
        out[i] = 3 * i;
        MPI_Issend(&out[i], 1, MPI_INT, peer, i, comm, &requests[MANY + i]);
    }
    CALL(Waitall, 2 * MANY, requests, statuses);
    for (int i = 0; i < MANY; i++)
        note_envelope(&statuses[i]);
    note_values(in, MANY);
    note_requests(2 * MANY, requests);
}

static void wait_for_all_and_note_errors(int count, MPI_Request requests[])
{
    MPI_Status statuses[] = {blank_status(), blank_status(), blank_status(), blank_status()};
    CALL(Waitall, count, requests, statuses);
    for (int i = 0; i < count; i++)
        note("error %d\n", class_of(statuses[i].MPI_ERROR));
}

static void failures_in_arrays(void)
{
    int values[3];
    MPI_Request requests[4] = {[3] = MPI_REQUEST_NULL};
    for (int i = 0; i < 3; i++) {
        deliver(i == 1 ? 4 : 1, i);
        MPI_Irecv(&values[i], 1, MPI_INT, peer, i, comm, &requests[i]);
    }
    wait_for_all_and_note_errors(4, requests);
    note_requests(4, requests);
    PMPI_Wait(&requests[2], MPI_STATUS_IGNORE);
}

/* The class in the status is not compared: on MPICH 5 the wrapper cannot learn it. */
static void failed_persistent_request_in_array(void)
{
    int value;
    MPI_Request request;
    MPI_Status status = blank_status();
    MPI_Recv_init(&value, 1, MPI_INT, peer, TAG, comm, &request);
    MPI_Start(&request);
    PMPI_Send((int[]){1, 2}, 2, MPI_INT, peer, TAG, comm);
    if (CALL(Waitall, 1, &request, &status) != MPI_SUCCESS)
        note("failed %d\n", status.MPI_ERROR != MPI_SUCCESS);
    if (request != MPI_REQUEST_NULL)
        MPI_Request_free(&request);
}

static void failures_of_single_requests(void)
{
    for (enum call call = WAIT; call < CALL_COUNT; call++) {
        int value, index = 9, ended = 9;
        MPI_Request request;
        MPI_Irecv(&value, 1, MPI_INT, peer, TAG, comm, &request);
        meet();
        PMPI_Send((int[]){1, 2}, 2, MPI_INT, peer, TAG, comm);
        if (call == WAIT)
            CALL(Wait, &request, MPI_STATUS_IGNORE);
        if (call == WAITALL)
            wait_for_all_and_note_errors(1, &request);
        if (call == WAITANY)
            CALL(Waitany, 1, &request, &index, MPI_STATUS_IGNORE);
        if (call == WAITSOME)
            CALL(Waitsome, 1, &request, &ended, &index, MPI_STATUSES_IGNORE);
        note("%d %d\n", index, ended);
        note_requests(1, &request);
    }
}

static void failed_future_in_array(void)
{
    mfut_future *good = ended_with(1), *bad = failed_with(APP_ERROR, "no");
    MPI_Request requests[] = {request_for(good), request_for(bad), request_for(good)};
    wait_for_all_and_note_errors(3, requests);
    for (int i = 0; i < 3; i++)
        if (requests[i] != MPI_REQUEST_NULL)
            MPI_Request_free(&requests[i]);
    RELEASE(good, bad);
}

/* MPI_Waitany gets one at a time, since MPICH 4's own takes a finished persistent one again. */
static void collectives(void)
{
    int out = world_rank + 1, sums[2] = {0};
    MPI_Request requests[] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
#if MPI_VERSION >= 4
    MPI_Allreduce_init(&out, &sums[1], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL,
                       &requests[1]);
#endif
    for (int turn = 0; turn < 3; turn++, out++) {
        MPI_Iallreduce(&out, &sums[0], 1, MPI_INT, MPI_SUM, comm, &requests[0]);
        if (requests[1] != MPI_REQUEST_NULL)
            MPI_Start(&requests[1]);
        for (int i = 0; turn == 0 && i < 2; i++)
            CALL(Wait, &requests[i], MPI_STATUS_IGNORE);
        for (int i = 0; turn == 1 && i < 2; i++)
            CALL(Waitany, 1, &requests[i], &(int){0}, MPI_STATUS_IGNORE);
        if (turn == 2)
            CALL(Waitall, 2, requests, MPI_STATUSES_IGNORE);
        note_values(sums, 2);
        note_requests(2, requests);
    }
    if (requests[1] != MPI_REQUEST_NULL)
        MPI_Request_free(&requests[1]);
}

static void file_requests(void)
{
    char path[] = "/tmp/mfut-test-XXXXXX";
    int out[2] = {world_rank, 5}, in[2] = {0};
    MPI_File file;
    MPI_Request request;
    MPI_Status status = blank_status();
    close(mkstemp(path));
    assert_ok(MPI_File_open(MPI_COMM_SELF, path, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                            MPI_INFO_NULL, &file));
    MPI_File_iwrite_at(file, 0, out, 2, MPI_INT, &request);
    CALL(Waitall, 1, &request, &status);
    note("wrote %d\n", count_of(&status, MPI_INT));
    MPI_File_iread_at(file, 0, in, 2, MPI_INT, &request);
    CALL(Wait, &request, &status);
    note("read %d\n", count_of(&status, MPI_INT));
    note_values(in, 2);
    MPI_File_close(&file);
}

enum kind { WORLD, DUPLICATE, INTER, KIND_COUNT };

/* Which communicators have the handler that takes notes. The others return errors. */
enum noting { NONE_NOTES, GLOBAL_ONES_NOTE, ALL_NOTE, NOTING_COUNT };

static void set_stage(enum kind kind, enum noting noting)
{
    MPI_Errhandler handler;
    comm = MPI_COMM_WORLD;
    peer = kind == INTER ? 0 : right();
    if (kind == DUPLICATE)
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    if (kind == INTER)
        MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, right(), GO_TAG, &comm);
    MPI_Comm_create_errhandler(note_handler, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, noting == NONE_NOTES ? MPI_ERRORS_RETURN : handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, noting == NONE_NOTES ? MPI_ERRORS_RETURN : handler);
    MPI_Comm_set_errhandler(comm, noting == ALL_NOTE ? handler : MPI_ERRORS_RETURN);
    MPI_Errhandler_free(&handler);
}

static void clear_stage(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    if (comm != MPI_COMM_WORLD)
        MPI_Comm_free(&comm);
}

static void play(void (*scene)(void), bool through_wrappers)
{
    wrapped = through_wrappers;
    transcripts[wrapped][0] = '\0';
    scene();
    meet();
}

/* Both ranks play to the end before either asserts, so that a failure strands neither. */
static void compare(void (*scene)(void), int stage)
{
    mfut_future *pending = polled(poll_until_cancelled, NULL);
    set_stage(stage % KIND_COUNT, stage / KIND_COUNT);
    play(scene, false);
    play(scene, true);
    clear_stage();
    mfut_cancel(pending);
    finish(pending);

    size_t line = 0, same = 0;
    for (; transcripts[0][same] && transcripts[0][same] == transcripts[1][same]; same++)
        if (transcripts[0][same] == '\n')
            line = same + 1;
    bool equal = transcripts[0][same] == transcripts[1][same];
    int all_equal = equal;
    MPI_Allreduce(MPI_IN_PLACE, &all_equal, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    ck_assert_msg(all_equal, "at %zu, MPI: %.150s\nwrappers: %.150s", line, transcripts[0] + line,
                  transcripts[1] + line);
    ck_assert(same > 0 && same < TRANSCRIPT_ROOM - 1);
    ck_assert(mfut_driven_by() & MFUT_DRIVEN_BY_POINT_TO_POINT);
}

#define SOUND_SCENES(X)                                                                            \
    X(receives)                                                                                    \
    X(sends)                                                                                       \
    X(probes)                                                                                      \
    X(exchanges)                                                                                   \
    X(exchanges_of_derived_types)                                                                  \
    X(exchange_at_absolute_address)                                                                \
    X(null_and_inactive_requests)                                                                  \
    X(cancelled_receives)                                                                          \
    X(long_arrays)                                                                                 \
    X(collectives)

#define FAILING_SCENES(X)                                                                          \
    X(truncated_receives)                                                                          \
    X(truncated_matched_receive)                                                                   \
    X(bad_envelopes)                                                                               \
    X(bad_pointers)                                                                                \
    X(failures_in_arrays)                                                                          \
    X(failed_persistent_request_in_array)                                                          \
    X(failures_of_single_requests)                                                                 \
    X(failed_future_in_array)

#define DEFINE_TEST(scene)                                                                         \
    START_TEST(same_as_mpi_on_##scene)                                                             \
    {                                                                                              \
        compare(scene, _i);                                                                        \
    }                                                                                              \
    END_TEST
SOUND_SCENES(DEFINE_TEST)
DEFINE_TEST(file_requests)
FAILING_SCENES(DEFINE_TEST)

/* The last stages have every kind of communicator, and notice an error wherever it goes. */
enum { STAGES = KIND_COUNT * NOTING_COUNT, FIRST_OF_LAST_STAGES = STAGES - KIND_COUNT };

#define ADD_TEST(scene) tcase_add_loop_test(tests, same_as_mpi_on_##scene, first_stage, STAGES);

void add_tests(TCase *tests)
{
    int first_stage = FIRST_OF_LAST_STAGES;
    SOUND_SCENES(ADD_TEST)
    ADD_TEST(file_requests)
    first_stage = 0;
    FAILING_SCENES(ADD_TEST)
}
