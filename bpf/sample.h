/* Builds a record of the current thread's stack, and sends it. */
#pragma once

#include "bpf/native.h"

/* Sends a record if its user has room in the ring. The daemon drains the ring on a timer of its own, and is woken only
 * when it fills. */
static __always_inline bool send(const struct vm_slot *vm, struct record_header *record, u64 size)
{
    u32 share = record->share = vm->share;
    u64 *own_bytes = bpf_map_lookup_elem(&ring_shares, &share);
    u64 room = bpf_ringbuf_query(&records, BPF_RB_RING_SIZE), used = bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA);
    if (!own_bytes || vm->is_paused || *own_bytes > SHARE_OF_FREE * (room - used))
        return false;
    __sync_fetch_and_add(own_bytes, size);
    if (bpf_ringbuf_output(&records, record, size, used > room / 4 ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) == 0)
        return true;
    __sync_fetch_and_add(own_bytes, -size);
    return false;
}

static __always_inline void ring(enum doorbell reason)
{
    u64 word = reason;
    bpf_ringbuf_output(&doorbell, &word, sizeof word, 0);
}

static __always_inline bool send_lane(struct lane *lane, struct vm_slot *vm, enum record_kind kind)
{
    lane->header.kind = kind;
    if (send(vm, &lane->header, sizeof lane->header + cog_at_most(lane->size, RECORD_BODY_BYTES)))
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
    /* A VM gets its target late if its debug file comes late. The daemon sets `is_cog` after the target. */
    u64 version = lane->header.serial << 1 | *(const volatile u8 *)&vm->is_cog;
    if (lane->target_version != version)
        walk->target = vm->target;
    lane->target_version = version;
    walk->target.process_name_slot = vm->target.process_name_slot;
    walk->salt = vm->salt[kind];
    walk->time_ns = lane->header.time_ns;
    walk->name_table = vm->name_table;
    walk->wants_lines = vm->wants_lines;
    walk->is_calm = vm->is_calm && vm->has_uprobes;
    walk->fp_table = vm->fp_table;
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
    if (!(lane->target_version & 1) || lane->header.tid != vm->smalltalk_tid)
        return;
    if (!cog_walk_locate(walk)) {
        /* Until Smalltalk starts, globals that the VM has not touched yet have no page. */
        if (!vm->has_started)
            walk->stack.end = COG_END_NO_SMALLTALK;
        return;
    }
    if (lane->header.cause == CAUSE_TIMER)
        vm->next_tick_ns = lane->header.time_ns + vm->period_ns;
    if (!vm->has_started) {
        vm->has_started = true;
        ring(DOORBELL_PROCESS);
    }
    if (!is_anchored(vm, walk)) {
        cog_walk_stack(walk);
        if (walk->makes_memos && !cog_is_collecting(walk))
            vm->is_calm = vm->has_uprobes;
        return;
    }
    walk->stack.end = COG_END_ANCHORED;
    walk->stack.flags |= vm->anchor_kind == ANCHOR_FULL_GC ? COG_IN_FULL_GC : COG_IN_CODE_COMPACTION;
}

static __always_inline void count_losses(struct vm_slot *vm, enum measure measure, u64 count, u64 amount)
{
    __sync_fetch_and_add(&vm->lost[measure].amount, amount);
    __sync_fetch_and_add(&vm->lost[measure].count, count);
}

static __always_inline void count_unsent(struct vm_slot *vm, enum measure measure, u64 amount)
{
    count_losses(vm, measure, 1, amount);
    if (vm->is_paused)
        __sync_fetch_and_add(&vm->lost[measure].paused, 1);
}

/* Call it with interrupts off, which keeps the CPU's lane to one program. It reads the VM's globals. */
static __always_inline struct lane *begin_sample(struct vm_slot *vm, u16 slot, enum sample_cause cause)
{
    struct lane *lane = own_lane();
    if (!lane)
        return NULL;
    /* The user registers are saved in the same place however the kernel was entered. */
    COPY_REGISTERS(&lane->native.registers, (struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf()));
    begin_record(lane, vm, slot, RECORD_SAMPLE);
    lane->header.cause = cause;
    lane->header.pc = lane->native.registers.value[REG_PC];
    return lane;
}

static __always_inline void add_stack(struct lane *lane, struct vm_slot *vm, void *context, bool has_kernel)
{
    bpf_get_current_comm(lane->header.thread_name, sizeof lane->header.thread_name);
    bool has_native = false;
    if (bpf_get_current_task_btf()->mm && lane->header.pc) {
        lane->header.flags = RECORD_HAS_USER_STATE;
        walk_smalltalk(lane, vm);
        has_native = !in_code_zone(&lane->walk, lane->header.pc);
    }
    end_items(lane);
    if (has_kernel)
        append_kernel_frames(lane, context);
    if (has_native)
        append_native(lane);
}
