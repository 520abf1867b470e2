/* The walker's host in the kernel. */
#pragma once

#include "bpf/maps.h"
#include "cog/walk/walk.h"

COG_INLINE bool cog_host_read(struct cog_walk *walk, void *to, u32 size, u64 address)
{
    long error = bpf_probe_read_user(to, size, (const void *)address);
    walk->read_errors |= error;
    return error == 0;
}

COG_INLINE void cog_host_repeat(struct cog_walk *walk, u32 limit, long (*step)(u32 index, struct cog_loop *loop))
{
    struct cog_loop loop = {walk};
    bpf_loop(limit, step, &loop, 0);
}

COG_INLINE volatile struct cog_caches *cog_host_caches(struct cog_walk *walk)
{
    u32 table = walk->name_table;
    return bpf_map_lookup_elem(&name_tables, &table);
}

COG_INLINE const struct cog_fp_range *cog_host_fp_range(struct cog_walk *walk, u32 index)
{
    index += walk->fp_table * COG_MAX_FP_RANGES;
    return bpf_map_lookup_elem(&fp_ranges, &index);
}
