#include "daemon/host/jobs.h"

#include "util/array.h"
#include "util/clock.h"

#include <pthread.h>

enum {
    MAX_IDLE_THREADS = 2,
    STACK_SIZE = 1 << 20,
};

#define PATIENCE_NS (10 * NS_PER_MS)
#define EXIT_PATIENCE_NS (3 * NS_PER_S)

/* One user's waiting jobs. It is never empty. */
struct queue {
    struct account *account;
    TAILQ_HEAD(, job) jobs;
    struct job *last_urgent; /* or NULL */
};

struct jobs {
    pthread_mutex_t lock;
    pthread_cond_t has_work, thread_ended;
    ARRAY(struct queue *) queues; /* in the order of their turns */
    size_t threads, running;
    uint64_t last_start_ns;
    bool is_stopping;
};

/* The first queue whose user may have another thread; or their count. */
static size_t index_of_next(const struct jobs *jobs)
{
    size_t index = 0;
    while (index < jobs->queues.count && !account_has_room(jobs->queues.items[index]->account, RESOURCE_JOB_THREADS))
        index++;
    return index;
}

static struct job *take_next(struct jobs *jobs)
{
    size_t index = index_of_next(jobs);
    if (index == jobs->queues.count)
        return NULL;
    struct queue *queue = jobs->queues.items[index];
    struct job *job = TAILQ_FIRST(&queue->jobs);
    TAILQ_REMOVE(&queue->jobs, job, link);
    if (queue->last_urgent == job)
        queue->last_urgent = NULL;
    ARRAY_REMOVE(&jobs->queues, index);
    if (TAILQ_EMPTY(&queue->jobs))
        free(queue);
    else
        ARRAY_PUSH(&jobs->queues, queue);
    return job;
}

static void *work(void *argument)
{
    struct jobs *jobs = argument;
    pthread_setname_np(pthread_self(), "st-spy-jobs");
    pthread_mutex_lock(&jobs->lock);
    for (;;) {
        struct job *job = take_next(jobs);
        if (!job && (jobs->is_stopping || jobs->threads - jobs->running > MAX_IDLE_THREADS))
            break;
        if (!job) {
            pthread_cond_wait(&jobs->has_work, &jobs->lock);
            continue;
        }
        struct charge thread = {job->account, RESOURCE_JOB_THREADS, 0};
        charge_set(&thread, 1);
        jobs->running++;
        jobs->last_start_ns = monotonic_ns();

        pthread_mutex_unlock(&jobs->lock);
        job->run(job);
        pthread_mutex_lock(&jobs->lock);
        jobs->running--;
        charge_set(&thread, 0);
    }
    jobs->threads--;
    pthread_cond_signal(&jobs->thread_ended);
    pthread_mutex_unlock(&jobs->lock);
    return NULL;
}

/* Whether a job waits that no idle thread is about to take. */
static bool is_held_up(const struct jobs *jobs)
{
    size_t idle = jobs->threads - jobs->running, ready = 0;
    ARRAY_FOREACH (queue, &jobs->queues) {
        bool has_room = account_has_room((*queue)->account, RESOURCE_JOB_THREADS);
        for (struct job *job = TAILQ_FIRST(&(*queue)->jobs); has_room && job && ready <= idle;
             job = TAILQ_NEXT(job, link))
            ready++;
    }
    return ready > idle;
}

static void start_thread_if_held_up(struct jobs *jobs)
{
    if (jobs->threads > jobs->running || !is_held_up(jobs) || monotonic_ns() < jobs->last_start_ns + PATIENCE_NS)
        return;

    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    jobs->threads += pthread_create(&thread, &attributes, work, jobs) == 0;
    pthread_attr_destroy(&attributes);
}

struct jobs *jobs_new(void)
{
    struct jobs jobs = {
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
        .thread_ended = PTHREAD_COND_INITIALIZER,
    };
    return xmemdup(&jobs, sizeof jobs);
}

bool jobs_free(struct jobs *jobs)
{
    if (!jobs)
        return true;
    pthread_mutex_lock(&jobs->lock);
    jobs->is_stopping = true;
    pthread_cond_broadcast(&jobs->has_work);
    for (uint64_t end_ns = monotonic_ns() + EXIT_PATIENCE_NS; jobs->threads && monotonic_ns() < end_ns;) {
        start_thread_if_held_up(jobs);
        struct timespec next = deadline_of(monotonic_ns() + PATIENCE_NS);
        pthread_cond_clockwait(&jobs->thread_ended, &jobs->lock, CLOCK_MONOTONIC, &next);
    }
    bool is_stuck = jobs->threads > 0;
    pthread_mutex_unlock(&jobs->lock);
    if (is_stuck)
        return false;

    ARRAY_FREE(&jobs->queues);
    free(jobs);
    return true;
}

static struct queue *queue_of(struct jobs *jobs, struct account *account)
{
    ARRAY_FOREACH (queue, &jobs->queues) {
        if ((*queue)->account == account)
            return *queue;
    }
    struct queue *queue = xcalloc(1, sizeof *queue);
    queue->account = account;
    TAILQ_INIT(&queue->jobs);
    ARRAY_PUSH(&jobs->queues, queue);
    return queue;
}

void jobs_submit(struct jobs *jobs, struct job *job)
{
    pthread_mutex_lock(&jobs->lock);
    struct queue *queue = queue_of(jobs, job->account);
    if (!job->is_urgent)
        TAILQ_INSERT_TAIL(&queue->jobs, job, link);
    else if (queue->last_urgent)
        TAILQ_INSERT_AFTER(&queue->jobs, queue->last_urgent, job, link);
    else
        TAILQ_INSERT_HEAD(&queue->jobs, job, link);
    if (job->is_urgent)
        queue->last_urgent = job;
    start_thread_if_held_up(jobs);
    pthread_mutex_unlock(&jobs->lock);
    /* Not under the lock, or the woken thread would go back to sleep and lose its turn on the CPU. */
    pthread_cond_signal(&jobs->has_work);
}

bool jobs_check(struct jobs *jobs)
{
    pthread_mutex_lock(&jobs->lock);
    start_thread_if_held_up(jobs);
    bool is_waiting = is_held_up(jobs);
    pthread_mutex_unlock(&jobs->lock);
    return is_waiting;
}
