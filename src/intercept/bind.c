/* Two changes together catch every caller. The symbols that the MPI library exports are pointed at
 * the wrappers, which serves whatever is resolved later: lazy slots, objects that are yet to be
 * loaded, and dlsym. And each slot that already holds one of MPI's functions is given its wrapper.
 *
 * Both MPI_x and PMPI_x are bound, since Fortran bindings and profilers call the second. A slot
 * that holds a profiler's function is left alone, so the profiler comes first, and then the
 * wrapper.
 *
 * MPI itself and mfut's own libraries must reach the real functions, so their slots are pinned.
 *
 * Two plugins may each contain a copy of mfut. The later one takes the earlier one's wrappers for
 * MPI's functions, so a call passes through both. */
#include "intercept/bind.h"

#include "base/error.h"
#include "grequest/start.h"
#include "intercept/elf.h"
#include "intercept/start_calls.h"

#include <dlfcn.h>
#include <string.h>

typedef void function(void);
enum spelling { PLAIN_NAME, PROFILING_NAME };

static struct call {
    const char *name; /* without MPI_ */
    function *wrapper;
    bool is_for_watchdog;
    _Atomic uintptr_t real[2]; /* MPI's own, for each spelling; 0 until it has been found */
} calls[] = {
#define LIST(name, parameters, arguments) {#name, (function *)mfi_wrap_##name, false, {0}},
#define LIST_NOTED(name, parameters, arguments) {#name, (function *)mfi_wrap_##name, true, {0}},
    FOR_EACH_WRAPPED_CALL(LIST) FOR_EACH_HELD_CALL(LIST) FOR_EACH_NOTED_CALL(LIST_NOTED)
#undef LIST
#undef LIST_NOTED
};

static _Atomic uintptr_t mpi_library;  /* an address in it */
static atomic_bool binds_for_watchdog; /* fixed once the calls are bound */
static atomic_bool is_bound, calls_reach_wrappers;
static atomic_bool follows_another_copy; /* which has pinned MPI's slots already */
static _Atomic(function *) forwarded_wait;

/* NULL unless the symbol is one of the wrapped calls. */
static struct call *call_named(const char *symbol, enum spelling *spelling)
{
    *spelling = symbol[0] == 'P' ? PROFILING_NAME : PLAIN_NAME;
    symbol += *spelling == PROFILING_NAME;
    if (symbol[0] != 'M' || strncmp(symbol, "MPI_", 4) != 0)
        return NULL;
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        if (calls[i].name[0] == symbol[4] && strcmp(calls[i].name, symbol + 4) == 0)
            return !calls[i].is_for_watchdog || atomic_load(&binds_for_watchdog) ? &calls[i] : NULL;
    return NULL;
}

static bool slot_is_wrapped(const struct elf_slot *slot, void *unused)
{
    (void)unused;
    return call_named(slot->name, &(enum spelling){0}) != NULL;
}

static bool slot_is_private(const struct elf_slot *slot, void *unused)
{
    (void)unused;
    return strncmp(slot->name, "mfi_", strlen("mfi_")) == 0;
}

static bool export_is_private(const char *name, ElfW(Sym) * symbol, void *unused)
{
    (void)symbol;
    return slot_is_private(&(struct elf_slot){.name = name}, unused);
}

/* What one round of binding has found out. */
struct binding {
    uintptr_t first_wait; /* what the name MPI_Wait meant before */
    bool found_mpi;
    bool wait_is_bound; /* in MPI itself, or in the profiler that has first_wait */
    bool failed;        /* a page could not be written */
    bool only_looks;    /* and changes nothing */
    bool found_stale;   /* a slot that needs a change */
    const struct elf_object *object;
    enum { OF_PROGRAM, OF_MFUT, OF_MPI } owner; /* of that object */
};

static bool note_real(const char *name, ElfW(Sym) * symbol, void *arg)
{
    const struct binding *binding = arg;
    enum spelling spelling = PLAIN_NAME;
    struct call *call = call_named(name, &spelling);
    uintptr_t address = binding->object->base + symbol->st_value;
    if (!call || address == (uintptr_t)call->wrapper)
        return false;
    if (!mfi_elf_contains(binding->object, address))
        atomic_store(&follows_another_copy, true);
    atomic_compare_exchange_strong(&call->real[spelling], &(uintptr_t){0}, address);
    return false;
}

static bool redirect_export(const char *name, ElfW(Sym) * symbol, void *arg)
{
    struct binding *binding = arg;
    enum spelling spelling = PLAIN_NAME;
    const struct call *call = call_named(name, &spelling);
    uintptr_t base = binding->object->base;
    if (call && !binding->failed) /* a wrapper whose slot is not pinned would call itself */
        binding->failed =
            !mfi_elf_replace(binding->object, &symbol->st_value, call->real[spelling] - base,
                             (uintptr_t)call->wrapper - base);
    return binding->failed;
}

static bool bind_slot(const struct elf_slot *slot, void *arg)
{
    struct binding *binding = arg;
    enum spelling spelling = PLAIN_NAME;
    const struct call *call = call_named(slot->name, &spelling);
    uintptr_t real = call ? call->real[spelling] : 0;
    if (!real)
        return false;
    uintptr_t value = load_relaxed((_Atomic uintptr_t *)slot->address);
    uintptr_t wanted = value == real ? (uintptr_t)call->wrapper : value;
    if (binding->owner == OF_MFUT && spelling == PROFILING_NAME)
        wanted = slot->is_data ? value : real;
    else if (binding->owner == OF_MPI) /* a slot that is still lazy points into its own object */
        wanted = value == (uintptr_t)call->wrapper ||
                         (!slot->is_data && mfi_elf_contains(binding->object, value))
                     ? real
                     : value;
    else if (call->wrapper == (function *)mfi_wrap_Wait)
        binding->wait_is_bound |=
            spelling == PROFILING_NAME && mfi_elf_contains(binding->object, binding->first_wait);
    binding->found_stale |= wanted != value;
    if (wanted != value && !binding->only_looks)
        binding->failed |= !mfi_elf_replace(binding->object, slot->address, value, wanted);
    return false;
}

