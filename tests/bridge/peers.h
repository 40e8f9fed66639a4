/* What the bridge suites share. The ranks form a ring on MPI_COMM_WORLD: each sends to the right
 * and receives from the left. Whatever asserts is for the test's own thread, outside callbacks. */
#ifndef TESTS_BRIDGE_PEERS_H
#define TESTS_BRIDGE_PEERS_H

#include "../core/common.h"
#include "calls.h"

#include <stdlib.h>

enum { TAG = 7, OTHER_TAG, GO_TAG };

/* What a buffer holds until something writes to it. */
enum { UNTOUCHED = -1 };

/* So many ints that no MPI sends them eagerly. */
enum { LARGE = 1 << 18 };

int left(void);
int right(void);

/* An MPI_Barrier that yields the CPU, and drives no future. */
void meet(void);

/* For a suite that defines PMPI_ calls, to see those of mfut. Binding would take mfut past them, so
 * the suite turns that off, and is linked with mfut-pmpi. */
#define WATCHES_PMPI_CALLS()                                                                       \
    __attribute__((constructor)) static void leave_calls_unbound(void)                             \
    {                                                                                              \
        setenv("MFUT_INTERCEPT", "off", true);                                                     \
    }

/* For a suite that defines PMPI_Test: MPI's own, which it hides. */
int next_pmpi_test(MPI_Request *request, int *flag, MPI_Status *status);

/* Makes progress until the clean-up that MPI's callbacks leave behind is over. */
void drive_until_nothing_lives(void);

/* These assert that they succeed. */
MPI_Request request_for(mfut_future *f);
MPI_Request quiet_request_for(mfut_future *f);
MPI_Request into_request(mfut_future *f);
mfut_future *taken_over(MPI_Request *request, unsigned flags);
mfut_future *receiving(int *buffer, int count, int source, int tag);
mfut_future *sending(const int *buffer, int count, int dest, int tag);
mfut_future *probing(int source, int tag);
MPI_Status status_of(const mfut_future *f);
/* MPI_Wait, which has to succeed. */
MPI_Status wait_on(MPI_Request request);
/* MPI_Test, which has to succeed. */
bool completes_now(MPI_Request *request);

/* Waits for a future, releases it, and gives its code. */
int finish(mfut_future *f);

/* Plain MPI. The send is small enough to return before its receive is posted. */
void send_int(int value, int dest, int tag);
int receive_int(int source, int tag);

/* Allocates the ints first, first + 1, and so on. */
int *new_sequence(int first, int count);
bool is_sequence(const int *values, int first, int count);

bool was_cancelled(const MPI_Status *status);
int count_of(const MPI_Status *status, MPI_Datatype type);

#define assert_status(status, source, tag, count, type)                                            \
    do {                                                                                           \
        MPI_Status got_status = (status);                                                          \
        ck_assert_int_eq(got_status.MPI_SOURCE, source);                                           \
        ck_assert_int_eq(got_status.MPI_TAG, tag);                                                 \
        ck_assert_int_eq(count_of(&got_status, type), count);                                      \
        ck_assert(!was_cancelled(&got_status));                                                    \
    } while (0)

/* The status of a future that is no MPI operation. */
#define assert_local_status(status, bytes)                                                         \
    assert_status(status, MPI_UNDEFINED, MPI_UNDEFINED, (int)(bytes), MPI_BYTE)

#define assert_cancelled_status(status)                                                            \
    do {                                                                                           \
        MPI_Status got_status = (status);                                                          \
        ck_assert(was_cancelled(&got_status));                                                     \
    } while (0)

/* A then function whose value is the int that its argument points to. */
int read_int(mfut_future *parent, mfut_future *result, void *buffer);

/* A then function that sends the int that its argument points to, to the right with TAG. */
int send_right(mfut_future *parent, mfut_future *result, void *buffer);

/* Whether a call that has run a user-defined handler returns MPI_SUCCESS, as in MPICH since 4.3. */
bool user_handlers_hide_errors(void);

#endif
