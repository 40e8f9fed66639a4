#include "rpc/mailbox_check.h"

#include "rpc/collective.h"
#include "rpc/mailbox.h"

/* FNV-1a, with the name's end. */
static uint64_t add_to_hash(uint64_t hash, const char *name)
{
    do
        hash = (hash ^ (unsigned char)*name) * UINT64_C(0x100000001b3);
    while (*name++);
    return hash;
}

/* "" past the last. */
static const char *name_at(const mfut_rpc *rpc, size_t index)
{
    return index < rpc->mailboxes.count ? rpc->mailboxes.by_name[index]->name : "";
}

static int64_t hash_of_first(const mfut_rpc *rpc, size_t count)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < count && i < rpc->mailboxes.count; i++)
        hash = add_to_hash(hash, name_at(rpc, i));
    return (int64_t)hash;
}

/* Gives the largest of the ranks' hashes and the smallest. */
static int compare(const char *call, int64_t hash, int64_t extremes[2], MPI_Comm comm)
{
    extremes[0] = hash;
    extremes[1] = ~hash;
    int code = mfi_agree_on_largest(call, extremes, 2, comm);
    extremes[1] = ~extremes[1];
    return code;
}

/* The names are sorted, and agree before `index`. So of two that differ there, the earlier is one
 * that the other's rank lacks. */
static int name_difference(const char *call, const mfut_rpc *rpc, size_t index,
                           const int64_t extremes[2], MPI_Comm comm)
{
    struct side {
        int64_t rank;
        int64_t name[(MFUT_RPC_MAX_NAME + 1) / sizeof(int64_t)];
    };
    union {
        struct side sides[2];
        int64_t words[2 * sizeof(struct side) / sizeof(int64_t)];
    } both;
    const int count = sizeof both.words / sizeof *both.words;
    for (int i = 0; i < count; i++)
        both.words[i] = INT64_MIN;
    for (int i = 0; i < 2; i++)
        if (extremes[i] == hash_of_first(rpc, index + 1)) {
            both.sides[i] = (struct side){.rank = rpc->roster.rank};
            memcpy(both.sides[i].name, name_at(rpc, index), strlen(name_at(rpc, index)));
        }
    int code = mfi_agree_on_largest(call, both.words, count, comm);
    if (code)
        return code;
    const char *names[2] = {(const char *)both.sides[0].name, (const char *)both.sides[1].name};
    int has = !names[0][0] || (names[1][0] && strcmp(names[1], names[0]) < 0);
    return fail(
        MFUT_ERR_ARG,
        "%s: rank %d has opened the mailbox \"%s\", and rank %d has not; open the same ones on all",
        call, (int)both.sides[has].rank, names[has], (int)both.sides[!has].rank);
}

int mfi_compare_mailboxes(const char *call, const mfut_rpc *rpc, MPI_Comm comm)
{
    int64_t extremes[2];
    int code = compare(call, hash_of_first(rpc, SIZE_MAX), extremes, comm);
    if (code || extremes[0] == extremes[1])
        return code;
    for (size_t index = 0;; index++) {
        code = compare(call, hash_of_first(rpc, index + 1), extremes, comm);
        if (code || extremes[0] != extremes[1])
            return code ? code : name_difference(call, rpc, index, extremes, comm);
    }
}
