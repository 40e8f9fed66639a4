/* Backends by name, and plugins. */
#ifndef MFUT_DEVICE_REGISTRY_H
#define MFUT_DEVICE_REGISTRY_H

#include "device/device.h"

struct registration {
    struct registration *next;
    mfut_backend table;
    const mfut_backend *original;
    int count;                 /* of devices; -1 until it has been asked */
    char absence[REASON_SIZE]; /* why there are none */
};

/* Finds a backend, and counts its devices. `name` starts with the backend's, which has `length`
 * characters. */
int mfi_find_backend(const char *call, const char *name, size_t length,
                     struct registration **found);

/* The backend's own kernel for an operator, or NULL. */
const mfut_kernel_entry *mfi_builtin_kernel(const mfut_backend *backend, const char *op);

#endif
