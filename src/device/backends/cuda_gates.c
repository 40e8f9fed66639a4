#include "device/backends/cuda_gates.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { PAGE_GATES = 1024 };

/* Each word counts the times that its gate has been opened, and a stream waits for the count to
 * reach a number. Counts only grow, so a gate can be closed again at once, even if the last stream
 * that it held has not reached it yet. The driver's comparison is cyclic, so they may wrap.
 *
 * Pages last as long as their context, since freeing pinned memory may wait for a held stream. */
struct gate_page {
    struct gate_page *next;
    _Atomic uint32_t *opened; /* PAGE_GATES words of pinned memory */
    CUdeviceptr opened_on_device;
    uint32_t closed[PAGE_GATES]; /* a gate is free while its two counts are equal */
};

int mfi_cuda_gates_grow(struct cuda_gates *gates)
{
    void *words = NULL;
    struct gate_page *page = calloc(1, sizeof *page);
    if (!page)
        return MFUT_ERR_NOMEM;
    int code = CUDA_CALL(cuMemHostAlloc, &words, sizeof page->closed, CU_MEMHOSTALLOC_DEVICEMAP);
    if (!code && (code = CUDA_CALL(cuMemHostGetDevicePointer, &page->opened_on_device, words, 0)))
        mfi_cuda.cuMemFreeHost(words);
    if (code) {
        free(page);
        return code;
    }
    page->opened = words;
    for (size_t i = 0; i < PAGE_GATES; i++)
        atomic_init(&page->opened[i], 0);
    page->next = gates->pages;
    gates->pages = page;
    return 0;
}

void mfi_cuda_gates_free(struct cuda_gates *gates, bool context_exists)
{
    while (gates->pages) {
        struct gate_page *page = gates->pages;
        gates->pages = page->next;
        if (context_exists)
            mfi_cuda.cuMemFreeHost((void *)(uintptr_t)page->opened);
        free(page);
    }
}

static struct gate_page *find_free_gate(const struct cuda_gates *gates, size_t *index)
{
    for (struct gate_page *page = gates->pages; page; page = page->next)
        for (*index = 0; *index < PAGE_GATES; ++*index)
            if (atomic_load(&page->opened[*index]) == page->closed[*index])
                return page;
    return NULL;
}

static CUresult wait_for_word(CUstream stream, CUdeviceptr word, uint32_t count)
{
    if (!mfi_cuda.cuStreamWaitValue32)
        return CUDA_ERROR_NOT_SUPPORTED;
    return mfi_cuda.cuStreamWaitValue32(stream, word, count, CU_STREAM_WAIT_VALUE_GEQ);
}

int mfi_cuda_gate_close(struct cuda_gates *gates, CUstream stream, void **gate)
{
    if (!stream || stream == CU_STREAM_LEGACY)
        return mfut_backend_fail(MFUT_ERR_DEVICE,
                                 "the legacy default stream cannot be held, since every blocking "
                                 "stream would wait too; use one made with CU_STREAM_NON_BLOCKING");
    size_t index = 0;
    struct gate_page *page = NULL;
    while (!(page = find_free_gate(gates, &index))) {
        int code = mfi_cuda_gates_grow(gates);
        if (code)
            return code;
    }
    CUresult result = wait_for_word(stream, page->opened_on_device + index * sizeof(uint32_t),
                                    page->closed[index] + 1);
    if (result == CUDA_ERROR_NOT_SUPPORTED)
        return mfut_backend_fail(MFUT_ERR_DEVICE,
                                 "this driver or device cannot hold a stream, since it lacks "
                                 "cuStreamWaitValue32; wait on the host, and enqueue afterwards");
    if (result != CUDA_SUCCESS)
        return mfi_cuda_check("cuStreamWaitValue32", result);
    page->closed[index]++;
    *gate = (void *)(uintptr_t)&page->opened[index];
    return 0;
}

void mfi_cuda_gate_open(void *gate)
{
    atomic_fetch_add((_Atomic uint32_t *)gate, 1);
}
