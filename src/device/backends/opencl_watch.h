/* Seeing the program's own commands fail, on PoCL. That driver shows a failure only to the commands
 * that are behind it at that moment, and in the failed command's own event. So the program's calls
 * that enqueue work are bound to wrappers, which keep that event until the library has looked. */
#ifndef MFUT_DEVICE_BACKENDS_OPENCL_WATCH_H
#define MFUT_DEVICE_BACKENDS_OPENCL_WATCH_H

#include <stdbool.h>

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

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
void mfi_opencl_unwatch(cl_command_queue queue);

/* Gives a reference to the event of a command that has failed since the last call, or NULL. It
 * forgets the commands that are still pending, so put one of the library's behind them first. */
cl_event mfi_opencl_take_failure(cl_command_queue queue);

#endif
