/* An application that knows nothing of mfut. It takes the steps that its arguments name, finalizes
 * MPI, and prints what they found on one line.
 *
 *   FILE.so     load a service or a caller, in place of the last one or the one that is linked
 *   start stop  the service
 *   unload      the service
 *   other       turn to the service that was loaded before
 *   call        run the caller
 *   off         set MFUT_INTERCEPT=off
 *   test        complete one of the service's requests by MPI_Test alone
 *   race FILE   start the service while a thread keeps loading that caller and resolving its calls
 *   late        start the service, and fill a slot as if that thread had been stopped meanwhile
 *   attribute   call and stop from an attribute of MPI_COMM_SELF
 *   task        leave a task in MPI, and see whether it is there when MPI's finalizing begins */
#include "service.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma weak get_service
#pragma weak call_mpi

static const struct service *service, *other_service;
static void *service_handle;
static const char *(*caller)(const struct service *service);
static char findings[256];
static atomic_bool is_racing, has_started;

/* ThreadSanitizer calls this. It cannot see the loader's lock, so it takes the memory that the
 * loader allocates in one thread, and that another thread then reads or frees, for a race. */
const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void)
{
    return "race:ld-linux\n";
}

static void note(const char *finding)
{
    size_t used = strlen(findings);
    snprintf(findings + used, sizeof findings - used, " %s", finding);
}

static void require(bool condition, const char *step)
{
    if (condition)
        return;
    printf("this step failed: %s\n", step);
    exit(EXIT_FAILURE);
}

static bool find(void *handle, const char *name, void *function)
{
    void *symbol = dlsym(handle, name);
    if (symbol)
        memcpy(function, &symbol, sizeof symbol);
    return symbol != NULL;
}

static void *load(const char *path)
{
    const struct service *(*get)(void) = NULL;
    void *handle = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    require(handle, handle ? path : dlerror());
    if (!find(handle, "call_mpi", &caller) && find(handle, "get_service", &get)) {
        other_service = service;
        service = get();
        service_handle = handle;
    }
    return handle;
}

static void *keep_resolving(void *path)
{
    for (;;) {
        void (*resolve)(void) = NULL;
        void *handle = load(path);
        require(find(handle, "resolve_calls", &resolve), "race");
        is_racing = true;
        resolve();
        if (has_started)
            return NULL;
        dlclose(handle);
    }
}

static void race(char *path)
{
    pthread_t thread;
    MPI_Request request = MPI_REQUEST_NULL;
    require(pthread_create(&thread, NULL, keep_resolving, path) == 0, "race");
    while (!is_racing)
        sched_yield();
    require(service->start() == 0, "race");
    has_started = true;
    pthread_join(thread, NULL);
    /* A slot that was being filled all through mfut_init is bound when the first request is made.
     */
    require(!service->claims_driving() || service->request(&request) == 0, "race");
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void fill_slot_late(void)
{
    static int (*volatile slot)(MPI_Request *, MPI_Status *) = MPI_Wait;
    int (*unbound)(MPI_Request *, MPI_Status *) = slot;
    MPI_Request request = MPI_REQUEST_NULL;
    require(service->start() == 0, "late");
    slot = unbound;
    require(service->request(&request) == 0, "late");
    note(slot == unbound ? "stale" : "bound");
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void test_request(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int done = 0;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    if (service->request(&request)) {
        note("refused");
        return;
    }
    for (int i = 0; i < 1000 && !done; i++)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    note(done ? "completed" : "stuck");
}

static void clean_up(void)
{
    note(caller(service));
    note(service->stop() == 0 ? "clean" : "late");
}

static void look_for_task(void)
{
    note(service->task_runs() ? "task-inside" : "task-left");
}

static int run_attribute(MPI_Comm comm, int key, void *action, void *state)
{
    (void)comm;
    (void)key;
    (void)state;
    (*(void (**)(void))action)();
    return MPI_SUCCESS;
}

static void at_finalize(void (**action)(void))
{
    int key = MPI_KEYVAL_INVALID;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, run_attribute, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, (void *)action);
    MPI_Comm_free_keyval(&key);
}

static void take_step(const char *step)
{
    static void (*cleaning)(void) = clean_up, (*looking)(void) = look_for_task;
    if (strstr(step, ".so")) {
        load(step);
    } else if (strcmp(step, "off") == 0) {
        setenv("MFUT_INTERCEPT", "off", 1);
    } else if (!service) {
        require(false, "finding a service");
    } else if (strcmp(step, "late") == 0) {
        fill_slot_late();
    } else if (strcmp(step, "start") == 0) {
        require(service->start() == 0, step);
    } else if (strcmp(step, "stop") == 0) {
        require(service->stop() == 0, step);
    } else if (strcmp(step, "unload") == 0) {
        require(dlclose(service_handle) == 0, step);
        service = NULL;
        MPI_Wait(&(MPI_Request){MPI_REQUEST_NULL}, MPI_STATUS_IGNORE);
    } else if (strcmp(step, "other") == 0) {
        const struct service *last = service;
        service = other_service;
        other_service = last;
    } else if (strcmp(step, "call") == 0) {
        note(caller(service));
    } else if (strcmp(step, "test") == 0) {
        test_request();
    } else if (strcmp(step, "attribute") == 0) {
        at_finalize(&cleaning);
    } else {
        require(strcmp(step, "task") == 0 && service->start_task() == 0, step);
        at_finalize(&looking);
    }
}

int main(int argc, char **argv)
{
    int level = MPI_THREAD_SINGLE;
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], "race") == 0 || strcmp(argv[i], "task") == 0 ||
            strstr(argv[i], "threaded.so"))
            level = MPI_THREAD_MULTIPLE;
    MPI_Init_thread(NULL, NULL, level, &level);
    service = get_service ? get_service() : NULL;
    caller = call_mpi;
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], "race") == 0)
            race(argv[++i]);
        else
            take_step(argv[i]);
    MPI_Finalize();
    require(!service || !service->task_runs(), "the end of the task");
    printf("found:%s\n", findings);
    return 0;
}
