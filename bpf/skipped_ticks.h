/* The kernel leaves out a timer's ticks if a sample takes about as long as the period. Newer ones add some of them to
 * the next sample's amount. The thread's CPU time until that sample shows the rest, unless it slept in between. */
#pragma once

#include "bpf/sample.h"

/* A shallower stack is slow only if a hypervisor took the CPU meanwhile, and that time is not the VM's. */
enum {
    SLOW_DEPTH = 128
};

static __always_inline void count_skipped_ticks(struct vm_slot *vm, const struct lane *lane)
{
    const struct record_header *header = &lane->header;
    const struct task_struct___scheduling *thread = (const void *)bpf_get_current_task();
    u64 period_ns = vm->period_ns, previous_ns = vm->slow_tick_ns;
    bool is_slow = lane->walk.depth >= SLOW_DEPTH && bpf_ktime_get_ns() - header->time_ns > period_ns / 2;
    if (!bpf_core_field_exists(thread->sched_info.run_delay) || header->tid != vm->smalltalk_tid || !period_ns ||
        !(is_slow || previous_ns))
        return;

    /* This clock stands still while the thread waits for a CPU. */
    u64 now_ns = header->time_ns - BPF_CORE_READ(thread, sched_info.run_delay), sleeps = BPF_CORE_READ(thread, nvcsw);
    u64 due_ns = previous_ns + header->amount;
    if (previous_ns && sleeps == vm->slow_tick_sleeps && now_ns > due_ns) {
        u64 skipped = (now_ns - due_ns + period_ns / 2) / period_ns;
        count_losses(vm, MEASURE_CPU_NS, skipped, skipped * period_ns);
        __sync_fetch_and_add(&vm->lost[MEASURE_CPU_NS].skipped, skipped);
    }
    vm->slow_tick_ns = is_slow ? now_ns : 0;
    vm->slow_tick_sleeps = sleeps;
}
