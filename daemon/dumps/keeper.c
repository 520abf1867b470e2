/* One thread wakes once an interval and goes over the VMs, one at a time. Each dump is a job, so that a VM whose memory
 * stalls can be left behind. Where the host's budget does not reach, the users who have cost least come first. */
#include "daemon/dumps/keeper.h"

#include "daemon/dumps/budget.h"
#include "daemon/engine/inspection.h"
#include "daemon/engine/jobs.h"

#include <errno.h>
#include <pthread.h>
#include <sys/eventfd.h>

enum {
    VM_PARTS = 2000,  /* 0.05% of a core */
    HOST_PARTS = 200, /* 0.5% */
};

/* A younger VM is mostly starting up, or will soon be gone. */
#define MIN_AGE_NS (10 * NS_PER_S)
#define CPU_LIMIT_NS (3 * NS_PER_S)
#define TIME_LIMIT_NS (10 * NS_PER_S)
#define STALL_NS (TIME_LIMIT_NS + 5 * NS_PER_S)

struct kept_vm {
    char id[VM_ID_SIZE];
    uint32_t uid;
    struct cog_process_finder *finder; /* the job's alone while it runs */
    struct budget budget;
    uint64_t last_round; /* in which it was dumped */
    bool is_listed, is_being_dumped;
};

struct dump_keeper {
    struct engine *engine;
    struct history *history;
    uint64_t interval_ns;
    struct jobs *jobs;
    pthread_t thread;
    int stop_fd;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct map vms;          /* by a serial number */
    struct map user_budgets; /* `spent_until_ns` by uid; they only set the order */
    struct budget host_budget;
    uint32_t last_serial;
    uint64_t round;
    bool is_stopping;
};

static bool take(struct dump_keeper *keeper, struct kept_vm *vm, struct dump *dump, struct vm_info *info)
{
    AUTO_INSPECTION struct inspection inspection = {0};
    if (inspection_open_heap(&inspection, keeper->engine, vm->id, NULL) < 0)
        return false;
    inspection_allow(&inspection,
                     &(struct patience){monotonic_ns() + TIME_LIMIT_NS,
                                        clock_ns(CLOCK_THREAD_CPUTIME_ID) + CPU_LIMIT_NS, &keeper->stop_fd});
    *info = inspection.info;
    return dump_take(dump, &inspection, vm->finder, NULL) == 0;
}

static void charge(struct dump_keeper *keeper, struct kept_vm *vm, uint64_t cost_ns)
{
    uint64_t now_ns = monotonic_ns();
    struct budget user_budget = {map_get(&keeper->user_budgets, vm->uid)};
    budget_charge(&vm->budget, cost_ns, VM_PARTS, now_ns);
    budget_charge(&keeper->host_budget, cost_ns, HOST_PARTS, now_ns);
    budget_charge(&user_budget, cost_ns, HOST_PARTS, now_ns);
    map_put(&keeper->user_budgets, vm->uid, user_budget.spent_until_ns);
    log_debug("dumped %s for history in %.2f ms of CPU time", vm->id, (double)cost_ns / NS_PER_MS);
}