/* Open MPI may keep its components in files of their own. */
static bool is_part_of_mpi(const struct elf_object *object)
{
    const char *slash = strrchr(object->path, '/');
    const char *file = slash ? slash + 1 : object->path;
    return mfi_elf_contains(object, load_relaxed(&mpi_library)) || strncmp(file, "mca_", 4) == 0 ||
           strncmp(file, "libmca_", 7) == 0;
}

static void bind_object(const struct elf_object *object, void *arg)
{
    struct binding *binding = arg;
    binding->object = object;
    if (is_part_of_mpi(object))
        binding->owner = OF_MPI;
    else if (mfi_elf_contains(object, (uintptr_t)&is_bound) ||
             (mfi_elf_find_slot(object, slot_is_private, NULL) &&
              !mfi_elf_find_export(object, export_is_private, NULL)))
        binding->owner = OF_MFUT;
    else
        binding->owner = OF_PROGRAM;
    if (binding->owner != OF_MPI || !atomic_load(&follows_another_copy))
        mfi_elf_find_slot(object, bind_slot, binding);
}

static bool has_wrapped_slot(const struct elf_object *object)
{
    return mfi_elf_find_slot(object, slot_is_wrapped, NULL);
}

static bool has_stale_slot(const struct elf_object *object)
{
    struct binding binding = {.only_looks = true};
    if (has_wrapped_slot(object))
        bind_object(object, &binding);
    return binding.found_stale;
}

static bool is_mpi_library(const struct elf_object *object)
{
    return object->path[0] && mfi_elf_contains(object, load_relaxed(&mpi_library));
}

static void read_exports(const struct elf_object *object, void *arg)
{
    struct binding *binding = arg;
    binding->object = object;
    binding->found_mpi = true;
    binding->wait_is_bound |= mfi_elf_contains(object, binding->first_wait);
    mfi_elf_find_export(object, note_real, binding);
}

static void redirect_exports(const struct elf_object *object, void *arg)
{
    struct binding *binding = arg;
    binding->object = object;
    mfi_elf_find_export(object, redirect_export, binding);
}

/* The shared library is marked so when it is linked, but a plugin may have the static one in it. */
void mfi_keep_loaded(void)
{
    Dl_info self;
    if (dladdr(&is_bound, &self) &&
        !dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
        (void)dlerror(); /* it is the executable, and the error is not the program's */
}

uintptr_t mfi_definition_of(const char *name)
{
    return mfi_elf_follow_stub(name, (uintptr_t)dlsym(RTLD_DEFAULT, name));
}

/* The slots come first, to pin those that must not see the changed symbols, and again afterwards,
 * for what was loaded or resolved meanwhile. A thread that the system stopped between reading an
 * old symbol and filling its lazy slot can be later still, so the first request looks once more. */
int mfi_bind_calls(bool for_watchdog, bool *reach)
{
    struct binding binding = {.first_wait = mfi_definition_of("MPI_Wait")};
    *reach = false;
    if (!ELF_IS_SUPPORTED)
        return 0;
    if (atomic_load(&is_bound)) {
        *reach = atomic_load(&calls_reach_wrappers);
        return 0;
    }
    atomic_store(&binds_for_watchdog, for_watchdog);
    /* A function that no Fortran binding or profiler defines. */
    store_relaxed(&mpi_library, mfi_definition_of("PMPI_Query_thread"));
    bool had_memory = mfi_elf_for_each_object(is_mpi_library, read_exports, &binding);
    if (had_memory && !binding.found_mpi) /* it is linked statically */
        return 0;
    had_memory = had_memory && mfi_elf_for_each_object(has_wrapped_slot, bind_object, &binding) &&
                 mfi_elf_for_each_object(is_mpi_library, redirect_exports, &binding) &&
                 mfi_elf_for_each_object(has_wrapped_slot, bind_object, &binding);
    if (!had_memory)
        return fail_nomem("mfut_init");
    *reach = !binding.failed &&
             (binding.wait_is_bound || binding.first_wait == (uintptr_t)mfi_wrap_Wait);
    atomic_store(&calls_reach_wrappers, *reach);
    atomic_store(&is_bound, true);
    atomic_store(&mfi_on_next_request, mfi_bind_again);
    return 0;
}

/* Only an object with a stale slot costs the loader's lock. A constructor on another thread may
 * hold that lock while it waits for the caller. */
void mfi_bind_again(void)
{
    if (atomic_load(&is_bound))
        mfi_elf_for_each_object(has_stale_slot, bind_object, &(struct binding){0});
}

bool mfi_calls_are_bound(void)
{
    return atomic_load(&is_bound);
}

void mfi_note_forwarders(int (*wait)(MPI_Request *, MPI_Status *))
{
    atomic_store(&forwarded_wait, (function *)wait);
}

/* Being linked is not enough: MPI itself or a profiler may come first in the order of lookup. */
bool mfi_calls_are_forwarded(void)
{
    uintptr_t forwarder = (uintptr_t)atomic_load(&forwarded_wait);
    return forwarder && (forwarder == (uintptr_t)MPI_Wait ||
                         forwarder == mfi_elf_follow_stub("MPI_Wait", (uintptr_t)MPI_Wait));
}
