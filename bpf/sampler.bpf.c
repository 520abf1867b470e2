/* The kernel programs. `take_sample` runs on each VM thread's own CPU-time timer. The two uprobes take the stack
 * before the VM moves methods. The tracepoints only tell the daemon when to look for VMs. */
#include "bpf/native.h"
#include "bpf/thread_state.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum {
    ANCHOR_MARGIN_NS = 500000
};

/* The daemon drains the ring on a timer of its own, and is woken only when it fills. */
static __always_inline bool send(void *record, u64 size)
{
    bool is_filling =
        bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) > bpf_ringbuf_query(&records, BPF_RB_RING_SIZE) / 4;
    return bpf_ringbuf_output(&records, record, size, is_filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) == 0;
}

static __always_inline void ring(enum doorbell reason)
{
    u64 word = reason;
    bpf_ringbuf_output(&doorbell, &word, sizeof word, 0);
}

static __always_inline bool send_lane(struct lane *lane, struct vm_slot *vm, enum record_kind kind)
{
    lane->header.kind = kind;
    if (send(&lane->header, sizeof lane->header + cog_at_most(lane->size, RECORD_BODY_BYTES)))
        return true;
    /* The daemon never saw the names that this record defined. */
    vm->salt[kind] = cog_mix(vm->salt[kind], 1);
    return false;
}

static __always_inline void begin_record(struct lane *lane, const struct vm_slot *vm, u16 slot, enum record_kind kind)
{
    lane->header = (struct record_header){
        .serial = vm->serial,
        .time_ns = bpf_ktime_get_ns(),
        .tid = current_tid(),
        .slot = slot,
        .cpu = bpf_get_smp_processor_id(),
    };
    struct cog_walk *walk = &lane->walk;
    walk->target = vm->target;
    walk->salt = vm->salt[kind];
    walk->time_ns = lane->header.time_ns;
    walk->name_table = vm->name_table;
    walk->fp_table = vm->fp_table;
    walk->has_memos = kind == RECORD_SAMPLE;
    walk->memo_table = lane->header.cpu;
    walk->registers = lane->native.registers;
    cog_walk_begin(walk);
}

static __always_inline void end_items(struct lane *lane)
{
    lane->size = (sizeof(struct cog_stack) + lane->walk.stack.item_bytes + WORD - 1) & ~(WORD - 1);
}

static __always_inline u64 count_for(const struct cog_walk *walk, enum anchor_kind kind)
{
    return kind == ANCHOR_FULL_GC ? walk->global[COG_FULL_GCS] : walk->global[COG_CODE_COMPACTIONS];
}

/* Each counter rises when its compaction has ended. */
static __always_inline bool is_anchored(const struct vm_slot *vm, const struct cog_walk *walk)
{
    return vm->anchor_kind != ANCHOR_NONE && vm->anchor_count == count_for(walk, vm->anchor_kind);
}

static __always_inline void walk_smalltalk(struct lane *lane, struct vm_slot *vm)
{
    struct cog_walk *walk = &lane->walk;
    if (cog_is_surely_vm_thread(walk))
        vm->smalltalk_tid = lane->header.tid;
    if (!vm->is_cog || lane->header.tid != vm->smalltalk_tid || !cog_walk_locate(walk))
        return;
    vm->next_tick_ns = lane->header.time_ns + lane->header.period_ns;
    if (!vm->has_started) {
        vm->has_started = true;
        ring(DOORBELL_PROCESS);
    }
    if (!is_anchored(vm, walk)) {
        cog_walk_stack(walk);
        return;
    }
    walk->stack.end = COG_END_ANCHORED;
    walk->stack.flags |= vm->anchor_kind == ANCHOR_FULL_GC ? COG_IN_FULL_GC : COG_IN_CODE_COMPACTION;
}

SEC("perf_event")
int take_sample(struct bpf_perf_event_data *event)
{
    u16 slot;
    u32 lane_index = ANCHOR_LANES + bpf_get_smp_processor_id();
    struct vm_slot *vm = find_vm(current_pid(), &slot);
    struct lane *lane = bpf_map_lookup_elem(&lanes, &lane_index);
    if (!vm || !lane)
        return 0;

    /* The user registers are saved in the same place whether the timer or a system call entered the kernel. */
    struct task_struct *task = bpf_get_current_task_btf();
    struct pt_regs *saved = (struct pt_regs *)bpf_task_pt_regs(task);
    COPY_REGISTERS(&lane->native.registers, saved);
    begin_record(lane, vm, slot, RECORD_SAMPLE);
    lane->header.period_ns = event->sample_period;
    lane->header.pc = lane->native.registers.value[REG_PC];
    bpf_get_current_comm(lane->header.thread_name, sizeof lane->header.thread_name);

    bool has_native = false;
    if (task->mm && lane->header.pc) {
        lane->header.flags = RECORD_HAS_USER_STATE;
        walk_smalltalk(lane, vm);
        has_native = !in_code_zone(&lane->walk, lane->header.pc);
        plan_native(lane);
    }
    end_items(lane);
    if ((event->regs.cs & 3) == 0)
        append_kernel_frames(lane, event);
    if (has_native)
        append_native(lane);

    if (!send_lane(lane, vm, RECORD_SAMPLE)) {
        __sync_fetch_and_add(&vm->lost_ns, lane->header.period_ns);
        __sync_fetch_and_add(&vm->lost_samples, 1);
    }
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
    if (!vm || !vm->wants_anchors)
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
    const struct vm_slot *vm = find_vm(pid, &header.slot);
    if (vm) {
        header.serial = vm->serial;
        bpf_map_delete_elem(&slot_by_pid, &pid);
        send(&header, sizeof header);
    }

    const struct inode *inode = BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), mm, exe_file, f_inode);
    struct executable_key key = {BPF_CORE_READ(inode, i_ino), BPF_CORE_READ(inode, i_size)};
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

/* The daemon runs this to name a kernel address. The kernel's own answer is right for modules loaded a moment ago,
 * and spares the daemon a copy of the symbol table. */
char kernel_name[KERNEL_NAME_SIZE];

SEC("raw_tp")
int name_kernel_address(struct bpf_raw_tracepoint_args *call)
{
    static const char format[] = "%ps";
    u64 address = call->args[0];
    bpf_snprintf(kernel_name, sizeof kernel_name, format, &address, sizeof address);
    return 0;
}
