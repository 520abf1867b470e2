/* Retained mode: the host of cog/following.h, and the uprobe that runs it. */
#pragma once

#include "bpf/sample.h"
#include "cog/following.h"

COG_INLINE bool cog_following_read(u64 *word, u64 address)
{
    return bpf_probe_read_user(word, sizeof *word, (const void *)address) == 0;
}

COG_INLINE void cog_following_repeat(struct cog_followed *table, u32 limit,
                                     long (*step)(u32 index, struct cog_pass *pass))
{
    struct cog_pass pass = {table};
    bpf_loop(limit, step, &pass, 0);
}

COG_INLINE bool cog_following_tell(const struct cog_followed *table, u64 id, enum cog_fate fate)
{
    u32 slot = table->slot;
    const struct vm_slot *vm = bpf_map_lookup_elem(&vm_slots, &slot);
    if (!vm)
        return false;
    struct record_header news = {.serial = vm->serial,
                                 .time_ns = bpf_ktime_get_ns(),
                                 .amount = id,
                                 .slot = slot,
                                 .kind = RECORD_FATE,
                                 .cause = fate};
    return send(vm, &news, sizeof news);
}

static __always_inline struct cog_followed *followed_table_of(u32 slot)
{
    u32 only = 0;
    void *map = bpf_map_lookup_elem(&followed_tables, &slot);
    return map ? bpf_map_lookup_elem(map, &only) : NULL;
}

static __always_inline void publish_counts(struct vm_slot *vm, const struct cog_followed *table)
{
    vm->followed_objects = table->count;
    vm->untold_fates = table->untold;
}

/* Its cookie is an enum cog_collector_step. */
SEC("?uprobe")
int on_collector_step(struct pt_regs *registers)
{
    u16 slot;
    struct vm_slot *vm = find_vm(current_pid(), &slot);
    struct cog_followed *table = vm ? followed_table_of(slot) : NULL;
    if (!table)
        return 0;
    cog_follow_collector(table, bpf_get_attach_cookie(registers));
    publish_counts(vm, table);
    return 0;
}
