#include "device/open.h"

#include "device/guard.h"
#include "device/lifecycle.h"
#include "device/registry.h"
#include "device/stream.h"

#include <stdio.h>

int mfi_device_open(const char *call, const mfut_backend *backend, int index, void *native,
                    mfut_device **opened)
{
    for (mfut_device *device = mfi_devices; device; device = device->next)
        if (device->backend == backend && device->index == index && !device->is_closed &&
            (native ? device->native == native : !device->is_adopted)) {
            *opened = device;
            return mfi_device_start(call, device);
        }
    mfut_device *device = calloc(1, sizeof *device);
    if (!device || !(device->default_stream = mfi_stream_add(device, STREAM_DEFAULT))) {
        free(device);
        if (native)
            backend->close(native);
        return fail_nomem(call);
    }
    device->backend = backend;
    device->index = index;
    device->native = native;
    device->is_adopted = native != NULL;
    device->memory_limit = MFUT_UNLIMITED;
    (void)snprintf(device->name, sizeof device->name, "%s:%d%s", backend->name, index,
                   native ? " (own context)" : "");
    int code = native ? 0 : backend->open(index, &device->native);
    if (code) {
        code = mfi_backend_failed(call, device, "starting", code);
        free(device->default_stream);
        free(device);
        return code;
    }
    device->next = mfi_devices;
    mfi_devices = *opened = device;
    return mfi_device_start(call, device);
}

/* -1 for anything but digits. */
static long number_in(const char *text)
{
    return text[0] && !text[strspn(text, "0123456789")] ? strtol(text, NULL, 10) : -1;
}

/* MPI could tell it only in a collective call. An MPI's own variable comes first, since a batch
 * system's may be that of the launcher's daemon. */
static int find_local_rank(const char *call, const char *name, long *rank)
{
    static const char *const variables[] = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                                            "MV2_COMM_WORLD_LOCAL_RANK",  "PALS_LOCAL_RANKID",
                                            "FLUX_TASK_LOCAL_ID",         "SLURM_LOCALID"};
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *text = getenv(variables[i]);
        if (text && (*rank = number_in(text)) >= 0)
            return 0;
    }
    int ranks = 0;
    *rank = 0;
    if (PMPI_Comm_size(MPI_COMM_WORLD, &ranks) == MPI_SUCCESS && ranks == 1)
        return 0;
    return fail(MFUT_ERR_NOT_FOUND,
                "%s: \"%s\" needs this rank's number on its node, and the launcher has not given "
                "it; set MPI_LOCALRANKID, or name an index",
                call, name);
}

static int find_device(const char *call, const char *name, mfut_device **found)
{
    struct registration *known = NULL;
    size_t length = strcspn(name, ":");
    int code = mfi_find_backend(call, name, length, &known);
    if (code)
        return code;
    long index = name[length] ? number_in(name + length + 1) : 0;
    if (known->count > 0 && strcmp(name + length, ":local") == 0) {
        code = known->count > 1 ? find_local_rank(call, name, &index) : 0;
        index = known->count > 1 ? index % known->count : 0;
    }
    if (!code && (index < 0 || index >= known->count))
        code = fail(MFUT_ERR_NOT_FOUND, "%s: there is no device \"%s\", as backend %s has %d%s",
                    call, name, known->table.name, known->count, known->absence);
    return code ? code : mfi_device_open(call, &known->table, (int)index, NULL, found);
}

int mfut_device_get(const char *name, mfut_device **device)
{
    if (device)
        *device = NULL;
    if (!name || !device)
        return fail_null(__func__, name ? "the place for the device" : "the name");
    int code = check_running(__func__);
    if (code)
        return code;
    mfut_device *found = NULL;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    code = find_device(__func__, name, &found);
    mfi_devices_unlock(&deferral);
    *device = code ? NULL : found;
    return code;
}
