/* The engine's thread. It takes a step each second, more often under load or just after a new program has started, and
 * at once when a buffer fills, a parser answers, a VM exits or a message is urgent. Nothing in a step waits. */
#include "daemon/engine/internal.h"

#include "daemon/host/clock.h"

#include <poll.h>
#include <sys/epoll.h>

enum {
    SHORTEST_SLEEP_MS = 1,
    UNANSWERED_SLEEP_MS = 2,
    HELD_UP_SLEEP_MS = 10,
    LONGEST_SLEEP_MS = 1000,
};

#define SWEEP_INTERVAL_NS NS_PER_S
#define EXPIRY_INTERVAL_NS (5 * NS_PER_S)

void loop_on_doorbell(void *context, enum doorbell reason)
{
    struct engine *engine = context;
    engine->doorbell_ns = monotonic_ns();
    engine->cpus_changed |= reason == DOORBELL_CPU;
}

void loop_ask(struct engine *engine, uint32_t viewer, struct message *message,
              bool (*handler)(struct engine *engine, struct message *message))
{
    message->handler = handler;
    message->account = account_of(engine->accounts, viewer == ALL_USERS ? 0 : viewer);
    mailbox_ask(engine->mailbox, message);
}

bool loop_has_time(const struct engine *engine)
{
    return monotonic_ns() < engine->turn_ends_ns;
}

bool loop_gives_up(const struct engine *engine, uint32_t viewer, uint64_t deadline_ns)
{
    return (engine->is_hurried && viewer != ALL_USERS) || monotonic_ns() > deadline_ns;
}

/* Only a VM's pidfd carries a pointer. The other descriptors are looked at in every step. */
static void stop_exited_vms(struct engine *engine)
{
    struct epoll_event events[64];
    int count;
    do {
        count = epoll_wait(engine->epoll, events, COUNT_OF(events), 0);
        for (int i = 0; i < count; i++) {
            if (events[i].data.ptr)
                vm_stop(engine, events[i].data.ptr);
        }
    } while (count == COUNT_OF(events));
}

static void tend_vm(struct engine *engine, struct vm *vm, uint64_t now_ns)
{
    pipeline_tend(engine, vm);
    if (vm->waits && backlog_is_empty(&vm->backlog)) {
        /* Waiting time that this step does not deliver is delivered by a later one. */
        engine->needs_step |= !user_has_time(vm->payer) && vm->waits_lack_ns;
        uint64_t start_ns = monotonic_ns();
        if (user_has_time(vm->payer) || vm->is_ending)
            waits_deliver(engine, vm, vm->last_seen_ns ?: now_ns);
        user_spend(engine, vm->payer, start_ns);
    }
    ownership_tend(engine, vm, now_ns);
    image_tend(engine, vm, now_ns);
    revisits_tend(engine, vm, now_ns);
    if (vm->timers_retry_ns && !vm->is_ending)
        rate_set(engine, vm, vm->wanted_period_ns);
}

/* Each step begins at another VM, so that one of a user's VMs cannot take all of their turns. */
static void tend_vms(struct engine *engine, uint64_t now_ns)
{
    for (size_t i = 0; i < engine->vms.count; i++)
        tend_vm(engine, engine->vms.items[(engine->step + i) % engine->vms.count], now_ns);
    for (size_t i = engine->vms.count; i-- > 0;) {
        struct vm *vm = engine->vms.items[i];
        if (vm->is_ending && backlog_is_empty(&vm->backlog) && followers_have_ended(vm))
            vm_finish(engine, vm);
    }
}

/* Messages whose user's turn was over stay ahead of those whose handler could not answer yet. */
static void handle_messages(struct engine *engine)
{
    struct messages waiting = TAILQ_HEAD_INITIALIZER(waiting), unready = TAILQ_HEAD_INITIALIZER(unready);
    TAILQ_CONCAT(&waiting, &engine->inbox, link);
    for (struct message *message; (message = TAILQ_FIRST(&waiting));) {
        TAILQ_REMOVE(&waiting, message, link);
        struct engine_user *user = users_find(engine, account_uid(message->account));
        if (!user_has_time(user)) {
            TAILQ_INSERT_TAIL(&engine->inbox, message, link);
            engine->needs_step = true;
            continue;
        }
        uint64_t start_ns = monotonic_ns();
        engine->turn_ends_ns =
            start_ns + account_limit(user->account, RESOURCE_LOOP_NS)->per_user - user->loop_time.amount;
        sem_t *answered = message->answered;
        if (!message->handler(engine, message))
            TAILQ_INSERT_TAIL(&unready, message, link);
        else if (answered)
            sem_post(answered);
        engine->needs_step |= user_spend(engine, user, start_ns) >= engine->turn_ends_ns;
    }
    TAILQ_CONCAT(&engine->inbox, &unready, link);
}

