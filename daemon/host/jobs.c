#include "daemon/host/jobs.h"

#include "util/array.h"
#include "util/clock.h"

#include <pthread.h>

enum {
    MAX_THREADS = 16,
    MAX_WAITING = 65536,
    STACK_SIZE = 1 << 20,
};

#define PATIENCE_NS (10 * NS_PER_MS)
#define EXIT_PATIENCE_S 3

struct job {
    job_function *function;
    uint32_t argument;
    uint64_t submitted_ns;
};

struct jobs {
    void *context;
    pthread_mutex_t lock;
    pthread_cond_t has_work, thread_ended;
    ARRAY(struct job) waiting, running;
    size_t threads;
    uint64_t last_start_ns;
    bool is_stopping;
};

static bool is_same(const struct job *a, const struct job *b)
{
    return a->function == b->function && a->argument == b->argument;
}

static size_t index_of_running(const struct jobs *jobs, const struct job *job)
{
    size_t index = 0;
    while (index < jobs->running.count && !is_same(&jobs->running.items[index], job))
        index++;
    return index;
}

static size_t index_of_next(const struct jobs *jobs)
{
    size_t index = 0;
    while (index < jobs->waiting.count && index_of_running(jobs, &jobs->waiting.items[index]) < jobs->running.count)
        index++;
    return index;
}

static void *work(void *argument)
{
    struct jobs *jobs = argument;
    pthread_setname_np(pthread_self(), "st-spy-jobs");
    pthread_mutex_lock(&jobs->lock);
    while (!jobs->is_stopping) {
        size_t next = index_of_next(jobs);
        if (next == jobs->waiting.count) {
            if (jobs->threads - jobs->running.count > 2)
                break;
            pthread_cond_wait(&jobs->has_work, &jobs->lock);
            continue;
        }
        struct job job = jobs->waiting.items[next];
        ARRAY_REMOVE(&jobs->waiting, next);
        ARRAY_PUSH(&jobs->running, job);
        jobs->last_start_ns = monotonic_ns();
        pthread_mutex_unlock(&jobs->lock);
        job.function(jobs->context, job.argument);
        pthread_mutex_lock(&jobs->lock);
        ARRAY_REMOVE(&jobs->running, index_of_running(jobs, &job));
    }
    jobs->threads--;
    pthread_cond_signal(&jobs->thread_ended);
    pthread_mutex_unlock(&jobs->lock);
    return NULL;
}

static void start_thread_if_held_up(struct jobs *jobs)
{
    bool all_are_busy = jobs->threads == jobs->running.count && index_of_next(jobs) < jobs->waiting.count;
    if (!all_are_busy || jobs->threads == MAX_THREADS || monotonic_ns() < jobs->last_start_ns + PATIENCE_NS)
        return;
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    jobs->threads += pthread_create(&thread, &attributes, work, jobs) == 0;
    pthread_attr_destroy(&attributes);
}

struct jobs *jobs_new(void *context)
{
    struct jobs jobs = {
        .context = context,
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
    struct timespec deadline = {.tv_sec = time(NULL) + EXIT_PATIENCE_S};
    pthread_mutex_lock(&jobs->lock);
    jobs->is_stopping = true;
    pthread_cond_broadcast(&jobs->has_work);
    while (jobs->threads && pthread_cond_timedwait(&jobs->thread_ended, &jobs->lock, &deadline) == 0) {
    }
    bool is_stuck = jobs->threads > 0;
    pthread_mutex_unlock(&jobs->lock);
    if (is_stuck)
        return false;
    ARRAY_FREE(&jobs->waiting);
    ARRAY_FREE(&jobs->running);
    free(jobs);
    return true;
}

static void submit(struct jobs *jobs, job_function *function, uint32_t argument, bool is_urgent)
{
    struct job job = {function, argument, monotonic_ns()};
    pthread_mutex_lock(&jobs->lock);
    size_t index = 0;
    while (index < jobs->waiting.count && !is_same(&jobs->waiting.items[index], &job))
        index++;
    if (index < jobs->waiting.count && is_urgent) {
        job = jobs->waiting.items[index];
        ARRAY_REMOVE(&jobs->waiting, index);
    }
    if (!jobs->is_stopping && jobs->waiting.count < MAX_WAITING && (is_urgent || index == jobs->waiting.count)) {
        ARRAY_INSERT(&jobs->waiting, is_urgent ? 0 : index, job);
        start_thread_if_held_up(jobs);
        pthread_cond_signal(&jobs->has_work);
    }
    pthread_mutex_unlock(&jobs->lock);
}

void jobs_submit(struct jobs *jobs, job_function *function, uint32_t argument)
{
    submit(jobs, function, argument, false);
}

void jobs_submit_first(struct jobs *jobs, job_function *function, uint32_t argument)
{
    submit(jobs, function, argument, true);
}

bool jobs_check(struct jobs *jobs)
{
    pthread_mutex_lock(&jobs->lock);
    start_thread_if_held_up(jobs);
    bool are_waiting = index_of_next(jobs) < jobs->waiting.count && jobs->threads == jobs->running.count;
    pthread_mutex_unlock(&jobs->lock);
    return are_waiting;
}

bool jobs_pending(struct jobs *jobs, job_function *function, uint64_t before_ns)
{
    bool is_pending = false;
    pthread_mutex_lock(&jobs->lock);
    ARRAY_FOREACH (job, &jobs->waiting)
        is_pending |= job->function == function && job->submitted_ns < before_ns;
    ARRAY_FOREACH (job, &jobs->running)
        is_pending |= job->function == function && job->submitted_ns < before_ns;
    pthread_mutex_unlock(&jobs->lock);
    return is_pending;
}
