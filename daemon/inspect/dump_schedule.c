/* One thread wakes once an interval and goes over the VMs, one at a time. Each dump is a job, so that a VM whose memory
 * stalls can be left behind. Where the host's budget does not reach, the users who have cost least come first. */
#include "daemon/inspect/dump_schedule.h"

#include "daemon/host/clock.h"
#include "daemon/inspect/budget.h"
#include "daemon/inspect/dump_taker.h"
#include "daemon/inspect/inspection.h"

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
#define EXIT_PATIENCE_NS (3 * NS_PER_S)
#define STALL_NS (TIME_LIMIT_NS + 5 * NS_PER_S)

struct scheduled_vm {
    struct job job; /* first, so that it finds the rest */
    struct dump_schedule *schedule;
    char id[VM_ID_SIZE];
    struct asker asker;                /* its owner, who can read the dump from history, and its payer */
    struct cog_process_finder *finder; /* the job's alone while it runs */
    struct budget budget;
    uint64_t last_round; /* the last in which it was dumped */
    bool is_listed, is_being_dumped;
};

struct dump_schedule {
    struct engine *engine;
    struct history *history;
    struct dump_ledger *ledger;
    uint64_t interval_ns;
    pthread_t thread;
    int stop_fd;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct map vms;          /* by a serial number */
    struct map user_budgets; /* `spent_until_ns` by payer; they only set the order */
    struct budget host_budget;
    uint32_t last_serial;
    uint64_t round;
    bool is_stopping;
};

static bool take(struct dump_schedule *schedule, struct scheduled_vm *vm, struct asker asker, struct dump *dump,
                 struct vm_info *info)
{
    AUTO_INSPECTION struct inspection inspection = {0};
    if (inspection_open_heap(&inspection, schedule->engine, asker, vm->id, NULL) < 0)
        return false;
    inspection_allow(&inspection,
                     &(struct patience){monotonic_ns() + TIME_LIMIT_NS,
                                        clock_ns(CLOCK_THREAD_CPUTIME_ID) + CPU_LIMIT_NS, &schedule->stop_fd, NULL});
    *info = inspection.vm.info;
    return dump_take(dump, &inspection, vm->finder, schedule->ledger, 0, NULL) == 0;
}

static void spend_budgets(struct dump_schedule *schedule, struct scheduled_vm *vm, uint64_t cost_ns)
{
    uint64_t now_ns = monotonic_ns();
    struct budget user_budget = {map_get(&schedule->user_budgets, vm->asker.payer)};
    budget_charge(&vm->budget, cost_ns, VM_PARTS, now_ns);
    budget_charge(&schedule->host_budget, cost_ns, HOST_PARTS, now_ns);
    budget_charge(&user_budget, cost_ns, HOST_PARTS, now_ns);
    map_put(&schedule->user_budgets, vm->asker.payer, user_budget.spent_until_ns);
    log_debug("dumped %s for history in %.2f ms of CPU time", vm->id, (double)cost_ns / NS_PER_MS);
}