static void start_due_work(struct engine *engine, uint64_t now_ns)
{
    if (engine->cpus_changed || (engine->feed_status < 0 && now_ns > engine->swept_ns + SWEEP_INTERVAL_NS)) {
        engine->cpus_changed = false;
        engine->feed_status = code_feed_reopen(engine->feed);
        engine->needs_sweep = true;
    }
    postponed_retry(engine, now_ns);
    method_texts_tend(engine);
    if (engine->needs_sweep && now_ns > engine->swept_ns + SWEEP_INTERVAL_NS)
        discovery_sweep(engine);
    if (now_ns > engine->expired_ns + EXPIRY_INTERVAL_NS) {
        engine->expired_ns = now_ns;
        executables_expire(engine->executables, now_ns);
        catalog_expire(engine->catalog, engine->jobs);
        spawner_check(engine->spawner, NULL);
    }
}

/* Records that do not fit in their user's turn are copied to a backlog, which costs half as much again as naming them.
 * So the next step comes when the busiest user's would fill half a turn. */
static void set_pace(struct engine *engine, uint64_t now_ns, uint64_t busiest_ns)
{
    uint64_t turn_ms = accounts_edit_limit(engine->accounts, RESOURCE_LOOP_NS)->per_user / NS_PER_MS;
    uint64_t pace_ms = (now_ns - engine->stepped_ns) * turn_ms / 2 / (busiest_ns + 1);
    engine->pace_ms = pace_ms > LONGEST_SLEEP_MS ? LONGEST_SLEEP_MS : later_of(pace_ms, HELD_UP_SLEEP_MS);
    engine->stepped_ns = now_ns;
}

/* The order gives two promises. A VM's last records are drained before it is finished. And when a message is handled,
 * the ring and the code feed have been read up to the time at which it was sent. */
static void step(struct engine *engine)
{
    mailbox_take(engine->mailbox, &engine->inbox);
    uint64_t now_ns = monotonic_ns();
    engine->alive_ns = now_ns;
    engine->step++;
    engine->needs_step = false;
    users_begin_step(engine);
    batching_begin_step(engine, now_ns);
    engine->steady_offset_ns = clock_watch();
    kernel_names_expire(engine->kernel_names, now_ns);

    stop_exited_vms(engine);
    discovery_read_feed(engine);
    function_finder_poll(engine->finder);
    sampler_drain(engine->sampler);
    tend_vms(engine, now_ns);
    set_pace(engine, now_ns, users_end_turn(engine));
    ARRAY_FOREACH (sink, &engine->sinks) {
        if ((*sink)->on_step)
            (*sink)->on_step(*sink, now_ns + engine->steady_offset_ns);
    }

    start_due_work(engine, now_ns);
    handle_messages(engine);
    users_end_turn(engine);
    counters_schedule(engine, now_ns);
}

static bool has_backlog(const struct engine *engine)
{
    ARRAY_FOREACH (vm, &engine->vms) {
        if (!backlog_is_empty(&(*vm)->backlog) && !batching_holds(engine, *vm))
            return true;
    }
    return false;
}

static int sleep_ms(struct engine *engine)
{
    bool is_held_up = jobs_check(engine->jobs) || has_backlog(engine) || engine->ended_sources.count;
    uint64_t longest = !TAILQ_EMPTY(&engine->inbox) ? UNANSWERED_SLEEP_MS
                       : is_held_up                 ? HELD_UP_SLEEP_MS
                       : engine->vms.count          ? engine->pace_ms
                                                    : LONGEST_SLEEP_MS;
    uint64_t now_ns = monotonic_ns(), due_ns = engine->counters_due_ns;
    if (due_ns && due_ns < now_ns + longest * NS_PER_MS)
        longest = SHORTEST_SLEEP_MS + (due_ns > now_ns ? due_ns - now_ns : 0) / NS_PER_MS;
    /* A program that has just started goes on to map its libraries, and one of those may be a VM. */
    uint64_t since_doorbell = SHORTEST_SLEEP_MS + (now_ns - engine->doorbell_ns) / NS_PER_MS;
    return engine->needs_step ? 0 : (int)(since_doorbell < longest ? since_doorbell : longest);
}

void *loop_run(void *context)
{
    struct engine *engine = context;
    pthread_setname_np(pthread_self(), "st-spy-engine");
    for (step(engine); !engine->has_stopped; step(engine)) {
        struct pollfd fds[] = {{mailbox_fd(engine->mailbox), POLLIN, 0}, {engine->epoll, POLLIN, 0}};
        poll(fds, COUNT_OF(fds), sleep_ms(engine));
    }
    return NULL;
}
