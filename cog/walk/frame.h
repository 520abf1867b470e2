/* What the words of one frame mean. `field` is its method field. */
#pragma once

#include "cog/walk/memory.h"

#define ANY_SIZE (~0ULL)

COG_INLINE bool is_machine_frame(const struct cog_walk *walk, u64 field)
{
    return field < walk->global[COG_NEW_SPACE_START];
}

/* The address of its CogMethod, embedded block or compiled code. */
COG_INLINE u64 frame_code(const struct cog_walk *walk, u64 field)
{
    return is_machine_frame(walk, field) ? field & ~(WORD - 1) : field;
}

COG_INLINE u32 frame_role(const struct cog_walk *walk, u64 field, u64 flags)
{
    bool is_block = is_machine_frame(walk, field) ? field & MACHINE_FRAME_IS_BLOCK : flags & INTERPRETER_FRAME_IS_BLOCK;
    return is_block ? COG_ROLE_BLOCK : COG_ROLE_FRAME;
}

COG_INLINE s64 frame_receiver_offset(const struct cog_walk *walk, u64 field)
{
    return is_machine_frame(walk, field) ? (s64)MACHINE_FRAME_RECEIVER : walk->target.layout.frame.receiver;
}

/* Of the frame at walk->fp, whose page has been entered. */
COG_INLINE u64 cog_frame_word(const struct cog_walk *walk, u64 offset)
{
    return cog_peek(&walk->frames, walk->fp + offset);
}

COG_INLINE u64 cog_frame_flags(const struct cog_walk *walk)
{
    return cog_frame_word(walk, walk->target.layout.frame.flags);
}

/* What the caller of an interpreter frame pushed first: the receiver, or a block's closure. */
COG_INLINE u64 cog_stacked_receiver(const struct cog_walk *walk)
{
    return cog_frame_word(walk, 2 * WORD + (cog_frame_flags(walk) >> 8 & 0xFF) * WORD);
}

/* A callee's return pc must lie in its caller's method, or at a trampoline that stands for such a pc. This is what
 * exposes a dead frame that still looks alive. */
COG_INLINE bool returns_into(const struct cog_walk *walk, u64 return_pc, u64 start, u64 size)
{
    return return_pc - start < size || in_trampolines(walk, return_pc) || !return_pc;
}
