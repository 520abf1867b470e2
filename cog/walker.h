/* The kernel's walker as plain C: for dumps, replayed memory, sanitizers and the fuzzer. */
#pragma once

#include "cog/layout.h"
#include "cog/memory.h"
#include "cog/names.h"
#include "cog/target.h"
#include "cog/x86_64.h"

struct cog_walker;

/* `fp_ranges` and `memory` must outlive it. */
struct cog_walker *cog_walker_new(const struct cog_target *target, const struct cog_fp_range *fp_ranges,
                                  struct cog_memory *memory);
void cog_walker_free(struct cog_walker *walker);

/* The stack of the thread that runs Smalltalk, caught with these registers. It lasts until the next walk. */
const struct cog_frames *cog_walker_sample(struct cog_walker *walker, const struct registers *registers);

/* The stack of a Process that is not running. */
const struct cog_frames *cog_walker_process(struct cog_walker *walker, u64 process);

/* At least the outermost `count` frames of the Process that runs, without its registers. Frames that have returned look
 * like live ones, so believe only what a sample bears out. */
const struct cog_frames *cog_walker_outer_frames(struct cog_walker *walker, u32 count);

/* Where a frame or a context keeps its values. */
struct cog_activation {
    u64 receiver_at;
    bool is_context;
};

/* One for each frame of the last walk, if that was not a sample. */
const struct cog_activation *cog_walker_activations(const struct cog_walker *walker);

/* Where it keeps its first temporary variable that is no argument. */
static inline u64 cog_first_temporary_at(struct cog_activation activation, u32 argument_count)
{
    return activation.is_context ? activation.receiver_at + (1 + argument_count) * WORD : activation.receiver_at - WORD;
}

/* Whether later walks give every frame its code and its pc, and not just the innermost. */
void cog_walker_want_lines(struct cog_walker *walker, bool wants_lines);

/* Whether the last walk used up its room for frames and names. Copies and receivers' classes take none of that. */
bool cog_walker_is_full(const struct cog_walker *walker);

struct cog_method_copy {
    const struct cog_code *code; /* NULL if there is no copy */
    u32 part;
    const u8 *machine; /* its CogMethod, or NULL */
    size_t machine_size;
};

/* What a sample would copy of a CompiledMethod or a CompiledBlock. It lasts until the next walk. */
struct cog_method_copy cog_walker_copy_method(struct cog_walker *walker, u64 method);

/* The name that a frame of that code would have, or NULL. It lasts until the next walk. */
const char *cog_walker_name_code(struct cog_walker *walker, u64 code, bool is_block);

/* For when objects moved during a walk, so that the names which it copied cannot be trusted. */
void cog_walker_forget_names(struct cog_walker *walker);
/* The same for what the last cog_walker_process() alone has copied. Blocks are slow to name, so a reader who forgot all
 * at each scavenge might never finish between two. */
void cog_walker_forget_last_names(struct cog_walker *walker);
