#include "explain/print.h"

#include <limits.h>
#include <string.h>
#include <time.h>

/* What fits on one screen. */
enum {
    CAUSES_SHOWN = 3,
    LINES_OF_CAUSE = 4,
    LINES_OF_OTHERS = 4,
    STEPS_SHOWN = 6,
    FAILURES_SHOWN = 2
};

static int limit(const struct page *page, int most)
{
    return page->shows_all ? INT_MAX : most;
}

static void say_group(const struct page *page, const struct group *group)
{
    say(page, "%s on ", group->wait->what);
    say_comm(page, group->comm);
}

static void say_near_miss(const struct page *page, const struct cause *cause)
{
    const struct wait *receive = cause->wait;
    const struct wait *message = cause->other;
    const char *sends = message->has_arrived ? "has sent" : "sends";
    say(page, "wrong %s. Rank %d waits for ",
        cause->kind == WRONG_TAG    ? "tag"
        : cause->kind == WRONG_COMM ? "communicator"
                                    : "peer",
        receive->rank);
    if (receive->tag == ANY)
        say(page, "any tag");
    else
        say(page, "tag %d", receive->tag);
    if (receive->peer == ANY)
        say(page, " from any rank on ");
    else
        say(page, " from rank %d on ", receive->peer);
    say_comm(page, receive->use->comm);
    say(page, ", but rank %d %s ", message->rank, sends);
    if (cause->kind == WRONG_TAG) {
        say(page, "tag %d", message->tag);
    } else if (cause->kind == WRONG_COMM) {
        say(page, "it on ");
        say_comm(page, message->use->comm);
    } else if (cause->kind == WRONG_DESTINATION) {
        say(page, "it to rank %d", message->peer);
    } else {
        say(page, "it instead");
    }
}

/* A rank that waits for a message may well have the collective ahead of it. */
static void say_skipped(const struct page *page, const struct cause *cause)
{
    const struct group *group = cause->group;
    const struct wait *wait = page->job->ranks[cause->rank].shown;
    if (wait && wait->kind <= SEND)
        say(page, "a missing %s, or ", wait->kind == SEND ? "receive" : "message");
    say(page, "a %s %s. Rank %d %s entered ",
        cause->certainty == STUCK ? "skipped" : "late or skipped",
        strstr(group->wait->what, "fence") ? "fence" : "collective", cause->rank,
        cause->certainty == STUCK ? "never" : "has not");
    say_group(page, group);
    say(page, ", in which ");
    say(page, " wait%s", say_ranks(page, group->waiters) ? "" : "s");
}

static void say_mixed(const struct page *page, const struct group *group)
{
    say(page, "a skipped or mismatched collective. As collective %d on ", group->wait->number);
    say_comm(page, group->comm);
    say(page, ", ");
    say_ranks(page, group->odd);
    say(page, " called %s, and the others %s", group->odd_call, group->usual_call);
}

static bool is_callee(const struct cause *cause)
{
    return cause->other && cause->other->kind == CALL;
}

static void say_cause(const struct page *page, const struct cause *cause)
{
    const struct rank *rank = &page->job->ranks[cause->rank];

    switch (cause->kind) {
    case WRONG_TAG:
    case WRONG_COMM:
    case WRONG_SOURCE:
    case WRONG_DESTINATION:
        say_near_miss(page, cause);
        break;
    case MIXED_COLLECTIVES:
        say_mixed(page, cause->group);
        break;
    case NOT_DRIVING:
        say(page, "no progress. Rank %d is in %s, which %s", cause->rank, rank->report->call,
            is_callee(cause) ? "serves no remote calls" : "does not drive its futures");
        break;
    case FULL_THROTTLE:
        say(page,
            "a full throttle. The work that holds its slots on rank %d waits for another rank, and "
            "keeps more work queued",
            cause->rank);
        if (cause->wait->label[0])
            say(page, " (\"%s\")", cause->wait->label);
        break;
    case UNSET_PROMISE:
        say(page, "rank %d waits for ", cause->rank);
        say_wait(page, cause->wait);
        break;
    case SKIPPED_COLLECTIVE:
        say_skipped(page, cause);
        break;
    case CYCLE:
        if (sorted_ranks(cause->ranks).count == 1) {
            say(page, "a cycle of waits. Rank %d waits for itself", cause->rank);
            break;
        }
        say(page, "a cycle of waits among ");
        say_ranks(page, cause->ranks);
        break;
    case LEFT_EARLY:
        say(page, "rank %d has finalized, though another rank still waits for it", cause->rank);
        break;
    case BUSY:
        say(page, "rank %d is %s%s", cause->rank,
            rank->report->is_moving ? "busy" : "busy computing",
            is_callee(cause) ? ", and has not answered a remote call" : "");
        break;
    case NO_REPORT:
        say(page,
            "rank %d wrote no report: it is busy computing, is in a call that mfut does not "
            "see, or has ended",
            cause->rank);
        break;
    case OPAQUE_WAIT:
        say(page,
            "rank %d waits for something that is under way, or that its report cannot tie to "
            "another rank",
            cause->rank);
        break;
    case LONG_COLLECTIVE:
        say(page, "no rank is known to be missing from ");
        say_group(page, cause->group);
        say(page, ". It takes long, or their arguments differ");
        break;
    }
    say(page, ".");
}

