/* Reads the VM's globals, and tells from them how long an address keeps its meaning. */
#pragma once

#include "cog/walk/memory.h"

enum {
    MAX_C_STACK = 64 << 20,
    /* A class can be renamed and a method changed in place, which no counter shows. So names also expire, every 8 s. */
    NAME_LIFETIME_SHIFT = 33,
};

static long read_span(u32 index, struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    const struct cog_span *span = &walk->target.spans[cog_at_most(walk->cursor + index, COG_WALK_GLOBAL_COUNT - 1)];
    u8 *to = walk->span_bytes + span->at % COG_SPAN_BYTES;
    if (!cog_host_read(walk, to, cog_at_most(span->size, COG_MAX_SPAN), span->address))
        walk->lacks_globals = true;
    return COG_AGAIN;
}

COG_INLINE void cog_read_group(struct cog_walk *walk, enum cog_global_group group)
{
    walk->cursor = cog_first_global(group);
    cog_host_repeat(walk, cog_at_most(walk->target.span_counts[group], COG_WALK_GLOBAL_COUNT), read_span);
    for (u32 global = cog_first_global(group); global < cog_first_global(group + 1); global++) {
        typedef u64 __attribute__((may_alias, aligned(1))) packed_word;
        u64 word = *(const packed_word *)(walk->span_bytes + walk->target.globals[global].at % COG_SPAN_BYTES);
        u64 size = walk->target.globals[global].size;
        walk->global[global] = size ? word & ~0ULL >> (WORD - size) * 8 % 64 : 0;
    }
}

/* A VM sets the C stack's base for good as it enters Smalltalk. Where no `jmp_buf` shows that, the stack zone is taken
 * from the C stack, and the base then lies below it. */
COG_INLINE bool cog_has_started(const struct cog_walk *walk)
{
    u64 base = walk->global[COG_C_STACK_POINTER];
    return walk->global[COG_PAGES] && base && !in_stack_zone(walk, base) &&
           (walk->target.reentry_pc_address ? walk->has_entered
                                            : walk->global[COG_STACK_ZONE_START] - base < MAX_C_STACK);
}

static long read_field(u32 index, struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    u64 global = cog_at_most(cog_first_global(COG_GROUP_FIXED) + index, COG_WALK_GLOBAL_COUNT - 1);
    u64 *value = &walk->global[global], field = walk->target.globals[global].field;
    if (field && *value && !cog_host_read(walk, value, WORD, *value + field - 1))
        walk->lacks_globals = true;
    return COG_AGAIN;
}

/* What shows a start is read first, so that it shows one only if these were settled. */
COG_ROUTINE int cog_read_fixed_globals(struct cog_walk *walk)
{
    if (!walk)
        return 0;
    u64 reentry_pc = 0;
    if (walk->target.reentry_pc_address && !cog_host_read(walk, &reentry_pc, WORD, walk->target.reentry_pc_address))
        walk->lacks_globals = true;
    walk->has_entered = reentry_pc != 0;
    cog_read_group(walk, COG_GROUP_FIXED);
    cog_host_repeat(walk, COG_WALK_GLOBAL_COUNT - cog_first_global(COG_GROUP_FIXED), read_field);
    walk->has_ordered_zones = cog_zones_are_in_order(walk->global);
    walk->fixed_epoch = !walk->lacks_globals && walk->has_ordered_zones && cog_has_started(walk) ? walk->old_epoch : 0;
    return 0;
}

/* An address names one object only until objects move: old ones in a full collection, young ones in any. A full
 * collection scavenges twice without counting, so during one a young address holds for this walk alone. */
COG_INLINE void cog_read_globals(struct cog_walk *walk)
{
    walk->lacks_globals = false;
    cog_read_group(walk, COG_GROUP_LIVE);
    walk->global[COG_GC_MODE] = cog_gc_mode(walk->global[COG_GC_MODE], walk->global[COG_TENURE_CRITERION],
                                            walk->global[COG_COLLECTION_START], walk->global[COG_COLLECTION_END]);
    u64 epoch = cog_mix(walk->salt + (walk->time_ns >> NAME_LIFETIME_SHIFT), walk->global[COG_FULL_GCS]);
    walk->old_epoch = cog_mix(epoch, walk->global[COG_COMPACT_PASSES]);
    walk->code_epoch = 0;
    walk->makes_memos = false;
    walk->young_epoch = cog_mix(walk->old_epoch, cog_is_collecting(walk) ? walk->time_ns : walk->global[COG_SCAVENGES]);

    /* Another VM has another epoch. */
    if (!walk->fixed_epoch || walk->fixed_epoch != walk->old_epoch)
        cog_read_fixed_globals(walk);
}

/* In the run-time, methods may be moving in a compaction, which counts only at its end; or be about to be thrown away
 * by a primitive that has counted already, as it divorced every stack page. So a walk there makes no memo, and takes
 * one only if it knows that nothing moves. */
COG_INLINE void cog_trust_code_memos(struct cog_walk *walk, bool is_in_runtime)
{
    if (!walk->target.globals[COG_PAGE_DIVORCES].size)
        return;
    walk->makes_memos = !is_in_runtime;
    if (walk->makes_memos || (walk->is_calm && !cog_is_collecting(walk)))
        walk->code_epoch =
            cog_mix(cog_mix(walk->old_epoch, walk->global[COG_CODE_COMPACTIONS]), walk->global[COG_PAGE_DIVORCES]);
}
