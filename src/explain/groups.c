#include "explain/groups.h"

#include "explain/activity.h"

#include <stdlib.h>
#include <string.h>

static bool is_wildcard(const struct wait *wait)
{
    return (wait->kind == RECEIVE || wait->kind == CALL) && wait->peer == ANY;
}

/* Equal for the waits of one group. */
static int compare_groups(const struct wait *x, const struct wait *y)
{
    ORDER_BY(x->use->comm->index, y->use->comm->index);
    ORDER_BY(is_wildcard(x) ? RECEIVE : x->kind, is_wildcard(y) ? RECEIVE : y->kind);
    if (x->kind == COLLECTIVE)
        ORDER_BY(x->number, y->number);
    return x->kind == MEETING ? strcmp(x->what, y->what) : 0;
}

static int by_group_and_rank(const void *a, const void *b)
{
    const struct wait *x = *(struct wait *const *)a;
    const struct wait *y = *(struct wait *const *)b;
    int order = compare_groups(x, y);
    return order ? order : x->rank - y->rank;
}

/* MPI_Bcast matches MPI_Bcast_c. */
static bool is_same_call(const char *a, const char *b)
{
    size_t length = 0;
    while (a[length] && a[length] == b[length])
        length++;
    return (!a[length] || strcmp(a + length, "_c") == 0) &&
           (!b[length] || strcmp(b + length, "_c") == 0);
}

static const struct wait *wait_in(const struct job *job, int rank, const struct group *group)
{
    FOR_EACH_WAIT(wait, job->ranks[rank].report)
        if (wait->group == group)
            return wait;
    return NULL;
}

/* `left` are the ranks whose last collective had this one's number, and that are not in it. */
static void compare_calls(const struct job *job, struct group *group, rank_list left)
{
    rank_list ranks[2] = {0};
    const char *calls[2] = {group->wait->what, NULL};
    for (int i = 0; i < group->waiters.count + left.count; i++) {
        int rank = i < left.count ? left.of[i] : group->waiters.of[i - left.count];
        const struct wait *wait = wait_in(job, rank, group);
        const struct comm_use *use = use_of(job->ranks[rank].report, group->comm);
        const char *call = wait ? wait->what : use ? use->last_collective : "";
        if (!call[0])
            continue;
        bool differs = !is_same_call(call, calls[0]);
        calls[differs] = calls[differs] ? calls[differs] : call;
        APPEND(ranks[differs], rank);
    }
    bool fewer = ranks[1].count <= ranks[0].count;
    group->odd = ranks[fewer];
    group->odd_call = calls[fewer];
    group->usual_call = calls[!fewer];
}

/* The groups are a communicator's collectives, in order. A rank is absent from the first that it
 * has not entered, and each later one waits for that one. */
static void fill_collectives(const struct job *job, group_list groups, rank_list members)
{
    rank_list *left = ALLOCATE(groups.count, rank_list);
    for (int i = 0; i < members.count; i++) {
        const struct comm_use *use = use_of(job->ranks[members.of[i]].report, groups.of[0]->comm);
        int entered = use ? use->collectives : 0;
        int next = 0;
        for (int end = groups.count; next < end;) {
            int middle = next + (end - next) / 2;
            if (groups.of[middle]->wait->number <= entered)
                next = middle + 1;
            else
                end = middle;
        }
        if (next < groups.count)
            APPEND(groups.of[next]->absent, members.of[i]);
        if (next > 0 && groups.of[next - 1]->wait->number == entered &&
            !wait_in(job, members.of[i], groups.of[next - 1]))
            APPEND(left[next - 1], members.of[i]);
    }
    for (int i = 0; i < groups.count; i++) {
        if (i > 0 && (groups.of[i - 1]->absent.count || groups.of[i - 1]->earlier))
            groups.of[i]->earlier = groups.of[i - 1];
        compare_calls(job, groups.of[i], left[i]);
    }
}

/* A fence also waits for the calls and the handlers of the ranks that are in it. */
static bool holds_up_meeting(const struct rank *rank)
{
    bool holds = !rank->report->is_driven;
    FOR_EACH_WAIT(wait, rank->report)
        if (wait->kind == CALL || wait->kind == PROMISE) {
            wait->blocks = rank->activity >= POLLING;
            holds = true;
        }
    return holds;
}

static void find_slow_ranks(const struct job *job, struct group *group)
{
    for (int i = 0; !group->absent.count && !group->earlier && i < group->waiters.count; i++) {
        const struct rank *rank = &job->ranks[group->waiters.of[i]];
        if (rank->activity < POLLING || (group->wait->kind == MEETING && holds_up_meeting(rank)))
            APPEND(group->slow, group->waiters.of[i]);
    }
}

/* For the groups of one communicator. */
static void fill_groups(const struct job *job, group_list groups)
{
    rank_list members = members_of(groups.of[0]->comm);
    group_list collectives = {0};
    for (int i = 0; i < groups.count; i++) {
        struct group *group = groups.of[i];
        if (!group->wait)
            group->absent = members;
        else if (group->wait->kind == COLLECTIVE)
            APPEND(collectives, group);
        else
            for (int j = 0; j < members.count; j++)
                if (!wait_in(job, members.of[j], group))
                    APPEND(group->absent, members.of[j]);
    }
    if (collectives.count)
        fill_collectives(job, collectives, members);
    for (int i = 0; i < groups.count; i++)
        if (groups.of[i]->wait)
            find_slow_ranks(job, groups.of[i]);
}

static struct group *add_group(const struct job *job, group_list *groups)
{
    struct group *group = ALLOCATE(1, struct group);
    group->node = job->size + groups->count;
    APPEND(*groups, group);
    return group;
}

group_list find_groups(const struct job *job)
{
    group_list groups = {0};
    LIST(struct wait *) waits = {0};
    struct group *group = add_group(job, &groups);
    for (int rank = 0; rank < job->size; rank++) {
        APPEND(group->absent, rank);
        FOR_EACH_WAIT(wait, job->ranks[rank].report)
            if (is_wildcard(wait) || wait->kind == COLLECTIVE || wait->kind == MEETING)
                APPEND(waits, wait);
    }
    SORT(waits, by_group_and_rank);
    for (int i = 0; i < waits.count; i++) {
        struct wait *wait = waits.of[i];
        bool is_first = i == 0 || compare_groups(waits.of[i - 1], wait) != 0;
        if (is_first) {
            group = add_group(job, &groups);
            group->comm = wait->use->comm;
            group->wait = is_wildcard(wait) ? NULL : wait;
        }
        if (is_first || waits.of[i - 1]->rank != wait->rank)
            APPEND(group->waiters, wait->rank);
        wait->group = group;
    }
    for (int first = 1, end = 1; first < groups.count; first = end) {
        while (end < groups.count && groups.of[end]->comm == groups.of[first]->comm)
            end++;
        fill_groups(job, (group_list){groups.of + first, end - first});
    }
    return groups;
}
