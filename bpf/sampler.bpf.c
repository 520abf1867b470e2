/* The kernel programs. `take_sample` runs on each VM thread's own CPU-time timer. The two uprobes take the stack
 * before the VM moves methods. The tracepoints only tell the daemon when to look for VMs. The
 * programs of the other modes are in headers of their own. */
#include "bpf/allocations.h"
#include "bpf/kernel_code.h"
#include "bpf/sample.h"
#include "bpf/skipped_ticks.h"
#include "bpf/thread_state.h"
#include "bpf/waits.h"
#include "bpf/warming.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum {
    ANCHOR_MARGIN_NS = 500000
};

SEC("perf_event")
int take_sample(struct bpf_perf_event_data *event)
{
    warm_caches();
    u16 slot;
    struct vm_slot *vm = find_vm(current_pid(), &slot);
    struct lane *lane = vm ? begin_sample(vm, slot, CAUSE_TIMER) : NULL;
    if (!lane)
        return 0;
    lane->header.amount = event->sample_period;
    add_stack(lane, vm, event, (event->regs.cs & 3) == 0);
    if (!send_lane(lane, vm, RECORD_SAMPLE))
        count_unsent(vm, MEASURE_CPU_NS, lane->header.amount);
    count_skipped_ticks(vm, lane);
    return 0;
}

/* A thrashing code zone is compacted thousands of times a second, and most compactions see no tick. CPU time passes no
 * faster than the clock, and a compaction is shorter than the time between two. A wrong guess is an incomplete stack.
 */
static __always_inline bool may_see_a_tick(struct vm_slot *vm, enum anchor_kind kind)
{
    if (kind != ANCHOR_CODE_COMPACTION)
        return true;
    u64 now_ns = bpf_ktime_get_ns(), interval_ns = now_ns - vm->last_compaction_ns;
    vm->last_compaction_ns = now_ns;
    return now_ns + 2 * interval_ns + ANCHOR_MARGIN_NS >= vm->next_tick_ns;
}

static __always_inline int take_anchor(struct pt_regs *registers, enum anchor_kind kind)
{
    u16 slot;
    struct vm_slot *vm = find_vm(current_pid(), &slot);
    if (vm)
        vm->is_calm = false;
    if (!vm || !vm->is_cog || !vm->period_ns)
        return 0;
    u32 lane_index = bpf_get_smp_processor_id() % ANCHOR_LANES;
    struct lane *lane = bpf_map_lookup_elem(&lanes, &lane_index);
    vm->anchor_kind = ANCHOR_NONE;
    if (!lane || !may_see_a_tick(vm, kind) || __sync_lock_test_and_set(&lane->is_busy, 1))
        return 0;

    COPY_REGISTERS(&lane->native.registers, registers);
    begin_record(lane, vm, slot, RECORD_ANCHOR);
    if (cog_walk_locate(&lane->walk)) {
        cog_walk_stack(&lane->walk);
        end_items(lane);
        if (send_lane(lane, vm, RECORD_ANCHOR)) {
            vm->anchor_count = count_for(&lane->walk, kind);
            /* A timer may fire between the two stores. */
            barrier();
            vm->anchor_kind = kind;
        }
    }
    barrier();
    lane->is_busy = 0;
    return 0;
}

SEC("uprobe")
int before_full_gc(struct pt_regs *registers)
{
    return take_anchor(registers, ANCHOR_FULL_GC);
}

SEC("uprobe")
int before_code_compaction(struct pt_regs *registers)
{
    return take_anchor(registers, ANCHOR_CODE_COMPACTION);
}

SEC("raw_tp/sched_process_exec")
int after_exec(void *arguments __attribute__((unused)))
{
    struct record_header header = {.kind = RECORD_EXEC};
    u32 pid = current_pid();
    if (!pid)
        return 0;
    const struct vm_slot *vm = find_vm(pid, &header.slot);
    if (vm) {
        header.serial = vm->serial;
        bpf_map_delete_elem(&slot_by_pid, &pid);
        send(vm, &header, sizeof header);
    }

    const struct inode *inode = BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), mm, exe_file, f_inode);
    struct executable_key key = {BPF_CORE_READ(inode, i_ino), BPF_CORE_READ(inode, i_size),
                                 (u32)bpf_get_current_uid_gid()};
    u32 *known = bpf_map_lookup_elem(&executable_runs, &key), runs = known ? *known : 0;
    if (runs < RINGS_FOR_UNKNOWN_EXECUTABLE) {
        runs++;
        bpf_map_update_elem(&executable_runs, &key, &runs, BPF_ANY);
    } else if (runs != RING_ALWAYS && !vm) {
        return 0;
    }
    ring(DOORBELL_PROCESS);
    return 0;
}

SEC("raw_tp/sched_process_fork")
int after_fork(void *arguments __attribute__((unused)))
{
    u16 slot;
    if (find_vm(current_pid(), &slot))
        ring(DOORBELL_PROCESS);
    return 0;
}

SEC("raw_tp/cpuhp_exit")
int after_cpu_hotplug(void *arguments __attribute__((unused)))
{
    ring(DOORBELL_CPU);
    return 0;
}