void print_headline(const struct page *page, cause_list causes)
{
    if (causes.count == 0) {
        say(page, "No cause found: no rank that reported is waiting for another.");
        return;
    }
    say(page, "%s cause: ", causes.of[0].certainty == ASIDE ? "Possible" : "Likely");
    say_cause(page, &causes.of[0]);
}

/* The largest fold is always among those shown. */
static void print_ranks(const struct page *page, rank_list ranks, int most)
{
    most = limit(page, most);
    fold_list folds = fold_ranks(page->job, ranks, most);
    rank_list hidden = {0};
    for (int i = 0; i < folds.count; i++) {
        if (folds.count > most && i >= most - 2 && i < folds.count - 1) {
            for (int j = 0; j < folds.of[i].count; j++)
                APPEND(hidden, folds.of[i].of[j]);
            continue;
        }
        say(page, "  ");
        say_activity(page, folds.of[i]);
        say(page, "\n");
    }
    if (hidden.count) {
        say(page, "  ");
        say_ranks(page, hidden);
        say(page, " do other things; --all shows them\n");
    }
}

static void print_cycle(const struct page *page, const struct graph *graph,
                        const struct cause *cause)
{
    rank_list cycle = cycle_through(graph, cause->rank);
    if (cycle.count == 0)
        return;
    say(page, "  %s: ", cause->is_deadlock ? "Deadlock" : "These wait for each other");
    for (int i = 0; i < cycle.count; i++) {
        const struct group *group = graph->nodes[cycle.of[i]].group;
        if (i >= limit(page, STEPS_SHOWN) - 1 && i < cycle.count - 1)
            say(page, "%s", i == STEPS_SHOWN - 1 ? "... -> " : "");
        else if (group)
            say(page, "%s -> ", group->wait ? group->wait->what : "any rank");
        else
            say(page, "rank %d -> ", cycle.of[i]);
    }
    say(page, "rank %d%s\n", cause->rank,
        cause->is_deadlock && page->job->ranks[cause->rank].report->has_threads
            ? ", unless another thread of the program steps in"
            : "");
}

static void print_waiter(const struct page *page, const struct cause *cause)
{
    if (cause->group) {
        say(page, "  ");
        say(page, " wait%s for it in ", say_ranks(page, cause->group->waiters) ? "" : "s");
        say_group(page, cause->group);
        say(page, "\n");
    } else if (cause->other) {
        say(page, "  rank %d waits for it: ", cause->other->rank);
        say_wait(page, cause->other);
        say(page, "\n");
    }
}

static void print_members_if_unnamed(const struct page *page, const struct comm *comm)
{
    if (comm->name[0] || !comm->with_members)
        return;
    say(page, "  ");
    say_comm(page, comm);
    say(page, " has ");
    say_ranks(page, members_of(comm));
    say(page, "; MPI_Comm_set_name would name it\n");
}

