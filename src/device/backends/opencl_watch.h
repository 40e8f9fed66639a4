/* Seeing the program's own commands fail, on PoCL. That driver shows a failure only to the commands
 * that are behind it at that moment, and in the failed command's own event. So the program's calls
 * that enqueue work are bound to wrappers, which keep that event until the library has looked. */
#ifndef MFUT_DEVICE_BACKENDS_OPENCL_WATCH_H
#define MFUT_DEVICE_BACKENDS_OPENCL_WATCH_H

#include <stdbool.h>

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

/* An event of this backend is a list of commands, which never changes. The first is the newest of
 * the library's. */
struct command {
    struct command *next;
    cl_command_queue queue;
    cl_event event;
    bool is_last; /* a copy or a kernel, behind which the library records an event at once */
};

/* An event that cannot be queried counts as failed. */
static inline cl_int status_of(cl_event event)
{
    cl_int status = CL_COMPLETE;
    cl_int error =
        clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
    return error == CL_SUCCESS ? status : error;
}

/* Does nothing on another driver, or while MPI's calls are not bound. False if there is no memory.
 */
bool mfi_opencl_watch(cl_command_queue queue, cl_device_id id);

/* Gives up the commands that were enqueued since the last call, with `rest` behind them. Those that
 * have succeeded may be missing. Another thread's may be behind the library's newest command, so
 * that one cannot answer for them. */
struct command *mfi_opencl_take_commands(cl_command_queue queue, struct command *rest);

/* Gives up the commands that are left. */
struct command *mfi_opencl_unwatch(cl_command_queue queue);

#endif