static void dump_job(struct job *job)
{
    struct scheduled_vm *vm = (struct scheduled_vm *)job;
    struct dump_schedule *schedule = vm->schedule;
    uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    pthread_mutex_lock(&schedule->lock);
    struct asker asker = vm->asker;
    pthread_mutex_unlock(&schedule->lock);

    struct dump dump = {0};
    struct vm_info info;
    bool is_taken = take(schedule, vm, asker, &dump, &info);

    pthread_mutex_lock(&schedule->lock);
    if (is_taken && !schedule->is_stopping)
        history_add_dump(schedule->history, &info, &dump);
    dump_free(&dump);
    spend_budgets(schedule, vm, clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
    vm->is_being_dumped = false;
    pthread_cond_broadcast(&schedule->changed);
    pthread_mutex_unlock(&schedule->lock);
}

static struct scheduled_vm *find_or_add(struct dump_schedule *schedule, const char *id)
{
    MAP_FOREACH (entry, &schedule->vms) {
        if (strcmp(((struct scheduled_vm *)entry->pointer)->id, id) == 0)
            return entry->pointer;
    }
    struct scheduled_vm *vm = xcalloc(1, sizeof *vm);
    memcpy(vm->id, id, sizeof vm->id);
    vm->schedule = schedule;
    vm->finder = cog_process_finder_new();
    map_put_pointer(&schedule->vms, ++schedule->last_serial, vm);
    return vm;
}

static void forget_unlisted(struct dump_schedule *schedule)
{
    struct map kept = {0};
    MAP_FOREACH (entry, &schedule->vms) {
        struct scheduled_vm *vm = entry->pointer;
        if (vm->is_listed || vm->is_being_dumped) {
            map_put_pointer(&kept, entry->key, vm);
        } else {
            cog_process_finder_free(vm->finder);
            free(vm);
        }
    }
    map_free(&schedule->vms);
    schedule->vms = kept;
}

static void list_vms(struct dump_schedule *schedule)
{
    size_t count;
    AUTO_FREE struct vm_info *running = engine_list(schedule->engine, ALL_USERS, &count);
    uint64_t min_age_ns = schedule->interval_ns < MIN_AGE_NS ? 0 : MIN_AGE_NS, now_ns = steady_ns();
    MAP_FOREACH (entry, &schedule->vms)
        ((struct scheduled_vm *)entry->pointer)->is_listed = false;
    for (const struct vm_info *info = running; info < running + count; info++) {
        if (info->status != VM_SAMPLED || now_ns - info->started_ns < min_age_ns)
            continue;
        struct scheduled_vm *vm = find_or_add(schedule, info->id);
        vm->asker = (struct asker){info->uid, info->payer};
        vm->is_listed = true;
    }
    forget_unlisted(schedule);
}

/* Returns the serial of the VM to dump next, or 0. A user with a stalled VM waits for that one, and so holds one thread
 * at most. */
static uint32_t choose_next(const struct dump_schedule *schedule, uint64_t now_ns)
{
    struct map stalled_users = {0};
    MAP_FOREACH (entry, &schedule->vms) {
        const struct scheduled_vm *vm = entry->pointer;
        if (vm->is_being_dumped)
            map_put(&stalled_users, vm->asker.payer, true);
    }
    uint32_t serial = 0;
    uint64_t least_spent = UINT64_MAX, oldest_round = 0;
    MAP_FOREACH (entry, &schedule->vms) {
        const struct scheduled_vm *vm = entry->pointer;
        uint64_t spent = map_get(&schedule->user_budgets, vm->asker.payer);
        if (!vm->is_listed || vm->last_round == schedule->round || map_get(&stalled_users, vm->asker.payer) ||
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

/* Returns false once the time has come, or the schedule stops. */
static bool wait_until(struct dump_schedule *schedule, uint64_t time_ns)
{
    struct timespec time = deadline_of(time_ns);
    return !schedule->is_stopping &&
           pthread_cond_clockwait(&schedule->changed, &schedule->lock, CLOCK_MONOTONIC, &time) == 0;
}

static void dump_all(struct dump_schedule *schedule)
{
    schedule->round++;
    list_vms(schedule);
    while (!schedule->is_stopping && budget_allows(&schedule->host_budget, monotonic_ns())) {
        uint32_t serial = choose_next(schedule, monotonic_ns());
        struct scheduled_vm *vm = map_get_pointer(&schedule->vms, serial);
        if (!vm)
            return;
        vm->last_round = schedule->round;
        vm->is_being_dumped = true;
        vm->job =
            (struct job){.run = dump_job, .account = account_of(engine_accounts(schedule->engine), vm->asker.payer)};
        jobs_submit(engine_jobs(schedule->engine), &vm->job);
        for (uint64_t stalled_ns = monotonic_ns() + STALL_NS; vm->is_being_dumped && wait_until(schedule, stalled_ns);)
            continue;
    }
}

static void *run_schedule(void *context)
{
    struct dump_schedule *schedule = context;
    pthread_setname_np(pthread_self(), "st-spy-dumps");
    pthread_mutex_lock(&schedule->lock);
    while (!schedule->is_stopping) {
        uint64_t due_ns = monotonic_ns() + schedule->interval_ns;
        /* The first round waits too, so that a daemon which keeps restarting gets no fresh budget each time. */
        if (schedule->round)
            dump_all(schedule);
        else
            schedule->round++;
        while (wait_until(schedule, due_ns))
            continue;
    }
    pthread_mutex_unlock(&schedule->lock);
    return NULL;
}

static void free_schedule(struct dump_schedule *schedule)
{
    MAP_FOREACH (entry, &schedule->vms) {
        struct scheduled_vm *vm = entry->pointer;
        vm->is_listed = vm->is_being_dumped = false;
    }
    forget_unlisted(schedule);
    map_free(&schedule->user_budgets);
    close_at_scope_end(&schedule->stop_fd);
    free(schedule);
}

int dump_schedule_start(struct dump_schedule **started, struct engine *engine, struct history *history,
                        struct dump_ledger *ledger, uint64_t interval_ns, struct error *error)
{
    struct dump_schedule *schedule = xcalloc(1, sizeof *schedule);
    *schedule = (struct dump_schedule){.engine = engine,
                                       .history = history,
                                       .ledger = ledger,
                                       .interval_ns = interval_ns,
                                       .lock = PTHREAD_MUTEX_INITIALIZER,
                                       .changed = PTHREAD_COND_INITIALIZER};
    schedule->stop_fd = eventfd(0, EFD_CLOEXEC);
    int failure = schedule->stop_fd < 0 ? errno : pthread_create(&schedule->thread, NULL, run_schedule, schedule);
    if (failure) {
        free_schedule(schedule);
        return error_set(error, -failure, "cannot start the thread that takes dumps: %s", strerror(failure));
    }
    *started = schedule;
    return 0;
}

static bool await_dumps(struct dump_schedule *schedule)
{
    struct timespec end = deadline_of(monotonic_ns() + EXIT_PATIENCE_NS);
    bool is_stuck = false;
    pthread_mutex_lock(&schedule->lock);
    MAP_FOREACH (entry, &schedule->vms) {
        const struct scheduled_vm *vm = entry->pointer;
        while (vm->is_being_dumped && !is_stuck)
            is_stuck = pthread_cond_clockwait(&schedule->changed, &schedule->lock, CLOCK_MONOTONIC, &end) != 0;
    }
    pthread_mutex_unlock(&schedule->lock);
    return !is_stuck;
}

bool dump_schedule_stop(struct dump_schedule *schedule)
{
    if (!schedule)
        return true;
    pthread_mutex_lock(&schedule->lock);
    schedule->is_stopping = true;
    pthread_cond_broadcast(&schedule->changed);
    pthread_mutex_unlock(&schedule->lock);
    eventfd_write(schedule->stop_fd, 1);
    pthread_join(schedule->thread, NULL);
    if (!await_dumps(schedule))
        return false;
    free_schedule(schedule);
    return true;
}
