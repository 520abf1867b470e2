#include "cog/walker.h"

#include "cog/walk/walk.h"
#include "util/memory.h"

#include <string.h>

struct cog_walker {
    struct cog_walk walk; /* first, so that the host's functions can find the rest */
    struct cog_memory *memory;
    const struct cog_fp_range *fp_ranges;
    struct cog_names *names;
    u64 name_cache[COG_NAME_SLOTS];
};

COG_INLINE bool cog_host_read(struct cog_walk *walk, void *to, u32 size, u64 address)
{
    struct cog_memory *memory = ((struct cog_walker *)walk)->memory;
    if (size == 0 || memory->read(memory, to, size, address))
        return true;
    memset(to, 0, size);
    return false;
}

COG_INLINE void cog_host_repeat(struct cog_walk *walk, u32 limit, long (*step)(u32 index, struct cog_loop *loop))
{
    struct cog_loop loop = {walk};
    for (u32 index = 0; index < limit; index++) {
        if (step(index, &loop) != COG_AGAIN)
            break;
    }
}

COG_INLINE volatile u64 *cog_host_names(struct cog_walk *walk)
{
    return ((struct cog_walker *)walk)->name_cache;
}

COG_INLINE const struct cog_fp_range *cog_host_fp_range(struct cog_walk *walk, u32 index)
{
    return index < walk->target.fp_range_count ? &((struct cog_walker *)walk)->fp_ranges[index] : NULL;
}

struct cog_walker *cog_walker_new(const struct cog_target *target, const struct cog_fp_range *fp_ranges,
                                  struct cog_memory *memory)
{
    struct cog_walker *walker = xcalloc(1, sizeof *walker);
    walker->walk.target = *target;
    walker->walk.salt = 1; /* with 0, a VM that has not collected yet would have no epoch, and so no memos */
    walker->memory = memory;
    walker->fp_ranges = fp_ranges;
    walker->names = cog_names_new();
    return walker;
}

void cog_walker_free(struct cog_walker *walker)
{
    if (!walker)
        return;
    cog_names_free(walker->names);
    free(walker);
}

static struct cog_walk *begin(struct cog_walker *walker)
{
    walker->walk.time_ns++;
    cog_walk_begin(&walker->walk);
    return &walker->walk;
}

static const struct cog_frames *decode(struct cog_walker *walker)
{
    const u8 *result = (const u8 *)&walker->walk + offsetof(struct cog_walk, stack);
    return cog_names_decode(walker->names, result, sizeof walker->walk.stack + walker->walk.stack.item_bytes);
}

const struct cog_frames *cog_walker_sample(struct cog_walker *walker, const struct registers *registers)
{
    struct cog_walk *walk = begin(walker);
    walk->registers = *registers;
    if (cog_walk_locate(walk))
        cog_walk_stack(walk);
    return decode(walker);
}

const struct cog_frames *cog_walker_process(struct cog_walker *walker, u64 process)
{
    struct cog_walk *walk = begin(walker);
    if (cog_is_unreadable(walk))
        return decode(walker);
    process = cog_follow(walk, process);
    cog_emit_process(walk, process);
    walk->context = cog_slot(walk, process, PROCESS_SUSPENDED_CONTEXT);
    cog_walk_frames(walk);
    return decode(walker);
}

void cog_walker_forget_names(struct cog_walker *walker)
{
    memset(walker->name_cache, 0, sizeof walker->name_cache);
}
