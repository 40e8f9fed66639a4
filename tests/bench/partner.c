#include "partner.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

static pthread_t partner;
static cpu_set_t allowed;

/* The semaphores hand the job over and back. No job ends the thread. */
static sem_t job_given, job_done;
static workload *job;
static int job_items;

static void take(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue; /* a signal interrupted it */
}

static void *serve(void *unused)
{
    (void)unused;
    for (take(&job_given); job; take(&job_given)) {
        job(job_items);
        sem_post(&job_done);
    }
    return NULL;
}

static void confine(pthread_t thread, const cpu_set_t *cpus)
{
    if (pthread_setaffinity_np(thread, sizeof *cpus, cpus) != 0)
        die("cannot bind a thread");
}

/* Binds to the first allowed CPU from `cpu` on, and gives that. */
static int bind_from(pthread_t thread, int cpu)
{
    cpu_set_t one;
    while (!CPU_ISSET(cpu, &allowed))
        cpu++;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    confine(thread, &one);
    return cpu;
}

bool start_partner(const char *row_name)
{
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < 2) {
        print_left_out(row_name, "it needs two CPUs");
        return false;
    }
    sem_init(&job_given, 0, 0);
    sem_init(&job_done, 0, 0);
    if (pthread_create(&partner, NULL, serve, NULL) != 0)
        die("cannot start a thread");
    bind_from(partner, bind_from(pthread_self(), 0) + 1);
    return true;
}

void stop_partner(void)
{
    job = NULL;
    sem_post(&job_given);
    pthread_join(partner, NULL);
    sem_destroy(&job_given);
    sem_destroy(&job_done);
    confine(pthread_self(), &allowed);
}

void run_on_both_threads(workload *ours, workload *partners, int items)
{
    job = partners;
    job_items = items;
    sem_post(&job_given);
    ours(items);
    take(&job_done);
}
