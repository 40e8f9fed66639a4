#include "device/backends/cuda_driver.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

struct cuda_driver mfi_cuda;

static int load_driver(void)
{
#define QUOTE(symbol) #symbol
#define REQUIRED(function) {QUOTE(function), &mfi_cuda.function, true},
#define OPTIONAL(function) {QUOTE(function), &mfi_cuda.function, false},
    static const struct {
        const char *symbol;
        void *field;
        bool required;
    } entries[] = {DRIVER_FUNCTIONS(REQUIRED) OPTIONAL(cuStreamWaitValue32)};
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return mfut_backend_fail(MFUT_ERR_NOT_FOUND, "no CUDA driver is installed (%s)", dlerror());
    for (size_t i = 0; i < sizeof entries / sizeof *entries; i++) {
        void *address = dlsym(library, entries[i].symbol);
        if (!address && entries[i].required)
            return mfut_backend_fail(MFUT_ERR_NOT_FOUND, "the CUDA driver lacks %s, and is too old",
                                     entries[i].symbol);
        memcpy(entries[i].field, &address, sizeof address);
    }
    return 0;
}

int mfi_cuda_count_devices(int *count)
{
    int code = load_driver();
    if (!code)
        code = CUDA_CALL(cuInit, 0);
    return code ? code : CUDA_CALL(cuDeviceGetCount, count);
}

const char *mfi_cuda_error_text(CUresult result)
{
    const char *text = NULL;
    mfi_cuda.cuGetErrorString(result, &text);
    return text ? text : "unknown";
}

int mfi_cuda_check(const char *function, CUresult result)
{
    if (result == CUDA_SUCCESS)
        return 0;
    return mfut_backend_fail(result == CUDA_ERROR_OUT_OF_MEMORY ? MFUT_ERR_NOMEM : MFUT_ERR_DEVICE,
                             "%s gave CUDA error %d: %s", function, (int)result,
                             mfi_cuda_error_text(result));
}
