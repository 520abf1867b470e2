/* Adds the kernel's frames and a copy of the C stack to a record. The daemon unwinds the copy. */
#pragma once

#include "bpf/walk_host.h"

static __always_inline void *record_end(struct lane *lane, u64 room)
{
    return lane->body + cog_at_most(lane->size, sizeof lane->body - room);
}

static __always_inline void append_kernel_frames(struct lane *lane, void *context)
{
    long size = bpf_get_stack(context, record_end(lane, MAX_KERNEL_FRAMES * WORD), MAX_KERNEL_FRAMES * WORD, 0);
    lane->header.kernel_frames = size > 0 ? (u64)size / WORD : 0;
    lane->size += lane->header.kernel_frames * WORD;
}

struct copy_loop {
    struct lane *lane;
    bool stops_at_hole;
};

/* Page by page, because a buffer on the stack can have pages that were never touched. They come as zeros. */
static long copy_page(u32 index __attribute__((unused)), struct copy_loop *loop)
{
    struct lane *lane = loop->lane;
    if (lane->copy_from >= lane->copy_end)
        return COG_STOP;
    u64 size = MEMORY_PAGE_SIZE - lane->copy_from % MEMORY_PAGE_SIZE;
    if (size > lane->copy_end - lane->copy_from)
        size = lane->copy_end - lane->copy_from;
    size = cog_at_most(size, MEMORY_PAGE_SIZE);
    if (bpf_probe_read_user(record_end(lane, MEMORY_PAGE_SIZE), size, (void *)lane->copy_from) && loop->stops_at_hole)
        return COG_STOP;
    lane->copy_from += size;
    lane->size += size;
    return COG_AGAIN;
}

static __always_inline u32 append_stack(struct lane *lane, u64 start, u64 end, bool stops_at_hole)
{
    struct copy_loop loop = {lane, stops_at_hole};
    lane->copy_from = start;
    lane->copy_end = end;
    bpf_loop(NATIVE_INNER_BYTES / MEMORY_PAGE_SIZE + 1, copy_page, &loop, 0);
    return lane->copy_from - start;
}

enum {
    COMPILER_CALLS_BYTES = 4096,
    VM_TEXT_BYTES = 8 << 20,
};

/* Near enough to `interpret` to be no plugin or library. */
static __always_inline bool runs_in_vm(const struct cog_walk *walk)
{
    return walk->registers.value[REG_PC] - (walk->target.interpret_start - VM_TEXT_BYTES) < 2ULL * VM_TEXT_BYTES;
}

/* Chooses the parts of the C stack, and leaves their sizes in lane->native. */
static __always_inline void plan_native(struct lane *lane)
{
    const struct cog_walk *walk = &lane->walk;
    u64 sp = lane->native.registers.value[REG_SP], end = walk->stack.native_end;
    u64 inner_end = !end ? sp + NATIVE_INNER_BYTES : walk->signal_end ? walk->signal_end : end;
    /* The JIT compiler's buffers are most of its stack, and hold no frame. */
    u64 buffer = walk->global[COG_COMPILER_BUFFER];
    if (buffer - sp < COMPILER_CALLS_BYTES && buffer < inner_end && end && runs_in_vm(walk))
        inner_end = buffer;
    lane->native.inner_size = cog_at_most(inner_end - sp, NATIVE_INNER_BYTES);

    u64 rest = walk->signal_end ? walk->registers.value[REG_SP] : sp + lane->native.inner_size;
    lane->native.outer_size = end > rest ? cog_at_most(end - rest, NATIVE_OUTER_BYTES) : 0;
    lane->native.outer_start = end - lane->native.outer_size;
}

static __always_inline void append_native(struct lane *lane)
{
    struct native_header *native = &lane->native, *header = record_end(lane, sizeof *header);
    u64 sp = native->registers.value[REG_SP];
    plan_native(lane);
    lane->size += sizeof *header;
    native->inner_size = append_stack(lane, sp, sp + native->inner_size, !lane->walk.stack.native_end);
    append_stack(lane, native->outer_start, native->outer_start + native->outer_size, false);
    *header = *native;
    lane->header.flags |= RECORD_HAS_NATIVE;
}
