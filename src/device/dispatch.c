/* Operators by name, their kernels by backend, and the fallback to the cpu. */
#include "device/access.h"
#include "device/admission.h"
#include "device/current.h"
#include "device/guard.h"
#include "device/host_call.h"
#include "device/operators.h"
#include "device/registry.h"

struct kernel {
    struct kernel *next;
    mfut_kernel_entry entry;
    char backend[];
};

struct operation {
    struct operation *next;
    mfut_shape_fn *shape;
    void *arg;
    struct kernel *kernels; /* those registered, newest first */
    char name[];
};

static struct operation *operations;

static struct operation *find_defined(const char *name)
{
    struct operation *op = operations;
    while (op && strcmp(op->name, name) != 0)
        op = op->next;
    return op;
}

static int define(const char *call, const char *name, mfut_shape_fn *shape, void *arg)
{
    if (find_defined(name))
        return fail(MFUT_ERR_ALREADY_SET, "%s: there is already an operator \"%s\"", call, name);
    struct operation *op = malloc(sizeof *op + strlen(name) + 1);
    if (!op)
        return fail_nomem(call);
    *op = (struct operation){.next = operations, .shape = shape, .arg = arg};
    memcpy(op->name, name, strlen(name) + 1);
    operations = op;
    return 0;
}

static int define_builtins(const char *call)
{
    static const struct builtin_operator *next = mfi_builtin_operators;
    int code = 0;
    while (!code && next->name)
        next += (code = define(call, next->name, next->shape, NULL)) == 0;
    return code;
}

static int find_operation(const char *call, const char *name, struct operation **op)
{
    int code = define_builtins(call);
    *op = code ? NULL : find_defined(name);
    return code || *op ? code
                       : fail(MFUT_ERR_NOT_FOUND, "%s: there is no operator \"%s\"", call, name);
}

int mfut_op_define(const char *name, mfut_shape_fn *shape, void *arg)
{
    if (!name || !shape)
        return fail_null(__func__, name ? "the shape function" : "the name");
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    int code = define_builtins(__func__);
    if (!code)
        code = define(__func__, name, shape, arg);
    mfi_devices_unlock(&deferral);
    return code;
}

static struct kernel *find_registered(const struct operation *op, const char *backend)
{
    struct kernel *kernel = op->kernels;
    while (kernel && strcmp(kernel->backend, backend) != 0)
        kernel = kernel->next;
    return kernel;
}

static int set_kernel(const char *call, struct operation *op, const char *backend,
                      mfut_kernel_entry entry)
{
    struct kernel *kernel = find_registered(op, backend);
    if (!kernel) {
        kernel = malloc(sizeof *kernel + strlen(backend) + 1);
        if (!kernel)
            return fail_nomem(call);
        memcpy(kernel->backend, backend, strlen(backend) + 1);
        kernel->next = op->kernels;
        op->kernels = kernel;
    }
    kernel->entry = entry;
    return 0;
}

int mfut_kernel_register(const char *op, const char *backend, mfut_kernel_fn *kernel, void *arg)
{
    if (!op || !backend || !kernel)
        return fail_null(__func__, !op        ? "the operator's name"
                                   : !backend ? "the backend's name"
                                              : "the kernel");
    struct operation *found = NULL;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    int code = find_operation(__func__, op, &found);
    if (!code)
        code = set_kernel(__func__, found, backend, (mfut_kernel_entry){found->name, kernel, arg});
    mfi_devices_unlock(&deferral);
    return code;
}

static const mfut_kernel_entry *find_kernel(const struct operation *op, const mfut_backend *backend)
{
    const struct kernel *kernel = find_registered(op, backend->name);
    return kernel ? &kernel->entry : mfi_builtin_kernel(backend, op->name);
}

/* One use of an operator. A work keeps it, since a kernel of the cpu runs later. */
struct application {
    mfut_kernel_entry entry;
    bool falls_back;
    mfut_kernel_call call;
    int64_t output_shape[MFUT_MAX_DIMS];
    DLTensor views[]; /* the inputs, and then the output */
};

static int check_inputs(const char *name, mfut_tensor *const inputs[], size_t count)
{
    if (count == 0 || !inputs)
        return fail(MFUT_ERR_ARG, "mfut_tensor_op: %s got no inputs; give at least one", name);
    for (size_t i = 0; i < count; i++) {
        if (!inputs[i])
            return fail(MFUT_ERR_ARG, "mfut_tensor_op: input %zu of %s is NULL", i, name);
        if (inputs[i]->device != inputs[0]->device)
            return fail(MFUT_ERR_ARG,
                        "mfut_tensor_op: %s has input 0 on %s and input %zu on %s; put them on one "
                        "device with mfut_tensor_to",
                        name, inputs[0]->device->name, i, inputs[i]->device->name);
    }
    return 0;
}

static int plan(const struct operation *op, mfut_tensor *const inputs[], size_t count,
                struct application *application)
{
    const mfut_device *device = inputs[0]->device;
    DLTensor *output = &application->views[count];
    for (size_t i = 0; i < count; i++)
        (void)mfut_tensor_describe(inputs[i], &application->views[i]);
    *output = (DLTensor){.shape = application->output_shape};
    int code = NO_UNWIND_VALUE("an operator's shape function",
                               op->shape(application->views, count, output, op->arg));
    if (code) {
        const char *why = mfi_take_reason(code);
        return fail(code, "mfut_tensor_op: %s: %s", op->name, why);
    }
    const mfut_kernel_entry *own = find_kernel(op, device->backend);
    const mfut_kernel_entry *entry = own ? own : find_kernel(op, &mfi_cpu_backend);
    if (!entry)
        return fail(MFUT_ERR_NOT_FOUND, "mfut_tensor_op: %s has no kernel for %s or for the cpu",
                    op->name, device->name);
    application->entry = *entry;
    application->falls_back = !own;
    application->call = (mfut_kernel_call){.struct_size = sizeof(mfut_kernel_call),
                                           .inputs = application->views,
                                           .count = count,
                                           .output = output};
    return 0;
}

