/* The slab of cells, for the closures of language bindings. */
#include "base/error.h"
#include "base/slab.h"
#include "future/runtime.h"

_Static_assert(MFUT_CELL_SIZE <= SLOT_SIZE && SLOT_SIZE % MFUT_CELL_ALIGNMENT == 0,
               "a slot must be what the header promises");

int mfut_cell_alloc(void **cell)
{
    if (unlikely(!cell))
        return fail_null(__func__, "the place for the cell");
    *cell = NULL;
    int code = check_not_stopped(__func__);
    if (code)
        return code;
    *cell = cell_alloc();
    return likely(*cell) ? 0 : fail_nomem(__func__);
}

void mfut_cell_free(void *cell)
{
    if (likely(cell))
        cell_free(cell);
}
