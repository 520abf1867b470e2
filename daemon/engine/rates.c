/* Keeps each VM's timers at the rate that its sinks want. A job opens them, and the loop switches to them. */
#include "daemon/engine/internal.h"

#include <stdio.h>

struct timers_errand {
    struct errand errand;
    uint64_t period_ns;
    struct timers opened;
    int status;
};

/* A VM that has timers keeps their rate. One that has none cannot be sampled. */
static void give_up(struct engine *engine, struct vm *vm, const char *reason)
{
    log_warning("cannot open a timer on pid %u: %s", vm->info.pid, reason);
    if (vm->timers.period_ns)
        return;
    vm->info.status = VM_UNSUPPORTED;
    snprintf(vm->info.reason, sizeof vm->info.reason, "%s", reason);
    subscriptions_notify(vm);
    subscriptions_apply(engine, vm);
}

static void open_timers(struct errand *errand)
{
    struct timers_errand *own = (struct timers_errand *)errand;
    int program_fd = sampler_timer_program(errand->engine->sampler);
    own->status = timers_open(&own->opened, errand->vm->task, program_fd, own->period_ns);
}

static void switch_to(struct vm *vm, const struct timers *opened)
{
    vm->slot->period_ns = opened->period_ns;
    vm->slot->slow_tick_ns = 0;
    timers_replace(&vm->timers, opened);
    vm_charge_descriptors(vm);
}

static void take_timers(struct engine *engine, struct errand *errand, struct vm *vm)
{
    struct timers_errand *own = (struct timers_errand *)errand;
    if (vm)
        vm->timers_job_ns = 0;
    if (!vm || vm->wanted_period_ns != own->period_ns) {
        timers_stop(&own->opened);
        if (vm)
            rate_set(engine, vm, vm->wanted_period_ns);
    } else if (own->status == 0) {
        switch_to(vm, &own->opened);
    } else {
        char reason[sizeof vm->info.reason];
        snprintf(reason, sizeof reason,
                 "the kernel refused a perf event on it (%s); check the daemon's capabilities and limit of open files",
                 strerror(-own->status));
        give_up(engine, vm, reason);
    }
}

void rate_set(struct engine *engine, struct vm *vm, uint64_t period_ns)
{
    vm->wanted_period_ns = period_ns;
    if (period_ns == vm->timers.period_ns || (period_ns && vm->timers_job_ns))
        return;
    if (period_ns == 0) {
        switch_to(vm, &(struct timers){0});
    } else if (!vm->timers.period_ns && !account_has_room(vm->payer->account, RESOURCE_DESCRIPTORS)) {
        give_up(engine, vm,
                "its user's VMs hold their whole share of the daemon's open files; run fewer VMs or threads, or raise "
                "the daemon's limit of open files");
    } else {
        vm->timers_job_ns = monotonic_ns();
        struct timers_errand own = {
            .errand = {.job.is_urgent = true, .work = open_timers, .finish = take_timers, .wakes_loop = true},
            .period_ns = period_ns};
        errand_submit_for(engine, xmemdup(&own, sizeof own), vm);
    }
}