static mfut_tensor *kept_tensor(const struct work *work, size_t index)
{
    return container_of(work->kept[index], mfut_tensor, counted);
}

static int run_on_host(void *arg)
{
    const struct application *application = arg;
    return application->entry.kernel(&application->call, application->entry.arg);
}

/* The work's tensors are the inputs and then the output. Their blocks on the host are all taken
 * first, since that may let go of the lock. */
static int stage_on_host(struct work *work, struct application *application,
                         mfut_tensor *const inputs[], mfut_tensor *output,
                         struct dispatch_frame *deferral)
{
    for (size_t i = 0; i <= application->call.count; i++) {
        const mfut_tensor *t = i < application->call.count ? inputs[i] : output;
        struct block *block = NULL;
        int code = mfi_block_get(work->call, t->device, t->size, true, deferral, &block);
        if (code)
            return code;
        work_keep_block(work, block);
        application->views[i].data = block->memory;
        application->views[i].device = (DLDevice){kDLCPU, 0};
    }
    return 0;
}

static int enqueue_fallback(struct work *work, struct application *application, mfut_tensor *output)
{
    size_t count = application->call.count;
    int code = 0;
    for (size_t i = 0; !code && i < count; i++)
        code = mfi_work_copy(work, MFUT_DEVICE_TO_HOST, application->views[i].data,
                             kept_tensor(work, i)->view.data, kept_tensor(work, i)->size);
    if (!code)
        code = mfi_work_call(work, application->entry.op, run_on_host, application);
    return code ? code
                : mfi_work_copy(work, MFUT_HOST_TO_DEVICE, output->view.data,
                                application->views[count].data, output->size);
}

static int enqueue_kernel(struct work *work, struct application *application, mfut_tensor *output)
{
    mfut_device *device = output->device;
    if (application->falls_back)
        return enqueue_fallback(work, application, output);
    if (is_cpu(device))
        return mfi_work_call(work, application->entry.op, run_on_host, application);
    int code = 0;
    application->call.device = device->native;
    application->call.stream = work->stream->native;
    ON_DEVICE(device, code, code = NO_UNWIND_VALUE("a kernel", run_on_host(application)));
    return code ? mfi_backend_failed(work->call, device, application->entry.op, code) : 0;
}

/* Commits the work. */
static int apply(struct work *work, mfut_tensor *const inputs[], struct dispatch_frame *deferral,
                 mfut_tensor **output)
{
    struct application *application = work->scratch;
    size_t count = application->call.count;
    mfut_device *device = work->stream->device;
    int code =
        mfi_tensor_for_output(work->call, work->stream, application->call.output, deferral, output);
    if (code)
        return mfi_work_commit(work, code);
    for (size_t i = 0; i <= count; i++)
        application->views[i] = (i < count ? inputs[i] : *output)->view;
    bool runs = (*output)->size > 0;
    if (runs && application->falls_back)
        code = stage_on_host(work, application, inputs, *output, deferral);
    for (size_t i = 0; !code && i < count; i++)
        code = mfi_work_access(work, inputs[i], ACCESS_READ);
    if (!code) /* before the kernel, so that the work keeps it even if that fails halfway */
        code = mfi_work_access(work, *output, ACCESS_WRITE);
    if (code)
        work_keep(work, &(*output)->counted);
    else if (runs)
        code = enqueue_kernel(work, application, *output);
    code = mfi_work_commit(work, code);
    if (code)
        return code;
    for (size_t i = 0; i <= count; i++)
        mfi_work_record_access(work, kept_tensor(work, i), i < count ? ACCESS_READ : ACCESS_WRITE);
    device->stats.operators++;
    device->stats.fallbacks += application->falls_back;
    return 0;
}

static int dispatch(const char *name, mfut_tensor *const inputs[], size_t count,
                    struct dispatch_frame *deferral, mfut_tensor **output)
{
    const char *call = "mfut_tensor_op";
    struct operation *op = NULL;
    struct work *work = NULL;
    int code = find_operation(call, name, &op);
    if (!code)
        code = check_inputs(name, inputs, count);
    if (code)
        return code;
    struct application *application = malloc(sizeof *application + (count + 1) * sizeof(DLTensor));
    code = application ? plan(op, inputs, count, application) : fail_nomem(call);
    if (!code)
        code =
            mfi_work_admit(call, mfi_current_stream(inputs[0]->device), count + 1, deferral, &work);
    if (code) {
        free(application);
        return code;
    }
    work->scratch = application;
    work->title = op->name;
    return apply(work, inputs, deferral, output);
}

/* The output may be the place of one of the inputs, so it is written last. */
int mfut_tensor_op(const char *name, mfut_tensor *const inputs[], size_t count,
                   mfut_tensor **output)
{
    if (!output)
        return fail_null(__func__, "the place for the output");
    mfut_tensor *made = NULL;
    struct dispatch_frame deferral;
    mfi_devices_lock(&deferral);
    int code = name ? dispatch(name, inputs, count, &deferral, &made)
                    : fail_null(__func__, "the operator's name");
    if (code)
        mfi_tensor_release(made);
    *output = code ? NULL : made;
    mfi_devices_unlock(&deferral);
    return code;
}
