#include "rpc/function.h"

#include "exec/pool.h"
#include "rpc/channel/target.h"

struct pool_in_use {
    struct keyed keyed;       /* by the pool's address */
    struct executor executor; /* with a reference to the pool */
};

struct function *mfi_function_named(mfut_rpc *rpc, const char *name, size_t size)
{
    struct id id = {.number = hash_of_name(name, size)};
    for (struct keyed *item = NULL; (item = mfi_table_find(&rpc->functions.by_name, id, item));) {
        struct function *function = container_of(item, struct function, keyed);
        if (function->name_size == size && memcmp(function->name, name, size) == 0)
            return function;
    }
    return NULL;
}

struct function *mfi_function_create(const char *name, size_t size)
{
    struct function *function = calloc(1, sizeof *function + size + 1);
    if (function) {
        function->keyed.id.number = hash_of_name(name, size);
        function->name_size = size;
        memcpy(function->name, name, size);
    }
    return function;
}

BEGIN_HANDING_ON_MEMORY
/* NULL if there is no memory. */
static struct executor *executor_of(struct functions *functions, mfut_pool *pool)
{
    if (!pool)
        return &functions->callbacks;
    struct id id = {.number = (uintptr_t)pool};
    struct keyed *found = mfi_table_find(&functions->pools, id, NULL);
    if (found)
        return &container_of(found, struct pool_in_use, keyed)->executor;
    struct pool_in_use *made = malloc(sizeof *made);
    if (!made)
        return NULL;
    *made = (struct pool_in_use){.keyed.id = id, .executor.pool = pool};
    mfi_pool_retain(pool);
    mfi_table_add(&functions->pools, &made->keyed);
    return &made->executor;
}

/* False if there is no memory. */
static bool add(struct functions *functions, struct function *function, mfut_pool *pool)
{
    if (functions->count == functions->capacity) {
        size_t capacity = 2 * functions->capacity + 8;
        struct function **by_id = realloc(functions->by_id, capacity * sizeof(struct function *));
        if (!by_id)
            return false;
        functions->by_id = by_id;
        functions->capacity = capacity;
    }
    function->executor = executor_of(functions, pool);
    if (!function->executor)
        return false;
    if (FIRST_FUNCTION + functions->count <= LAST_FUNCTION) {
        function->id = (unsigned)(FIRST_FUNCTION + functions->count);
        functions->by_id[functions->count++] = function;
    }
    mfi_table_add(&functions->by_name, &function->keyed);
    return true;
}

int mfut_rpc_register(mfut_rpc *rpc, const char *function, mfut_rpc_handler_fn *fn, void *arg,
                      mfut_pool *pool)
{
    if (!rpc || !fn)
        return fail_null(__func__, rpc ? "the handler" : "the rpc");
    size_t size = 0;
    int code = mfi_rpc_check_name(__func__, "the function's name", function, &size);
    if (code)
        return code;
    struct function *made = mfi_function_create(function, size);
    if (!made)
        return fail_nomem(__func__);
    made->fn = fn;
    made->arg = arg;

    struct dispatch_frame deferral;
    rpc_lock(rpc, &deferral);
    code = rpc_check_state(__func__, rpc, ENDPOINT_CREATED);
    if (!code && mfi_function_named(rpc, function, size))
        code = fail(MFUT_ERR_ALREADY_SET, "%s: \"%s\" is already registered", __func__, function);
    if (!code && !add(&rpc->functions, made, pool))
        code = fail_nomem(__func__);
    rpc_unlock(rpc, &deferral);
    if (code)
        free(made);
    return code;
}
END_HANDING_ON_MEMORY

void mfi_functions_close(mfut_rpc *rpc)
{
    struct functions *functions = &rpc->functions;
    for (struct keyed *item = mfi_table_take_all(&functions->by_name), *next; item; item = next) {
        next = item->next;
        free(container_of(item, struct function, keyed));
    }
    for (struct keyed *item = mfi_table_take_all(&functions->pools), *next; item; item = next) {
        struct pool_in_use *in_use = container_of(item, struct pool_in_use, keyed);
        next = item->next;
        mfi_pool_release(in_use->executor.pool);
        free(in_use);
    }
    free(functions->by_id);
    *functions = (struct functions){0};
}
