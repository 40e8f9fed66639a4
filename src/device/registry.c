#include "device/registry.h"

#include "base/options.h"
#include "device/guard.h"

#include <dlfcn.h>
#include <stdio.h>

static struct registration *registrations;

const mfut_kernel_entry *mfi_builtin_kernel(const mfut_backend *backend, const char *op)
{
    for (const mfut_kernel_entry *entry = backend->kernels; entry && entry->op; entry++)
        if (strcmp(entry->op, op) == 0)
            return entry;
    return NULL;
}

static struct registration *find_backend(const char *name, size_t length)
{
    struct registration *known = registrations;
    while (known && (strncmp(known->table.name, name, length) != 0 || known->table.name[length]))
        known = known->next;
    return known;
}

static const char *missing_function(const mfut_backend *table)
{
#define NEED(function)                                                                             \
    if (!table->function)                                                                          \
    return #function
    NEED(device_count);
    NEED(open);
    NEED(allocate);
    NEED(free);
    NEED(stream_create);
    NEED(stream_destroy);
    NEED(copy);
    NEED(event_record);
    NEED(event_query);
    NEED(event_wait);
    NEED(event_destroy);
    NEED(stream_wait);
#undef NEED
    if (!table->activate != !table->restore)
        return "activate or restore";
    if (!table->allocate_host != !table->free_host)
        return "allocate_host or free_host";
    if (table->stream_locate && !(table->stream_attach && table->stream_detach && table->close))
        return "stream_attach, stream_detach or close";
    return table->stream_call || (table->stream_gate && table->gate_open)
               ? NULL
               : "stream_call, or stream_gate and gate_open";
}

static int read_table(const char *call, const mfut_backend *given, mfut_backend *table)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    const size_t first_size = offsetof(mfut_backend, gate_open) + sizeof table->gate_open;
    if (!given)
        return fail_null(call, "the backend's table");
    if (given->struct_size < first_size)
        return fail(MFUT_ERR_ARG,
                    "%s: the table's struct_size is %zu; set it to sizeof(mfut_backend)", call,
                    given->struct_size);
    if (given->abi != MFUT_BACKEND_ABI)
        return fail(MFUT_ERR_ARG,
                    "%s: the table is of ABI %u, and this mfut has %d; build the backend again",
                    call, (unsigned)given->abi, MFUT_BACKEND_ABI);
    int code = mfi_read_options(call, given, table, sizeof *table);
    if (code)
        return code;
    size_t length = table->name ? strspn(table->name, letters) : 0;
    if (length == 0 || length > MAX_NAME || table->name[length])
        return fail(MFUT_ERR_ARG,
                    "%s: the backend's name must be 1 to %d letters, digits or underscores", call,
                    MAX_NAME);
    if (table->flags & ~(uint64_t)(MFUT_BACKEND_POINTERS | MFUT_BACKEND_FREE_WAITS))
        return fail(MFUT_ERR_ARG, "%s: backend %s has flags that <mfut/backend.h> does not name",
                    call, table->name);
    const char *missing = missing_function(table);
    return missing ? fail(MFUT_ERR_ARG, "%s: the table of backend %s lacks %s", call, table->name,
                          missing)
                   : 0;
}

/* With `once`, the very same table may come again. */
static int add_backend(const char *call, const mfut_backend *given, bool once)
{
    mfut_backend table;
    int code = read_table(call, given, &table);
    if (code)
        return code;
    const struct registration *known = find_backend(table.name, strlen(table.name));
    if (known && once && known->original == given)
        return 0;
    if (known)
        return fail(MFUT_ERR_ALREADY_SET, "%s: there is already a backend named %s", call,
                    table.name);
    struct registration *made = malloc(sizeof *made);
    if (!made)
        return fail_nomem(call);
    *made = (struct registration){
        .next = registrations, .table = table, .original = given, .count = -1};
    registrations = made;
    return 0;
}

static int add_builtin_backends(const char *call)
{
    static const mfut_backend *const builtin[] = {
#ifdef HAVE_CUDA
        &mfi_cuda_backend,
#endif
#ifdef HAVE_OPENCL
        &mfi_opencl_backend,
#endif
        &mfi_cpu_backend};
    static size_t added;
    int code = 0;
    while (!code && added < sizeof builtin / sizeof(const mfut_backend *))
        added += (code = add_backend(call, builtin[added], true)) == 0;
    return code;
}

static int register_backend(const char *call, const mfut_backend *backend, bool once)
{
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    int code = add_builtin_backends(call);
    if (!code)
        code = add_backend(call, backend, once);
    mfi_devices_unlock(&deferral);
    return code;
}

int mfut_backend_register(const mfut_backend *backend)
{
    return register_backend(__func__, backend, false);
}

int mfut_backend_load(const char *path)
{
    if (!path)
        return fail_null(__func__, "the path");
    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!plugin)
        return fail(MFUT_ERR_NOT_FOUND, "%s: cannot load %s: %s", __func__, path, dlerror());
    const mfut_backend *(*entry)(void) = NULL;
    void *symbol = dlsym(plugin, "mfut_backend_plugin");
    memcpy(&entry, &symbol, sizeof entry);
    int code = entry ? register_backend(path, entry(), true)
                     : fail(MFUT_ERR_NOT_FOUND, "%s: %s does not define mfut_backend_plugin",
                            __func__, path);
    if (code)
        dlclose(plugin);
    return code;
}

static int load_listed_plugins(const char *call)
{
    static bool loaded;
    const char *listed = loaded ? NULL : getenv("MFUT_BACKENDS");
    char *paths = listed ? strdup(listed) : NULL;
    if (listed && !paths)
        return fail_nomem(call);
    int code = 0;
    for (char *rest = paths, *path; !code && (path = strsep(&rest, ":"));) {
        path += strspn(path, " \t\r\n");
        for (size_t length = strlen(path); length > 0 && strchr(" \t\r\n", path[length - 1]);)
            path[--length] = '\0';
        code = path[0] ? mfut_backend_load(path) : 0;
    }
    free(paths);
    loaded = !code;
    return code ? fail(code, "%s: in MFUT_BACKENDS: %s", call, mfut_last_error()) : 0;
}

int mfi_find_backend(const char *call, const char *name, size_t length, struct registration **found)
{
    int code = add_builtin_backends(call);
    if (!code)
        code = load_listed_plugins(call);
    if (code)
        return code;
    struct registration *known = find_backend(name, length);
    if (!known) {
        char names[REASON_SIZE] = "";
        for (known = registrations; known; known = known->next)
            (void)snprintf(names + strlen(names), sizeof names - strlen(names), " %s",
                           known->table.name);
        return fail(MFUT_ERR_NOT_FOUND, "%s: no backend for \"%s\"; there are:%s", call, name,
                    names);
    }
    if (known->count < 0 &&
        ((code = known->table.device_count(&known->count)) || known->count < 0)) {
        known->count = 0;
        (void)snprintf(known->absence, sizeof known->absence, ": %s", mfi_take_reason(code));
    }
    *found = known;
    return 0;
}

int mfut_device_count(const char *backend, int *count)
{
    if (!backend || !count)
        return fail_null(__func__, backend ? "the place for the count" : "the backend's name");
    struct registration *known = NULL;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    int code = mfi_find_backend(__func__, backend, strlen(backend), &known);
    *count = code ? 0 : known->count;
    mfi_devices_unlock(&deferral);
    return code;
}
