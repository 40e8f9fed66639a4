#include "mpi/comm_info.h"

#include "base/alloc.h"
#include "mpi/quirks.h"

#include <limits.h>
#include <pthread.h>
#include <string.h>

enum { CACHE_BITS = 6, FREED_KEPT = 32 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct comm_info *entries;

/* The releases of its stores pair with the acquire in mfi_comm_note. */
static _Atomic(struct comm_info *) cache[1 << CACHE_BITS];

/* Held while a communicator is visited. MPICH may free another inside any call that is made then,
 * so it is recursive. */
static pthread_mutex_t visiting = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static atomic_int keyval = MPI_KEYVAL_INVALID; /* of an attribute that tells of the freeing */

void mfi_comm_info_lock(void)
{
    pthread_mutex_lock(&mutex);
}

void mfi_comm_info_unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

const struct comm_info *mfi_comm_info_first(void)
{
    return entries;
}

static struct comm_info *find(MPI_Comm comm)
{
    struct comm_info *info = entries;
    while (info && load_relaxed(&info->handle) != comm)
        info = info->next;
    return info;
}

const struct comm_info *mfi_comm_info_find(MPI_Comm comm)
{
    return find(comm);
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return (hash ^ hash >> 29) + 1;
}

static _Atomic(struct comm_info *) *place_in_cache(MPI_Comm comm)
{
    return &cache[(uint64_t)(uintptr_t)comm * UINT64_C(0x9e3779b97f4a7c15) >> (64 - CACHE_BITS)];
}

static int note_freed(MPI_Comm comm, int key, void *value, void *unused)
{
    (void)key, (void)value, (void)unused;
    pthread_mutex_lock(&visiting);
    pthread_mutex_lock(&mutex);
    struct comm_info *info = find(comm);
    if (info)
        store_relaxed(&info->is_freed, true);
    pthread_mutex_unlock(&mutex);
    pthread_mutex_unlock(&visiting);
    return MPI_SUCCESS;
}

static void free_keyval(void)
{
    PMPI_Comm_free_keyval(&(int){atomic_exchange(&keyval, MPI_KEYVAL_INVALID)});
}

static bool learn_of_freeing(MPI_Comm comm)
{
    static struct stop_hook at_stop = {.run = free_keyval};
    int made = MPI_KEYVAL_INVALID;
    if (comm == MPI_COMM_WORLD || comm == MPI_COMM_SELF)
        return true;
    if (atomic_load(&keyval) == MPI_KEYVAL_INVALID) {
        PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note_freed, &made, NULL);
        if (made == MPI_KEYVAL_INVALID)
            return false;
        if (atomic_compare_exchange_strong(&keyval, &(int){MPI_KEYVAL_INVALID}, made))
            mfi_quirks_at_stop(&at_stop);
        else
            PMPI_Comm_free_keyval(&made);
    }
    /* Replacing it would count as a freeing, and another thread may have just set it. */
    void *value = NULL;
    int is_set = 0;
    PMPI_Comm_get_attr(comm, keyval, &value, &is_set);
    return is_set || PMPI_Comm_set_attr(comm, keyval, NULL) == MPI_SUCCESS;
}

/* Takes over the group. False if there is no memory. */
static bool translate(MPI_Group group, int count, int world[])
{
    MPI_Group all = MPI_GROUP_NULL;
    int *own = heap_alloc_array(0, (size_t)count, sizeof *own);
    bool has_room = own != NULL;
    for (int i = 0; own && i < count; i++)
        own[i] = i;
    PMPI_Comm_group(MPI_COMM_WORLD, &all);
    if (own)
        PMPI_Group_translate_ranks(group, count, own, all, world);
    PMPI_Group_free(&all);
    PMPI_Group_free(&group);
    free(own);
    return has_room;
}

static uint64_t hash_members(const struct comm_info *info, int first, int end)
{
    uint64_t hash = 0;
    for (int i = first; i < end; i++)
        hash = mix(hash, (uint64_t)world_rank_of(info, i));
    return hash;
}

/* Fills in what depends on the group alone. False for a bad handle, or if there is no memory. */
static bool read_group(MPI_Comm comm, struct comm_info *info)
{
    int is_inter = 0;
    int local = 0;
    int relation = MPI_UNEQUAL;
    if (PMPI_Comm_size(comm, &local) != MPI_SUCCESS || local < 1)
        return false;
    PMPI_Comm_rank(comm, &info->rank);
    PMPI_Comm_test_inter(comm, &is_inter);
    info->peers = local;
    if (is_inter)
        PMPI_Comm_remote_size(comm, &info->peers);
    else
        PMPI_Comm_compare(comm, MPI_COMM_WORLD, &relation);
    info->size = is_inter ? info->peers + local : local;
    if (relation != MPI_IDENT && relation != MPI_CONGRUENT) {
        MPI_Group group = MPI_GROUP_NULL;
        info->world = heap_alloc_array(0, (size_t)info->size, sizeof *info->world);
        if (!info->world)
            return false;
        PMPI_Comm_group(comm, &group);
        if (!translate(group, local, info->world + info->size - local))
            return false;
        if (is_inter)
            PMPI_Comm_remote_group(comm, &group);
        if (is_inter && !translate(group, info->peers, info->world))
            return false;
    }
    info->id = hash_members(info, 0, info->peers) + hash_members(info, info->peers, info->size);
    return true;
}

