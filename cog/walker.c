#include "cog/walker.h"

#include "cog/walk/walk.h"
#include "util/memory.h"

#include <string.h>

enum {
    MAX_ROUNDS = 16
};

struct cog_walker {
    struct cog_walk walk; /* first, so that the host's functions can find the rest */
    struct cog_memory *memory;
    const struct cog_fp_range *fp_ranges;
    struct cog_names *names;
    struct cog_caches caches;
    struct cog_caches earlier_caches; /* before the last walk of a Process */
    struct cog_activation activations[COG_MAX_DEPTH];
};

COG_INLINE bool cog_host_read(struct cog_walk *walk, void *to, u32 size, u64 address)
{
    struct cog_memory *memory = ((struct cog_walker *)walk)->memory;
    if (size == 0 || memory->read(memory, to, size, address))
        return true;
    memset(to, 0, size);
    walk->read_errors = 1;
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

COG_INLINE volatile struct cog_caches *cog_host_caches(struct cog_walk *walk)
{
    return &((struct cog_walker *)walk)->caches;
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
    const struct cog_walk *walk = &walker->walk;
    const u8 *result = (const u8 *)walk + offsetof(struct cog_walk, stack);
    return cog_names_decode(walker->names, &walk->target.layout, result, sizeof walk->stack + walk->stack.item_bytes);
}

const struct cog_frames *cog_walker_sample(struct cog_walker *walker, const struct registers *registers)
{
    struct cog_walk *walk = begin(walker);
    walk->registers = *registers;
    if (cog_walk_locate(walk))
        cog_walk_stack(walk);
    return decode(walker);
}

static struct cog_activation frame_activation(const struct cog_walk *walk, u64 fp)
{
    return (struct cog_activation){fp + frame_receiver_offset(walk, cog_peek(&walk->frames, fp + FRAME_METHOD)), false};
}

/* As cog_walk_frames(). A step takes one frame or context, and then perhaps a run of frames. */
static void walk_activations(struct cog_walker *walker)
{
    struct cog_walk *walk = &walker->walk;
    walk->stack.end = COG_END_BAD_CONTEXT;
    walk->previous_field = 0;
    walk->previous_item = NO_ITEM;
    for (u32 index = 0, goes_on = true; goes_on && index < MAX_WALK_STEPS; index++) {
        u32 depth = walk->depth;
        struct cog_activation first =
            walk->fp ? frame_activation(walk, walk->fp)
                     : (struct cog_activation){slot_address(walk->context, CONTEXT_RECEIVER), true};
        goes_on = walk_step(index, &(struct cog_loop){walk}) == COG_AGAIN;
        for (u32 i = 0; depth + i < walk->depth && depth + i < COG_MAX_DEPTH; i++)
            walker->activations[depth + i] = i ? frame_activation(walk, walk->run[i - 1].fp) : first;
    }
}

const struct cog_activation *cog_walker_activations(const struct cog_walker *walker)
{
    return walker->activations;
}

/* A callee's frame begins with its caller's address, which nothing else in the caller's frame can hold. */
static u64 find_callee(struct cog_walk *walk, u64 fp)
{
    for (u64 at = fp + FRAME_LOWEST; fp - at < MAX_FRAME_BYTES; at -= WORD) {
        if (cog_word(walk, at) == fp)
            return at;
    }
    return 0;
}

/* From the frame that lies `height` above the base of the active page. */
static const struct cog_frames *walk_active_page(struct cog_walker *walker, u32 height)
{
    struct cog_walk *walk = begin(walker);
    u64 fp = cog_word(walk, walk->global[COG_STACK_PAGE] + offsetof(struct stack_page, base_fp));
    for (; fp && height; height--)
        fp = find_callee(walk, fp);
    walk->fp = fp;
    if (!cog_is_unreadable(walk) && cog_enter_page(walk, fp))
        walk_activations(walker);
    return decode(walker);
}

const struct cog_frames *cog_walker_outer_frames(struct cog_walker *walker, u32 count)
{
    const struct cog_frames *from_base = walk_active_page(walker, 0);
    return from_base->count >= count ? from_base : walk_active_page(walker, count - from_base->count);
}

static const struct cog_frames *walk_process(struct cog_walker *walker, u64 process)
{
    struct cog_walk *walk = begin(walker);
    if (cog_is_unreadable(walk))
        return decode(walker);
    process = cog_follow(walk, process);
    cog_emit_process(walk, process);
    walk->context = cog_slot(walk, process, PROCESS_SUSPENDED_CONTEXT);
    walk_activations(walker);
    return decode(walker);
}

/* One walk copies only so many methods. A dump has no later sample to take the rest, so it walks again. */
const struct cog_frames *cog_walker_process(struct cog_walker *walker, u64 process)
{
    /* Any bytes beyond an item for each frame and one for the Process are definitions. */
    if (walker->walk.stack.item_bytes > (walker->walk.depth + 1) * sizeof(struct cog_item) || walker->walk.wants_lines)
        walker->earlier_caches = walker->caches;
    const struct cog_frames *walked = walk_process(walker, process);
    for (int round = 1; round < MAX_ROUNDS && walker->walk.wants_lines && !cog_may_copy(&walker->walk); round++)
        walked = walk_process(walker, process);
    return walked;
}

void cog_walker_want_lines(struct cog_walker *walker, bool wants_lines)
{
    walker->walk.wants_lines = wants_lines;
}

bool cog_walker_is_full(const struct cog_walker *walker)
{
    return cog_items_full(&walker->walk);
}

struct cog_method_copy cog_walker_copy_method(struct cog_walker *walker, u64 method)
{
    struct cog_walk *walk = begin(walker);
    struct cog_method_copy copy = {0};
    cog_walker_forget_names(walker);
    method = cog_follow(walk, method);
    bool is_jitted = method && cog_read_unit(walk, cog_word(walk, slot_address(method, 0)));
    u32 slot =
        is_jitted ? cog_find_unit_name(walk, COG_ROLE_FRAME) : cog_find_method_name(walk, COG_ROLE_FRAME, method);
    if (slot == NO_ITEM)
        return copy;
    cog_emit(walk, COG_ROLE_FRAME, slot);
    struct cog_definition definition;
    memcpy(&definition, walk->items, sizeof definition);
    size_t before_machine = sizeof definition + padded_text_size(definition.class_name) +
                            padded_text_size(definition.selector) + definition.copy_size;
    return (struct cog_method_copy){decode(walker)->frames[0].code, definition.part,
                                    definition.machine_size ? walk->items + before_machine : NULL,
                                    definition.machine_size};
}

const char *cog_walker_name_code(struct cog_walker *walker, u64 code, bool is_block)
{
    struct cog_walk *walk = begin(walker);
    code = cog_follow(walk, code);
    u32 slot = code ? cog_find_name(walk, code, header_identity(walk->header) << 1, 0) : NO_ITEM;
    if (slot == NO_ITEM)
        return NULL;
    cog_emit(walk, is_block ? COG_ROLE_BLOCK : COG_ROLE_FRAME, slot);
    const struct cog_frames *named = decode(walker);
    return named->count ? named->frames[0].name : NULL;
}

void cog_walker_forget_names(struct cog_walker *walker)
{
    memset(&walker->caches, 0, sizeof walker->caches);
    walker->earlier_caches = walker->caches;
}

void cog_walker_forget_last_names(struct cog_walker *walker)
{
    struct cog_caches *now = &walker->caches, *earlier = &walker->earlier_caches;
    for (size_t i = 0; i < COUNT_OF(now->names); i++)
        now->names[i] = earlier->names[i] = now->names[i] == earlier->names[i] ? now->names[i] : 0;
    for (size_t i = 0; i < COUNT_OF(now->copies); i++)
        now->copies[i] = earlier->copies[i] = now->copies[i] == earlier->copies[i] ? now->copies[i] : 0;
    for (size_t i = 0; i < COUNT_OF(now->classes); i++)
        now->classes[i] = earlier->classes[i] = now->classes[i] == earlier->classes[i] ? now->classes[i] : 0;
}