static void print_details(const struct page *page, const struct graph *graph,
                          const struct cause *cause)
{
    const struct report *report = page->job->ranks[cause->rank].report;
    bool names_one_rank =
        cause->kind != CYCLE && cause->kind != MIXED_COLLECTIVES && cause->kind != LONG_COLLECTIVE;
    if (names_one_rank && sorted_ranks(cause->ranks).count > 1) {
        say(page, " The same goes for ");
        say_ranks(page, cause->ranks);
        say(page, ".");
    }
    say(page, "\n");
    if (cause->kind != NO_REPORT)
        print_ranks(page, cause->involved, LINES_OF_CAUSE);
    if (cause->kind == BUSY || cause->kind == UNSET_PROMISE)
        say(page, "  rank %d is process %lld on %s\n", cause->rank, (long long)report->pid,
            report->host);
    if (cause->kind == UNSET_PROMISE || (cause->kind > CYCLE && cause->kind != LONG_COLLECTIVE))
        print_waiter(page, cause);
    if (cause->group)
        print_members_if_unnamed(page, cause->group->comm);
    else if (cause->wait && cause->wait->use)
        print_members_if_unnamed(page, cause->wait->use->comm);
    print_cycle(page, graph, cause);
    if (cause->kind == NOT_DRIVING)
        say(page, "  Call mfut_drive_collectives, or set MFUT_PROGRESS=thread under "
                  "MPI_THREAD_MULTIPLE.\n");
    if (cause->kind == FULL_THROTTLE)
        say(page, "  What one side has queued may be what the other's slots wait for. Throttle "
                  "sends and receives apart.\n");
}

/* The failures of the ranks at fault come first. */
static void print_failures(const struct page *page)
{
    int count = 0;
    for (int of_cause = 1; of_cause >= 0; of_cause--)
        for (const struct rank *rank = page->job->ranks; rank < page->job->ranks + page->job->size;
             rank++)
            for (int i = 0;
                 rank->report && rank->is_cause == of_cause && i < rank->report->failures.count;
                 i++)
                if (count++ < limit(page, FAILURES_SHOWN))
                    say(page, "%s  rank %d: %s\n",
                        count == 1 ? "Already failed, in collections that still wait:\n" : "",
                        rank->report->rank, rank->report->failures.of[i]);
    if (count > limit(page, FAILURES_SHOWN))
        say(page, "  and %d more\n", count - FAILURES_SHOWN);
}

static void print_others(const struct page *page, const struct graph *graph, const bool is_shown[])
{
    rank_list others[2] = {0};
    for (int rank = 0; rank < page->job->size; rank++)
        if (!is_shown[rank])
            APPEND(others[graph->nodes[rank].edge_count == 0], rank);
    for (int i = 0; i < 2; i++)
        if (others[i].count) {
            say(page, "%s:\n", i ? "Other ranks" : "Bystanders, which wait for other ranks");
            print_ranks(page, others[i], LINES_OF_OTHERS);
        }
}

/* The time shows if all that there is was left by an earlier job. */
static void print_source(const struct page *page)
{
    const struct job *job = page->job;
    const struct tm *written = localtime(&(time_t){job->newest->written / 1000});
    char when[64] = "";
    if (written)
        (void)strftime(when, sizeof when, " at %F %T", written);
    say(page, "%d of %d ranks of \"%s\" reported%s, with MFUT_WATCHDOG=%g.\n", job->reports,
        job->size, job->newest->program, when, (double)job->newest->watchdog / 1000);
}

void print_text(const struct page *page, const struct graph *graph, cause_list causes)
{
    const struct job *job = page->job;
    bool *is_shown = ALLOCATE(job->size, bool);
    print_headline(page, causes);
    say(page, "%s", causes.count ? "" : "\n");
    for (int i = 0; i < causes.count; i++) {
        const struct cause *cause = &causes.of[i];
        bool is_detailed =
            i < limit(page, CAUSES_SHOWN - 1) && (i == 0 || cause->certainty != ASIDE);
        if (i > 0 && i < limit(page, CAUSES_SHOWN)) {
            say(page, "%s: ", cause->certainty == ASIDE ? "Perhaps also" : "Also");
            say_cause(page, cause);
            say(page, "%s", is_detailed ? "" : "\n");
        }
        if (is_detailed)
            print_details(page, graph, cause);
        for (int j = 0; (is_detailed || cause->certainty != ASIDE) && j < cause->involved.count;
             j++)
            is_shown[cause->involved.of[j]] = true;
    }
    if (causes.count > limit(page, CAUSES_SHOWN))
        say(page, "%d more may be causes; --all shows them.\n", causes.count - CAUSES_SHOWN);
    if (causes.count == 0 || causes.of[0].certainty != STUCK)
        say(page, "The job may only be slow.\n");
    print_failures(page);
    print_others(page, graph, is_shown);
    print_source(page);
}
