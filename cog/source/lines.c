#include "cog/source/lines.h"

#include <sys/param.h>

/* What is known at an entry that a conditional jumps to. */
struct landing {
    const struct cog_entry *branch;
    size_t base;  /* the depth of the stack below the values of its arms */
    size_t depth; /* after the jump */
};

struct spreader {
    struct landing *landings; /* for each entry */
    struct cog_entry **stack; /* what pushed each value; NULL once that has its line */
    size_t depth;
    u32 line; /* of what ran last */
};

static void give_line(struct spreader *spreader, size_t base, u32 line)
{
    for (size_t i = base; i < spreader->depth; i++) {
        if (spreader->stack[i])
            spreader->stack[i]->line = line;
        spreader->stack[i] = NULL;
    }
}

/* Where arms meet, either may have run. So what comes then has the line of their conditional. */
static void leave_arm(struct spreader *spreader, const struct landing *landing)
{
    if (!landing->branch)
        return;
    spreader->line = landing->branch->line;
    give_line(spreader, landing->base, spreader->line);
}

/* Nested conditionals may share a landing. Only the outermost of them is sure to have run. */
static void jump(struct spreader *spreader, u32 target, const struct cog_entry *branch, size_t base)
{
    struct landing *landing = &spreader->landings[target];
    if (branch && (!landing->branch || branch < landing->branch))
        *landing = (struct landing){branch, base, spreader->depth};
}

static void run(struct spreader *spreader, struct cog_entry *entry, u32 index)
{
    const struct cog_instruction *instruction = &entry->instruction;
    const struct landing *here = &spreader->landings[index], *next = here + 1;
    leave_arm(spreader, here);
    if (here->branch)
        spreader->depth = here->depth;
    /* A jump forwards ends one arm, and the conditional's branch lands on the other, right after it. */
    if (instruction->operation == COG_JUMP && !entry->landmark) {
        leave_arm(spreader, next);
        jump(spreader, entry->target, next->branch, next->base);
    }
    if (entry->landmark)
        spreader->line = entry->line;
    entry->line = spreader->line;

    size_t used = instruction->operation == COG_STORE ? 1 : instruction->pops;
    give_line(spreader, spreader->depth - MIN(used, spreader->depth), spreader->line);
    spreader->depth -= MIN(instruction->pops, spreader->depth);
    if (entry->landmark == COG_LANDMARK_BRANCH)
        jump(spreader, entry->target, entry, spreader->depth);
    else if (entry->landmark == COG_LANDMARK_SEND || entry->landmark == COG_LANDMARK_ARRAY || entry->made_block)
        spreader->stack[spreader->depth++] = NULL;
    else if (instruction->operation == COG_PUSH || instruction->operation == COG_DUPLICATE ||
             instruction->operation == COG_MAKE_ARRAY)
        spreader->stack[spreader->depth++] = entry;
}

void cog_spread_lines(struct cog_outline *outline, struct cog_listing *listing)
{
    size_t count = outline->entries.count;
    AUTO_FREE struct landing *landings = xcalloc(count, sizeof *landings);
    AUTO_FREE struct cog_entry **stack = xcalloc(count, sizeof(void *));
    AUTO_FREE u32 *opening_lines = xcalloc(outline->block_count + 2, sizeof *opening_lines);
    struct spreader spreader = {landings, stack, .line = 1};
    for (u32 index = 0; index < count; index++) {
        struct cog_entry *entry = &outline->entries.items[index];
        run(&spreader, entry, index);
        if (entry->made_block)
            opening_lines[entry->made_block] = entry->line;
        if (entry->landmark == COG_LANDMARK_END) {
            memset(stack, 0, spreader.depth * sizeof(void *));
            spreader = (struct spreader){landings, stack, .line = opening_lines[entry->block + 1]};
        }
    }

    const struct cog_entry *last = NULL;
    ARRAY_FOREACH (entry, &outline->entries) {
        if (entry->landmark != COG_LANDMARK_END && (!last || last->block != entry->block || last->line != entry->line))
            ARRAY_PUSH(&listing->lines, (struct cog_line){{entry->block, entry->instruction.pc}, entry->line});
        last = entry;
    }
}
