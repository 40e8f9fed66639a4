#include "diagnostics/debug_info.h"

#include <mfut/diagnostics.h>
#include <pthread.h>
#include <stdio.h>

enum { SMALL_TABLE = 256 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct {
    struct debug_info *entries; /* a future's index counts from 1, and so does next_free */
    uint32_t capacity, ever_used, open, first_free;
} table;

void mfi_debug_info_lock(void)
{
    pthread_mutex_lock(&mutex);
}

void mfi_debug_info_unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

struct debug_info *mfi_debug_info_of(const mfut_future *f)
{
    uint32_t index = load_relaxed(&f->observer_index);
    return index ? &table.entries[index - 1] : NULL;
}

static bool grow(void)
{
    uint32_t capacity = table.capacity ? 2 * table.capacity : SMALL_TABLE;
    struct debug_info *larger =
        capacity > table.capacity ? heap_alloc_array(0, capacity, sizeof *larger) : NULL;
    if (!larger)
        return false;
    if (table.entries)
        memcpy(larger, table.entries, table.ever_used * sizeof *larger);
    free(table.entries);
    table.entries = larger;
    table.capacity = capacity;
    return true;
}

struct debug_info *mfi_debug_info_open(mfut_future *f)
{
    if (load_relaxed(&f->observer_index))
        return mfi_debug_info_of(f);
    uint32_t index = table.first_free;
    if (index)
        table.first_free = table.entries[index - 1].next_free;
    else if (table.ever_used < table.capacity || grow())
        index = ++table.ever_used;
    else
        return NULL;
    table.open++;
    store_relaxed(&f->observer_index, index);
    table.entries[index - 1] = (struct debug_info){0};
    return &table.entries[index - 1];
}

void mfi_debug_info_visit(void (*visit)(struct debug_info *info))
{
    for (uint32_t i = 0; i < table.ever_used; i++)
        visit(&table.entries[i]);
}

/* A failure may be reported long after its first future has gone, so it takes over the name. */
void mfi_debug_info_close(mfut_future *f, void (*last_look)(struct debug_info *info))
{
    struct shared_value *shared = outcome_shared(&f->outcome);
    pthread_mutex_lock(&mutex);
    uint32_t index = load_relaxed(&f->observer_index);
    struct debug_info *info = &table.entries[index - 1];
    last_look(info);
    if (shared && shared->failure && !shared->name)
        shared->name = info->name;
    else
        free(info->name);
    *info = (struct debug_info){.next_free = table.first_free};
    table.first_free = index;
    store_relaxed(&f->observer_index, 0);
    if (--table.open == 0 && table.capacity > SMALL_TABLE) {
        free(table.entries);
        memset(&table, 0, sizeof table);
    }
    pthread_mutex_unlock(&mutex);
}

BEGIN_HANDING_ON_MEMORY
void mfi_name_failure(mfut_future *f)
{
    struct shared_value *shared = outcome_shared(&f->outcome);
    if (!shared || !shared->failure)
        return;
    pthread_mutex_lock(&mutex);
    const struct debug_info *info = mfi_debug_info_of(f);
    if (info && info->name && !shared->name)
        shared->name = strdup(info->name);
    pthread_mutex_unlock(&mutex);
}
END_HANDING_ON_MEMORY

bool mfi_copy_name(const mfut_future *f, char *name, size_t size)
{
    if (!load_relaxed(&f->observer_index))
        return false;
    pthread_mutex_lock(&mutex);
    const struct debug_info *info = mfi_debug_info_of(f);
    const char *own = info ? info->name : NULL;
    if (own)
        (void)snprintf(name, size, "%s", own);
    pthread_mutex_unlock(&mutex);
    return own != NULL;
}

/* Takes over the name, which may be NULL. False if there is no memory. */
static bool give_name(mfut_future *f, char *name, bool replaces)
{
    pthread_mutex_lock(&mutex);
    struct debug_info *info = mfi_debug_info_open(f);
    if (info && (replaces || !info->name)) {
        char *old = info->name;
        info->name = name;
        name = old;
    }
    pthread_mutex_unlock(&mutex);
    free(name);
    return info != NULL;
}

int mfut_set_name(mfut_future *f, const char *name)
{
    if (!f || !name)
        return fail_null(__func__, f ? "the name" : "the future");
    size_t length = strnlen(name, MFUT_MAX_NAME);
    if (length == 0 && !load_relaxed(&f->observer_index))
        return 0;
    char *copy = length ? heap_alloc(length + 1) : NULL;
    if (copy)
        *(char *)mempcpy(copy, name, length) = '\0';
    return (copy || !length) && give_name(f, copy, true) ? 0 : fail_nomem(__func__);
}

void mfi_suggest_name(mfut_future *f, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *name = mfi_vformat(format, arguments);
    va_end(arguments);
    if (name)
        give_name(f, name, false);
}