/* Under the mutex: the entry that had this handle, one that is long out of use, or a new one. */
static struct comm_info *vacant_entry(MPI_Comm comm)
{
    struct comm_info *info = find(comm);
    size_t freed = 0;
    for (struct comm_info *old = entries; !info && old; old = old->next)
        if (load_relaxed(&old->is_freed) && ++freed > FREED_KEPT)
            info = old;
    if (info)
        return info;
    info = heap_alloc(sizeof *info);
    if (!info)
        return NULL;
    *info = (struct comm_info){.next = entries, .is_freed = true};
    entries = info;
    return info;
}

/* `lineage` counts only with an origin. */
static COLD struct comm_info *add(MPI_Comm comm, const char *origin, uint64_t lineage)
{
    struct comm_info found = {0};
    struct comm_info *info = NULL;
    if (read_group(comm, &found) && learn_of_freeing(comm)) {
        pthread_mutex_lock(&mutex);
        info = vacant_entry(comm);
        if (info && load_relaxed(&info->is_freed)) {
            int *old = info->world;
            info->world = found.world;
            found.world = old;
            info->id = origin ? mix(found.id, lineage) : found.id;
            info->origin = origin;
            info->rank = found.rank;
            info->peers = found.peers;
            info->size = found.size;
            info->name[0] = '\0';
            store_relaxed(&info->collectives, 0);
            store_relaxed(&info->last_collective, NULL);
            store_relaxed(&info->last_send, 0);
            store_relaxed(&info->handle, comm);
            store_release(&info->is_freed, false); /* pairs with mfi_comm_note */
        }
        pthread_mutex_unlock(&mutex);
    }
    free(found.world);
    return info;
}

static void read_name(MPI_Comm comm, struct comm_info *info)
{
    char name[MPI_MAX_OBJECT_NAME] = "";
    PMPI_Comm_get_name(comm, name, &(int){0});
    pthread_mutex_lock(&mutex);
    memcpy(info->name, name, sizeof name);
    pthread_mutex_unlock(&mutex);
}

/* A communicator is usually named between its making and its first use, so this reads the name. */
static NOINLINE struct comm_info *note_slowly(MPI_Comm comm)
{
    if (comm == MPI_COMM_NULL)
        return NULL;
    pthread_mutex_lock(&mutex);
    struct comm_info *info = find(comm);
    bool is_known = info && !load_relaxed(&info->is_freed);
    pthread_mutex_unlock(&mutex);
    if (!is_known)
        info = add(comm, comm == MPI_COMM_WORLD || comm == MPI_COMM_SELF ? "MPI_Init" : NULL,
                   comm == MPI_COMM_SELF);
    if (info) {
        read_name(comm, info);
        store_release(place_in_cache(comm), info);
    }
    return info;
}

struct comm_info *mfi_comm_note(MPI_Comm comm)
{
    struct comm_info *info = load_acquire(place_in_cache(comm));
    bool is_it = info && !load_acquire(&info->is_freed) && load_relaxed(&info->handle) == comm;
    return likely(is_it) ? info : note_slowly(comm);
}

void mfi_comm_note_made(MPI_Comm made, const char *call, const struct comm_info *parent, int number)
{
    if (made == MPI_COMM_NULL)
        return;
    add(made, call, mix(parent->id, (uint64_t)number));
    store_release(place_in_cache(made), NULL);
}

void mfi_comm_note_name(MPI_Comm comm)
{
    note_slowly(comm);
}

int mfi_comm_count_collective(struct comm_info *info, const char *call)
{
    unsigned number = load_relaxed(&info->collectives) % INT_MAX + 1;
    store_relaxed(&info->collectives, number);
    store_relaxed(&info->last_collective, call);
    return (int)number;
}

void mfi_comm_visit_live(void (*visit)(MPI_Comm comm, int peers, void *arg), void *arg)
{
    pthread_mutex_lock(&visiting);
    pthread_mutex_lock(&mutex);
    for (const struct comm_info *info = entries; info; info = info->next) {
        if (load_relaxed(&info->is_freed))
            continue;
        MPI_Comm comm = load_relaxed(&info->handle);
        int peers = info->peers;
        pthread_mutex_unlock(&mutex);
        visit(comm, peers, arg);
        pthread_mutex_lock(&mutex);
    }
    pthread_mutex_unlock(&mutex);
    pthread_mutex_unlock(&visiting);
}
