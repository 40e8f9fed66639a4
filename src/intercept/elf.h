/* Reading and changing how the loaded objects of this process are linked. */
#ifndef MFUT_INTERCEPT_ELF_H
#define MFUT_INTERCEPT_ELF_H

#include "base/compiler.h"

#include <link.h>

/* Whether the functions below know this processor's relocations. */
#if defined(__LP64__) &&                                                                           \
    (defined(__x86_64__) || defined(__aarch64__) || (defined(__powerpc64__) && _CALL_ELF == 2))
#define ELF_IS_SUPPORTED true
#else
#define ELF_IS_SUPPORTED false
#endif

struct elf_object {
    const char *path; /* "" for the main program */
    uintptr_t base;
    const ElfW(Phdr) * segments;
    size_t segment_count;
};

/* A place in which an object keeps the address of a symbol. */
struct elf_slot {
    const char *name;
    uintptr_t *address;
    bool is_data; /* it is a variable of the program's, and not part of the offset table */
};

/* Calls `visit` for each object of which `wanted` is true. The first runs under the loader's lock,
 * perhaps before the object is relocated. During the second it is fully loaded, and stays. False if
 * there was no memory. */
bool mfi_elf_for_each_object(bool (*wanted)(const struct elf_object *object),
                             void (*visit)(const struct elf_object *object, void *arg), void *arg);

/* These visit in the order of the object's tables, until a visit gives true, and tell if one did.
 */
bool mfi_elf_find_slot(const struct elf_object *object,
                       bool (*visit)(const struct elf_slot *slot, void *arg), void *arg);
bool mfi_elf_find_export(const struct elf_object *object,
                         bool (*visit)(const char *name, ElfW(Sym) * function, void *arg),
                         void *arg);

bool mfi_elf_contains(const struct elf_object *object, uintptr_t address);

/* Where a call of the function with that name and address arrives. The two differ if an executable
 * that is not position-independent takes the address: it is then that of the executable's stub. */
uintptr_t mfi_elf_follow_stub(const char *name, uintptr_t address);

/* Changes a word of the object in one piece, even in a read-only page, unless another thread has
 * changed it since it was `old`. False if the system refuses. */
bool mfi_elf_replace(const struct elf_object *object, void *word, uintptr_t old, uintptr_t wanted);

#endif
