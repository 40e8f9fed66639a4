/* The layouts are those of the System V ABI's chapter on dynamic linking. The relocation types are
 * from the processor supplements for x86-64, AArch64 and 64-bit POWER (ELF v2), all of which use
 * RELA entries and keep a function's plain address in its slot. */
#include "intercept/elf.h"

#include "base/slab.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__aarch64__)
enum { CALL_SLOT = R_AARCH64_JUMP_SLOT, GOT_SLOT = R_AARCH64_GLOB_DAT, WORD = R_AARCH64_ABS64 };
#elif defined(__powerpc64__)
enum { CALL_SLOT = R_PPC64_JMP_SLOT, GOT_SLOT = R_PPC64_GLOB_DAT, WORD = R_PPC64_ADDR64 };
#else
enum { CALL_SLOT = R_X86_64_JUMP_SLOT, GOT_SLOT = R_X86_64_GLOB_DAT, WORD = R_X86_64_64 };
#endif

static void *pointer_to(uintptr_t address)
{
    return (void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

static struct elf_object object_of(const struct dl_phdr_info *info)
{
    return (struct elf_object){info->dlpi_name, info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum};
}

static const ElfW(Phdr) *
    segment_at(const struct elf_object *object, unsigned type, uintptr_t address)
{
    for (size_t i = 0; i < object->segment_count; i++) {
        const ElfW(Phdr) *segment = &object->segments[i];
        if (segment->p_type == type && address - object->base - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

bool mfi_elf_contains(const struct elf_object *object, uintptr_t address)
{
    return segment_at(object, PT_LOAD, address) != NULL;
}

/* 0 if the object has no such entry. */
static uintptr_t dynamic_value(const struct elf_object *object, ElfW(Sxword) tag)
{
    for (size_t i = 0; i < object->segment_count; i++) {
        if (object->segments[i].p_type != PT_DYNAMIC)
            continue;
        const ElfW(Dyn) *entry = pointer_to(object->base + object->segments[i].p_vaddr);
        for (; entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == tag)
                return entry->d_un.d_val;
    }
    return 0;
}

/* The loader adds the base to these entries only where the dynamic section is writable. */
static void *dynamic_table(const struct elf_object *object, ElfW(Sxword) tag)
{
    uintptr_t value = dynamic_value(object, tag);
    return pointer_to(!value || mfi_elf_contains(object, value) ? value : object->base + value);
}

bool mfi_elf_find_slot(const struct elf_object *object,
                       bool (*visit)(const struct elf_slot *slot, void *arg), void *arg)
{
    const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);
    const struct {
        const ElfW(Rela) * entries;
        size_t skipped, bytes; /* the leading ones that name no symbol, and the size of all */
    } tables[] = {{dynamic_table(object, DT_JMPREL), 0, dynamic_value(object, DT_PLTRELSZ)},
                  {dynamic_table(object, DT_RELA), dynamic_value(object, DT_RELACOUNT),
                   dynamic_value(object, DT_RELASZ)}};
    for (size_t t = 0; t < 2 && symbols && names; t++)
        for (size_t i = tables[t].skipped;
             tables[t].entries && i < tables[t].bytes / sizeof(ElfW(Rela)); i++) {
            const ElfW(Rela) *entry = &tables[t].entries[i];
            uint64_t type = ELF64_R_TYPE(entry->r_info);
            uintptr_t address = object->base + entry->r_offset;
            if ((type != CALL_SLOT && type != GOT_SLOT && type != WORD) || entry->r_addend != 0 ||
                address % sizeof address != 0)
                continue;
            const char *name = names + symbols[ELF64_R_SYM(entry->r_info)].st_name;
            if (visit(&(struct elf_slot){name, pointer_to(address), type == WORD}, arg))
                return true;
        }
    return false;
}

/* Only a hash table tells. In GNU's, the chain of the highest bucket ends at the last symbol. */
static size_t count_symbols(const struct elf_object *object)
{
    const uint32_t *table = dynamic_table(object, DT_HASH);
    if (table)
        return table[1];
    table = dynamic_table(object, DT_GNU_HASH);
    if (!table)
        return 0;
    const uint32_t bucket_count = table[0];
    const uint32_t first_hashed = table[1];
    const uint32_t *buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / sizeof *table);
    const uint32_t *chains = buckets + bucket_count;
    uint32_t last = 0;
    for (uint32_t i = 0; i < bucket_count; i++)
        last = buckets[i] > last ? buckets[i] : last;
    if (last < first_hashed)
        return 0;
    while (!(chains[last - first_hashed] & 1))
        last++;
    return (size_t)last + 1;
}

bool mfi_elf_find_export(const struct elf_object *object,
                         bool (*visit)(const char *name, ElfW(Sym) * function, void *arg),
                         void *arg)
{
    ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);
    for (size_t i = 0, count = symbols && names ? count_symbols(object) : 0; i < count; i++)
        if (symbols[i].st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC &&
            visit(names + symbols[i].st_name, &symbols[i], arg))
            return true;
    return false;
}

struct walk {
    const char *name;
    uintptr_t address, base;
    bool is_past_executable;
};

static bool take_if_named(const char *name, ElfW(Sym) * function, void *arg)
{
    struct walk *search = arg;
    if (strcmp(name, search->name) != 0)
        return false;
    search->address = search->base + function->st_value;
    return true;
}

/* The executable is listed first, and then what it is linked with, in the order of lookup. */
static int search_object(struct dl_phdr_info *info, size_t size, void *arg)
{
    struct walk *search = arg;
    struct elf_object object = object_of(info);
    (void)size;
    if (!search->is_past_executable && !mfi_elf_contains(&object, search->address))
        return 1;
    search->is_past_executable = true;
    search->base = object.base;
    return mfi_elf_find_export(&object, take_if_named, search);
}

uintptr_t mfi_elf_follow_stub(const char *name, uintptr_t address)
{
    struct walk search = {.name = name, .address = address};
    dl_iterate_phdr(search_object, &search);
    return search.address;
}

/* The loader makes the RELRO segment read-only, but for a last page that it shares with data. */
static int protection_at(const struct elf_object *object, uintptr_t address, uintptr_t page_size)
{
    const ElfW(Phdr) *relro = segment_at(object, PT_GNU_RELRO, address);
    if (relro && address < ((object->base + relro->p_vaddr + relro->p_memsz) & -page_size))
        return PROT_READ;
    const ElfW(Phdr) *segment = segment_at(object, PT_LOAD, address);
    ElfW(Word) flags = segment ? segment->p_flags : 0;
    return PROT_READ | (flags & PF_W ? PROT_WRITE : 0) | (flags & PF_X ? PROT_EXEC : 0);
}

bool mfi_elf_replace(const struct elf_object *object, void *word, uintptr_t old, uintptr_t wanted)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* held while a page is opened */
    uintptr_t page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
    void *page = pointer_to((uintptr_t)word & -page_size);
    int protection = protection_at(object, (uintptr_t)word, page_size);
    bool is_writable = protection & PROT_WRITE;
    pthread_mutex_lock(&mutex);
    bool stores = is_writable || mprotect(page, page_size, protection | PROT_WRITE) == 0;
    if (stores)
        atomic_compare_exchange_strong((_Atomic uintptr_t *)word, &old, wanted);
    if (stores && !is_writable)
        (void)mprotect(page, page_size, protection);
    pthread_mutex_unlock(&mutex);
    return stores;
}

struct listed_object {
    struct listed_object *next;
    struct elf_object object;
    char path[]; /* a copy, since the object may be unloaded before its turn */
};

struct listing {
    bool (*wanted)(const struct elf_object *object);
    struct listed_object *first;
};

static int list_object(struct dl_phdr_info *info, size_t size, void *arg)
{
    struct listing *listing = arg;
    struct elf_object object = object_of(info);
    (void)size;
    if (!listing->wanted(&object))
        return 0;
    struct listed_object *listed = heap_alloc(sizeof *listed + strlen(object.path) + 1);
    if (!listed)
        return 1;
    listed->next = listing->first;
    listed->object = object;
    listed->object.path = listed->path;
    (void)stpcpy(listed->path, object.path);
    listing->first = listed;
    return 0;
}

/* dlopen also waits for another thread that is still loading the object. It may not be called while
 * the list is walked, or the two threads would take the loader's locks in opposite orders. */
bool mfi_elf_for_each_object(bool (*wanted)(const struct elf_object *object),
                             void (*visit)(const struct elf_object *object, void *arg), void *arg)
{
    struct listing listing = {.wanted = wanted};
    bool is_complete = dl_iterate_phdr(list_object, &listing) == 0;
    while (listing.first) {
        struct listed_object *listed = listing.first;
        void *handle = dlopen(listed->path[0] ? listed->path : NULL, RTLD_LAZY | RTLD_NOLOAD);
        struct link_map *map = NULL;
        if (is_complete && handle && dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 &&
            map->l_addr == listed->object.base)
            visit(&listed->object, arg);
        if (handle)
            dlclose(handle);
        listing.first = listed->next;
        free(listed);
    }
    return is_complete;
}
