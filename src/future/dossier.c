#include "future/dossier.h"

#include "future/trace.h"

#include <mfut/diagnostics.h>

enum { SMALL_TABLE = 256 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct {
    struct dossier *dossiers; /* a future's index counts from 1, and so does next_free */
    uint32_t capacity, ever_used, open, first_free;
} table;

void mfi_dossiers_lock(void)
{
    pthread_mutex_lock(&mutex);
}

void mfi_dossiers_unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

struct dossier *mfi_dossier_of(const mfut_future *f)
{
    uint32_t index = load_relaxed(&f->dossier);
    return index ? &table.dossiers[index - 1] : NULL;
}

static bool grow(void)
{
    uint32_t capacity = table.capacity ? 2 * table.capacity : SMALL_TABLE;
    struct dossier *larger =
        capacity > table.capacity ? heap_alloc_array(0, capacity, sizeof *larger) : NULL;
    if (!larger)
        return false;
    if (table.dossiers)
        memcpy(larger, table.dossiers, table.ever_used * sizeof *larger);
    free(table.dossiers);
    table.dossiers = larger;
    table.capacity = capacity;
    return true;
}

struct dossier *mfi_dossier_open(mfut_future *f)
{
    if (load_relaxed(&f->dossier))
        return mfi_dossier_of(f);
    uint32_t index = table.first_free;
    if (index)
        table.first_free = table.dossiers[index - 1].next_free;
    else if (table.ever_used < table.capacity || grow())
        index = ++table.ever_used;
    else
        return NULL;
    table.open++;
    store_relaxed(&f->dossier, index);
    table.dossiers[index - 1] = (struct dossier){0};
    return &table.dossiers[index - 1];
}

void mfi_dossiers_visit(void (*visit)(struct dossier *dossier))
{
    for (uint32_t i = 0; i < table.ever_used; i++)
        visit(&table.dossiers[i]);
}

/* A failure may be reported long after its first future has gone, so it takes over the name. */
void mfi_dossier_close(mfut_future *f)
{
    struct box *box = outcome_box(&f->outcome);
    pthread_mutex_lock(&mutex);
    uint32_t index = load_relaxed(&f->dossier);
    struct dossier *dossier = &table.dossiers[index - 1];
    mfi_trace_life(dossier);
    if (box && box->failure && !box->name)
        box->name = dossier->name;
    else
        free(dossier->name);
    *dossier = (struct dossier){.next_free = table.first_free};
    table.first_free = index;
    store_relaxed(&f->dossier, 0);
    if (--table.open == 0 && table.capacity > SMALL_TABLE) {
        free(table.dossiers);
        memset(&table, 0, sizeof table);
    }
    pthread_mutex_unlock(&mutex);
}

void mfi_name_failure(mfut_future *f)
{
    struct box *box = outcome_box(&f->outcome);
    if (!box || !box->failure)
        return;
    pthread_mutex_lock(&mutex);
    const struct dossier *dossier = mfi_dossier_of(f);
    if (dossier && dossier->name && !box->name)
        box->name = strdup(dossier->name);
    pthread_mutex_unlock(&mutex);
}

bool mfi_copy_name(const mfut_future *f, char *name, size_t size)
{
    if (!load_relaxed(&f->dossier))
        return false;
    pthread_mutex_lock(&mutex);
    const struct dossier *dossier = mfi_dossier_of(f);
    const char *own = dossier ? dossier->name : NULL;
    if (own)
        (void)snprintf(name, size, "%s", own);
    pthread_mutex_unlock(&mutex);
    return own != NULL;
}

/* Takes over the name, which may be NULL. False if there is no memory. */
static bool give_name(mfut_future *f, char *name, bool replaces)
{
    pthread_mutex_lock(&mutex);
    struct dossier *dossier = mfi_dossier_open(f);
    if (dossier && (replaces || !dossier->name)) {
        char *old = dossier->name;
        dossier->name = name;
        name = old;
    }
    pthread_mutex_unlock(&mutex);
    free(name);
    return dossier != NULL;
}

int mfut_set_name(mfut_future *f, const char *name)
{
    if (!f || !name)
        return fail_null(__func__, f ? "the name" : "the future");
    size_t length = strnlen(name, MFUT_MAX_NAME);
    if (length == 0 && !load_relaxed(&f->dossier))
        return 0;
    char *copy = length ? heap_alloc(length + 1) : NULL;
    if (copy)
        *(char *)mempcpy(copy, name, length) = '\0';
    return (copy || !length) && give_name(f, copy, true) ? 0 : fail_nomem(__func__);
}

void mfut_ext_suggest_name(mfut_future *f, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *name = mfi_vformat(format, arguments);
    va_end(arguments);
    if (name)
        give_name(f, name, false);
}
