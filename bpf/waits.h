/* Wall mode: the stack with which a VM's thread leaves its CPU, and the time at which it comes back. The program is
 * attached only while a recording needs it. */
#pragma once

#include "bpf/sample.h"

/* This bounds what a VM that blocks all the time pays. The waits past it are counted as lost. */
enum {
    WAIT_WINDOW_NS = 10000000,
    MAX_WALKS_IN_WINDOW = 200,
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 4096);
    __type(key, u64); /* the task's address */
    __type(value, u64);
} wait_starts SEC(".maps");

static __always_inline bool may_walk(struct vm_slot *vm, u64 now_ns)
{
    if (now_ns - vm->wait_window_ns > WAIT_WINDOW_NS) {
        vm->wait_window_ns = now_ns;
        vm->waits_in_window = 0;
    }
    return vm->waits_in_window++ < MAX_WALKS_IN_WINDOW;
}

static __always_inline void begin_wait(struct bpf_raw_tracepoint_args *call, bool is_preempted, u64 task)
{
    u16 slot;
    struct vm_slot *vm = find_vm(current_pid(), &slot);
    /* A thread without memory is exiting, and will not come back. */
    if (!vm || !vm->wants_waits || !bpf_get_current_task_btf()->mm)
        return;
    is_preempted |= BPF_CORE_READ((const struct task_struct___scheduling *)task, __state) == 0;
    u64 start_ns = bpf_ktime_get_ns();
    struct lane *lane =
        may_walk(vm, start_ns) ? begin_sample(vm, slot, is_preempted ? CAUSE_PREEMPTED : CAUSE_BLOCKED) : NULL;
    if (lane) {
        add_stack(lane, vm, call, true);
        /* The walk is part of the thread's CPU time. */
        start_ns = lane->header.time_ns = bpf_ktime_get_ns();
    }
    if (!lane || !send_lane(lane, vm, RECORD_SAMPLE))
        __sync_fetch_and_add(&vm->waits_without_stack, 1);
    bpf_map_update_elem(&wait_starts, &task, &start_ns, BPF_ANY);
}

static __always_inline void end_wait(u64 task)
{
    const struct task_struct *thread = (const void *)task;
    struct record_header header = {.kind = RECORD_RESUME};
    u32 pid = daemon_pid_namespace ? visible_id((u64)BPF_CORE_READ(thread, group_leader)) : BPF_CORE_READ(thread, tgid);
    struct vm_slot *vm = find_vm(pid, &header.slot);
    if (!vm || !vm->wants_waits)
        return;
    const u64 *known = bpf_map_lookup_elem(&wait_starts, &task);
    header.time_ns = bpf_ktime_get_ns();
    u64 start_ns = known ? *known : header.time_ns;
    bpf_map_delete_elem(&wait_starts, &task);
    header.serial = vm->serial;
    header.tid = daemon_pid_namespace ? visible_id(task) : BPF_CORE_READ(thread, pid);
    header.amount = header.time_ns - start_ns;
    u64 delivered_ns = vm->waits_delivered_ns > start_ns ? vm->waits_delivered_ns : start_ns;
    if (!send(vm, &header, sizeof header))
        count_unsent(vm, MEASURE_WAIT_NS, header.time_ns > delivered_ns ? header.time_ns - delivered_ns : 0);
}

/* Its arguments: whether this is a preemption, the task that leaves, and the one that comes. */
SEC("?raw_tp/sched_switch")
int on_switch(struct bpf_raw_tracepoint_args *call)
{
    begin_wait(call, call->args[0], call->args[1]);
    end_wait(call->args[2]);
    return 0;
}
