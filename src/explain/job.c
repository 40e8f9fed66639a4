#include "explain/job.h"

#include "explain/text.h"

#include <stdlib.h>

enum {
    MOST_JOBS = 64,
    /* In milliseconds: how far two machines' clocks may differ, and how often a stalled rank
     * renews its file, unless the watchdog's time is longer. */
    CLOCK_SKEW = 60000,
    RENEWAL = 30000
};

static int latest_first(const void *a, const void *b)
{
    const struct report *x = *(struct report *const *)a;
    const struct report *y = *(struct report *const *)b;
    ORDER_BY(y->started, x->started);
    ORDER_BY(y->written, x->written);
    ORDER_BY(x->rank, y->rank);
    return 0;
}

/* Not every launcher names its job. But all ranks have started before any passes MPI_Init. */
static bool is_of_same_job(const struct report *report, const struct report *last_to_start)
{
    int64_t skew = report->host == last_to_start->host ? 0 : CLOCK_SKEW;
    return report->job == last_to_start->job && report->size == last_to_start->size &&
           report->written + skew >= last_to_start->started;
}

static int count_below(report_list reports, int size)
{
    int count = 0;
    for (int i = 0; i < reports.count; i++)
        count += reports.of[i]->rank < size;
    return count;
}

/* A job removes the files of its own ranks as it starts, so those of a larger job before it may
 * outnumber its own. An earlier job wins only if it has more files of the ranks that both have. */
static const struct report *choose_job(report_list reports)
{
    report_list jobs[MOST_JOBS] = {0};
    int count = 0;
    int best = 0;
    for (int i = 0; i < reports.count; i++) {
        int job = 0;
        while (job < count && !is_of_same_job(reports.of[i], jobs[job].of[0]))
            job++;
        if (job == MOST_JOBS)
            continue;
        count += job == count;
        APPEND(jobs[job], reports.of[i]);
    }
    for (int job = 1; job < count; job++)
        if (count_below(jobs[job], jobs[best].of[0]->size) >
            count_below(jobs[best], jobs[job].of[0]->size))
            best = job;
    return count ? jobs[best].of[0] : NULL;
}

/* Communicators of unknown origin with the same members differ only in their names. */
static void join_comm(struct comm_use *use)
{
    static int count;
    char key[512];
    (void)snprintf(key, sizeof key, "comm %.64s %.400s", use->id, use->origin[0] ? "" : use->name);
    void **place = attachment_of(printable(key));
    if (!*place) {
        *place = ALLOCATE(1, struct comm);
        *(struct comm *)*place = (struct comm){count++, use->name, use->origin, NULL};
    }
    use->comm = *place;
    if (!use->comm->name[0])
        use->comm->name = use->name;
    if (!use->comm->with_members && use->members.count)
        use->comm->with_members = use;
}

static bool is_stale(const struct report *report, const struct report *newest)
{
    int64_t renewal = report->watchdog > RENEWAL ? report->watchdog : RENEWAL;
    return !report->is_finalized && newest->written - report->written > 3 * renewal + CLOCK_SKEW;
}

static void add_rank(struct job *job, struct report *report)
{
    struct report **place = &job->ranks[report->rank].report;
    if (*place) {
        struct report *other = *place;
        *place = report->written > other->written ? report : other;
        leave_out((*place == report ? other : report)->path,
                  "rank %d has a file that is as new, %s", report->rank, printable((*place)->path));
        return;
    }
    *place = report;
    job->reports++;
}

struct job join_reports(report_list reports)
{
    SORT(reports, latest_first);
    const struct report *last = choose_job(reports);
    if (!last)
        return (struct job){0};
    struct job job = {last->size, 0, ALLOCATE(last->size, struct rank), last};
    report_list own = {0};
    for (int i = 0; i < reports.count; i++) {
        struct report *report = reports.of[i];
        if (report->started <= last->started && is_of_same_job(report, last)) {
            APPEND(own, report);
            job.newest = report->written > job.newest->written ? report : job.newest;
        } else {
            leave_out(report->path, "%s job (\"%s\", %d ranks)",
                      report->written < last->started ? "stale, from an earlier" : "from another",
                      report->program, report->size);
        }
    }
    for (int i = 0; i < own.count; i++)
        if (is_stale(own.of[i], job.newest))
            leave_out(own.of[i]->path, "stale: rank %d last renewed it %lld s before the newest",
                      own.of[i]->rank,
                      (long long)(job.newest->written - own.of[i]->written) / 1000);
        else
            add_rank(&job, own.of[i]);
    for (int rank = 0; rank < job.size; rank++)
        for (int i = 0; job.ranks[rank].report && i < job.ranks[rank].report->comms.count; i++)
            join_comm(&job.ranks[rank].report->comms.of[i]);
    return job;
}

rank_list members_of(const struct comm *comm)
{
    rank_list members = {0};
    for (int i = 0; comm->with_members && i < comm->with_members->members.count; i++) {
        struct run run = comm->with_members->members.of[i];
        for (int j = 0; j < run.count; j++)
            APPEND(members, run.first + j * run.step);
    }
    return members;
}

const struct comm_use *use_of(const struct report *report, const struct comm *comm)
{
    const struct comm_use *found = NULL;
    for (int i = 0; report && i < report->comms.count; i++) {
        const struct comm_use *use = &report->comms.of[i];
        if (use->comm == comm && (!found || use->collectives > found->collectives))
            found = use;
    }
    return found;
}