static void dump_job(void *context, uint32_t serial)
{
    struct dump_keeper *keeper = context;
    uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    pthread_mutex_lock(&keeper->lock);
    struct kept_vm *vm = map_get_pointer(&keeper->vms, serial);
    pthread_mutex_unlock(&keeper->lock);

    struct dump dump = {0};
    struct vm_info info;
    bool is_taken = take(keeper, vm, &dump, &info);

    pthread_mutex_lock(&keeper->lock);
    if (is_taken && !keeper->is_stopping)
        history_add_dump(keeper->history, &info, &dump);
    dump_free(&dump);
    charge(keeper, vm, clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
    vm->is_being_dumped = false;
    pthread_cond_broadcast(&keeper->changed);
    pthread_mutex_unlock(&keeper->lock);
}

static struct kept_vm *find_or_add(struct dump_keeper *keeper, const char *id)
{
    MAP_FOREACH (entry, &keeper->vms) {
        if (strcmp(((struct kept_vm *)entry->pointer)->id, id) == 0)
            return entry->pointer;
    }
    struct kept_vm *vm = xcalloc(1, sizeof *vm);
    memcpy(vm->id, id, sizeof vm->id);
    vm->finder = cog_process_finder_new();
    map_put_pointer(&keeper->vms, ++keeper->last_serial, vm);
    return vm;
}

static void forget_unlisted(struct dump_keeper *keeper)
{
    struct map kept = {0};
    MAP_FOREACH (entry, &keeper->vms) {
        struct kept_vm *vm = entry->pointer;
        if (vm->is_listed || vm->is_being_dumped) {
            map_put_pointer(&kept, entry->key, vm);
        } else {
            cog_process_finder_free(vm->finder);
            free(vm);
        }
    }
    map_free(&keeper->vms);
    keeper->vms = kept;
}

static void list_vms(struct dump_keeper *keeper)
{
    size_t count;
    AUTO_FREE struct vm_info *running = engine_list(keeper->engine, &count);
    uint64_t min_age_ns = keeper->interval_ns < MIN_AGE_NS ? 0 : MIN_AGE_NS, now_ns = unix_ns();
    MAP_FOREACH (entry, &keeper->vms)
        ((struct kept_vm *)entry->pointer)->is_listed = false;
    for (const struct vm_info *info = running; info < running + count; info++) {
        if (info->status != VM_SAMPLED || now_ns - info->started_ns < min_age_ns)
            continue;
        struct kept_vm *vm = find_or_add(keeper, info->id);
        vm->uid = info->uid;
        vm->is_listed = true;
    }
    forget_unlisted(keeper);
}

/* Returns its serial, or 0. A user with a stalled VM waits for that one, and so holds one thread at most. */
static uint32_t choose_next(const struct dump_keeper *keeper, uint64_t now_ns)
{
    struct map stalled_users = {0};
    MAP_FOREACH (entry, &keeper->vms) {
        const struct kept_vm *vm = entry->pointer;
        if (vm->is_being_dumped)
            map_put(&stalled_users, vm->uid, true);
    }
    uint32_t serial = 0;
    uint64_t least_spent = UINT64_MAX, oldest_round = 0;
    MAP_FOREACH (entry, &keeper->vms) {
        const struct kept_vm *vm = entry->pointer;
        uint64_t spent = map_get(&keeper->user_budgets, vm->uid);
        if (!vm->is_listed || vm->last_round == keeper->round || map_get(&stalled_users, vm->uid) ||
            !budget_allows(&vm->budget, now_ns))
            continue;
        if (spent < least_spent || (spent == least_spent && vm->last_round < oldest_round)) {
            serial = entry->key;
            least_spent = spent;
            oldest_round = vm->last_round;
        }
    }
    map_free(&stalled_users);
    return serial;
}

/* Returns false once the time has come, or the keeper stops. */
static bool wait_until(struct dump_keeper *keeper, uint64_t time_ns)
{
    struct timespec time = {.tv_sec = (time_t)(time_ns / NS_PER_S), .tv_nsec = (long)(time_ns % NS_PER_S)};
    return !keeper->is_stopping && pthread_cond_clockwait(&keeper->changed, &keeper->lock, CLOCK_MONOTONIC, &time) == 0;
}

static void dump_all(struct dump_keeper *keeper)
{
    keeper->round++;
    list_vms(keeper);
    while (!keeper->is_stopping && budget_allows(&keeper->host_budget, monotonic_ns())) {
        uint32_t serial = choose_next(keeper, monotonic_ns());
        struct kept_vm *vm = map_get_pointer(&keeper->vms, serial);
        if (!vm)
            return;
        vm->last_round = keeper->round;
        vm->is_being_dumped = true;
        jobs_submit(keeper->jobs, dump_job, serial);
        for (uint64_t stalled_ns = monotonic_ns() + STALL_NS; vm->is_being_dumped && wait_until(keeper, stalled_ns);)
            continue;
    }
}

static void *keep_dumps(void *context)
{
    struct dump_keeper *keeper = context;
    pthread_setname_np(pthread_self(), "st-spy-dumps");
    pthread_mutex_lock(&keeper->lock);
    while (!keeper->is_stopping) {
        uint64_t due_ns = monotonic_ns() + keeper->interval_ns;
        /* The first round waits too, so that a daemon which keeps restarting gets no fresh budget each time. */
        if (keeper->round)
            dump_all(keeper);
        else
            keeper->round++;
        while (wait_until(keeper, due_ns))
            continue;
    }
    pthread_mutex_unlock(&keeper->lock);
    return NULL;
}

static void free_keeper(struct dump_keeper *keeper)
{
    MAP_FOREACH (entry, &keeper->vms) {
        struct kept_vm *vm = entry->pointer;
        vm->is_listed = vm->is_being_dumped = false;
    }
    forget_unlisted(keeper);
    map_free(&keeper->user_budgets);
    close_at_scope_end(&keeper->stop_fd);
    free(keeper);
}

int dump_keeper_start(struct dump_keeper **started, struct engine *engine, struct history *history,
                      uint64_t interval_ns, struct error *error)
{
    struct dump_keeper *keeper = xcalloc(1, sizeof *keeper);
    *keeper = (struct dump_keeper){.engine = engine,
                                   .history = history,
                                   .interval_ns = interval_ns,
                                   .jobs = jobs_new(keeper),
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .changed = PTHREAD_COND_INITIALIZER};
    keeper->stop_fd = eventfd(0, EFD_CLOEXEC);
    int failure = keeper->stop_fd < 0 ? errno : pthread_create(&keeper->thread, NULL, keep_dumps, keeper);
    if (failure) {
        jobs_free(keeper->jobs);
        free_keeper(keeper);
        return error_set(error, -failure, "cannot start the thread that takes dumps: %s", strerror(failure));
    }
    *started = keeper;
    return 0;
}

bool dump_keeper_stop(struct dump_keeper *keeper)
{
    if (!keeper)
        return true;
    pthread_mutex_lock(&keeper->lock);
    keeper->is_stopping = true;
    pthread_cond_broadcast(&keeper->changed);
    pthread_mutex_unlock(&keeper->lock);
    eventfd_write(keeper->stop_fd, 1);
    pthread_join(keeper->thread, NULL);
    if (!jobs_free(keeper->jobs))
        return false;
    free_keeper(keeper);
    return true;
}
