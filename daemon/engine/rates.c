/* Keeps each VM's timers at the rate that its sinks want. A job opens them, and the loop switches to them. */
#include "daemon/engine/internal.h"

#include "daemon/sample/perf_access.h"

#include <errno.h>

#define RETRY_NS (2 * NS_PER_S)
/* The usual milliseconds before a VM's timers start are not counted. */
#define NOTABLE_DELAY_NS NS_PER_S

struct timers_errand {
    struct errand errand;
    uint64_t period_ns;
    struct timers opened;
    int status;
};

/* Takes `failure`, which may be NULL. */
static void set_failure(struct engine *engine, struct vm *vm, char *failure)
{
    free(vm->timers_failure);
    vm->timers_failure = failure;
    if (vm_judge(vm))
        subscriptions_apply(engine, vm);
}

/* Meanwhile a VM that has timers keeps their rate, and one that has none is not sampled. */
static void try_later(struct engine *engine, struct vm *vm, int status)
{
    struct error error = {SHARE_OF_FILES_IS_USED};
    if (status != -EDQUOT)
        perf_explain(status, &error);
    if (!vm->timers_retry_ns)
        log_warning("cannot open a timer on pid %u yet: %s", vm->info.pid, error.message);
    vm->timers_retry_ns = monotonic_ns() + RETRY_NS;
    if (!vm->timers.period_ns)
        set_failure(engine, vm, xstrdup(error.message));
}

static void open_timers(struct errand *errand)
{
    struct timers_errand *own = (struct timers_errand *)errand;
    int program_fd = sampler_timer_program(errand->engine->sampler);
    own->status = timers_open(&own->opened, errand->vm->task, program_fd, own->period_ns);
}

static void switch_to(struct engine *engine, struct vm *vm, const struct timers *opened)
{
    if (opened->period_ns && vm->untimed.time_ns && monotonic_ns() > vm->untimed.time_ns + NOTABLE_DELAY_NS)
        pipeline_deliver_untimed(engine, vm, vm->untimed);
    vm->untimed = (struct cpu_mark){0};
    vm->timers_retry_ns = 0;
    vm->slot->period_ns = opened->period_ns;
    vm->slot->slow_tick_ns = 0;
    timers_replace(&vm->timers, opened);
    vm_charge_descriptors(vm);
    set_failure(engine, vm, NULL);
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
        switch_to(engine, vm, &own->opened);
    } else {
        try_later(engine, vm, own->status);
    }
}

void rate_set(struct engine *engine, struct vm *vm, uint64_t period_ns)
{
    vm->wanted_period_ns = period_ns;
    if (period_ns == 0) {
        switch_to(engine, vm, &(struct timers){0});
        return;
    }
    if (period_ns == vm->timers.period_ns)
        vm->timers_retry_ns = 0;
    if (period_ns == vm->timers.period_ns || vm->timers_job_ns || monotonic_ns() < vm->timers_retry_ns)
        return;
    if (!vm->timers.period_ns && !vm->untimed.time_ns)
        vm->untimed = (struct cpu_mark){monotonic_ns(), proc_cpu_ns(vm->info.pid)};
    if (!vm->timers.period_ns && !account_has_room(vm->payer->account, RESOURCE_DESCRIPTORS)) {
        try_later(engine, vm, -EDQUOT);
    } else {
        vm->timers_job_ns = monotonic_ns();
        struct timers_errand own = {
            .errand = {.job.is_urgent = true, .work = open_timers, .finish = take_timers, .wakes_loop = true},
            .period_ns = period_ns};
        errand_submit_for(engine, xmemdup(&own, sizeof own), vm);
    }
}
