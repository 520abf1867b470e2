/* The maps, and the look-up of the VM that a task belongs to. */
#pragma once

#include "bpf/kernel.h"
#include "bpf/records.h"
#include "cog/walk/state.h"

enum {
    MAX_PID_NAMESPACE_LEVELS = 33
};

/* The inode of the daemon's pid namespace, or 0 in the host's. */
const volatile u32 daemon_pid_namespace;

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4 << 20);
} records SEC(".maps");

/* The bytes that each user has in `records`. The kernel side adds, and the daemon subtracts. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, MAX_VMS);
    __type(key, u32);
    __type(value, u64);
} ring_shares SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} doorbell SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MAX_VMS);
    __type(key, u32);
    __type(value, u32);
} slot_by_pid SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, MAX_VMS);
    __type(key, u32);
    __type(value, struct vm_slot);
} vm_slots SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, NAME_TABLES);
    __type(key, u32);
    __type(value, struct cog_caches);
} name_tables SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, FP_TABLES *COG_MAX_FP_RANGES);
    __type(key, u32);
    __type(value, struct cog_fp_range);
} fp_ranges SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 2048);
    __type(key, struct executable_key);
    __type(value, u32);
} executable_runs SEC(".maps");

struct followed_table {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(u32));
    __uint(value_size, sizeof(struct cog_followed));
};

/* By slot. A VM has a table only while all the uprobes on its collector are set. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, MAX_VMS);
    __type(key, u32);
    __array(values, struct followed_table);
} followed_tables SEC(".maps");

enum {
    RECORD_WALK_BYTES = sizeof(struct cog_stack) + COG_ITEM_ROOM,
    RECORD_BODY_BYTES = RECORD_WALK_BYTES + MAX_KERNEL_FRAMES * WORD + sizeof(struct native_header) +
                        NATIVE_INNER_BYTES + NATIVE_OUTER_BYTES + sizeof(struct new_object),
};

_Static_assert(sizeof(struct record_header) == COG_HOST_HEADER_BYTES, "the walker's result follows the header");

/* A record is built where it is sent from: its body begins with the walker's result. */
struct lane {
    u64 is_busy;
    u64 target_version; /* the serial of the VM whose target the walker has, above a bit for its `is_cog` */
    struct native_header native;
    u64 size, copy_from, copy_end;
    union {
        struct cog_walk walk;
        struct {
            u8 walker_state[__builtin_offsetof(struct cog_walk, host_header)];
            struct record_header header;
            u8 body[RECORD_BODY_BYTES + MEMORY_PAGE_SIZE];
        };
    };
};

/* The anchor lanes, then one for each CPU. A per-CPU map cannot hold values this large. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, u32);
    __type(value, struct lane);
} lanes SEC(".maps");

static __always_inline struct lane *own_lane(void)
{
    u32 index = ANCHOR_LANES + bpf_get_smp_processor_id();
    return bpf_map_lookup_elem(&lanes, &index);
}

/* A task's id as the daemon sees it, or 0 if it does not. */
__noinline u32 visible_id(u64 task_address)
{
    const struct pid *pid = BPF_CORE_READ((const struct task_struct *)task_address, thread_pid);
    u32 deepest = BPF_CORE_READ(pid, level);
    for (u32 level = 0; level <= deepest && level < MAX_PID_NAMESPACE_LEVELS; level++) {
        const struct upid *number = (const void *)pid->numbers + (u64)level * bpf_core_type_size(struct upid);
        if (BPF_CORE_READ(number, ns, ns.inum) == daemon_pid_namespace)
            return BPF_CORE_READ(number, nr);
    }
    return 0;
}

static __always_inline u32 current_tid(void)
{
    return daemon_pid_namespace ? visible_id(bpf_get_current_task()) : (u32)bpf_get_current_pid_tgid();
}

static __always_inline u32 current_pid(void)
{
    if (!daemon_pid_namespace)
        return bpf_get_current_pid_tgid() >> 32;
    return visible_id((u64)BPF_CORE_READ((const struct task_struct *)bpf_get_current_task(), group_leader));
}

static __always_inline struct vm_slot *find_vm(u32 pid, u16 *slot)
{
    u32 *index = bpf_map_lookup_elem(&slot_by_pid, &pid);
    if (!index)
        return NULL;
    *slot = *index;
    return bpf_map_lookup_elem(&vm_slots, index);
}
