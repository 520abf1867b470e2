#include "cog/source/outline.h"

#include "cog/source/syntax.h"

enum {
    FIRST_QUICK_PRIMITIVE = 256,
    LAST_QUICK_PRIMITIVE = 519,
};

/* The Array that holds the temporaries which blocks share is in no text. */
static bool makes_shared_temporaries(const struct cog_instruction *instruction)
{
    return instruction->operation == COG_MAKE_ARRAY && instruction->index > instruction->pops;
}

static enum cog_landmark landmark_of(const struct cog_instruction *instruction, const struct cog_instruction *previous)
{
    switch (instruction->operation) {
    case COG_CALL_PRIMITIVE:
        /* Those stand for a whole method such as `^x`. */
        return instruction->index >= FIRST_QUICK_PRIMITIVE && instruction->index <= LAST_QUICK_PRIMITIVE
                   ? COG_LANDMARK_RETURN
                   : COG_LANDMARK_PRIMITIVE;
    case COG_SEND:
        return COG_LANDMARK_SEND;
    case COG_STORE:
        return makes_shared_temporaries(previous) ? COG_NO_LANDMARK : COG_LANDMARK_STORE;
    case COG_JUMP_IF_TRUE:
    case COG_JUMP_IF_FALSE:
        return COG_LANDMARK_BRANCH;
    case COG_JUMP:
        return instruction->target <= instruction->pc ? COG_LANDMARK_LOOP : COG_NO_LANDMARK;
    case COG_MAKE_ARRAY:
        return makes_shared_temporaries(instruction) ? COG_NO_LANDMARK : COG_LANDMARK_ARRAY;
    case COG_RETURN:
        return COG_LANDMARK_RETURN;
    case COG_RETURN_FROM_BLOCK:
        return COG_LANDMARK_BLOCK_RETURN;
    default:
        return COG_NO_LANDMARK;
    }
}

static bool add_entries(struct cog_outline *outline, const struct cog_code *code, const struct cog_block *block,
                        u32 number)
{
    struct cog_instruction previous = {0}, at;
    for (u32 pc = block->start_pc; pc < block->end_pc; previous = at) {
        if (!cog_decode(&code->parts[block->part], pc, &at))
            return false;
        ARRAY_PUSH(&outline->entries, (struct cog_entry){at, landmark_of(&at, &previous), .block = number});
        pc = at.operation == COG_MAKE_EMBEDDED_BLOCK ? at.target : at.next_pc;
    }
    ARRAY_PUSH(&outline->entries, (struct cog_entry){{.pc = block->end_pc}, COG_LANDMARK_END, .block = number});
    return true;
}

static int compare_with_entry(const void *key, const void *item)
{
    const struct cog_spot *spot = key;
    const struct cog_entry *entry = item;
    return spot->block != entry->block ? (int)(spot->block - entry->block) : (int)(spot->pc - entry->instruction.pc);
}

static struct cog_entry *find_entry(const struct cog_outline *outline, u32 block, u32 pc)
{
    return bsearch(&(struct cog_spot){block, pc}, outline->entries.items, outline->entries.count,
                   sizeof(struct cog_entry), compare_with_entry);
}

static bool set_target(struct cog_outline *outline, struct cog_entry *entry, u32 block, u32 pc)
{
    const struct cog_entry *target = find_entry(outline, block, pc);
    entry->target = target ? target - outline->entries.items : 0;
    return target != NULL;
}

static bool link_entries(struct cog_outline *outline, const struct cog_blocks *blocks)
{
    for (u32 number = 1; number < blocks->count; number++) {
        const struct cog_block *block = &blocks->items[number];
        struct cog_entry *maker = find_entry(outline, block->outer, block->made_at);
        if (!maker || !set_target(outline, maker, number, block->start_pc))
            return false;
        maker->landmark = COG_LANDMARK_BLOCK;
        maker->made_block = number;
    }
    ARRAY_FOREACH (entry, &outline->entries) {
        bool jumps = entry->instruction.operation == COG_JUMP || entry->landmark == COG_LANDMARK_BRANCH;
        if (jumps && !set_target(outline, entry, entry->block, entry->instruction.target))
            return false;
    }
    return true;
}

/* False if the blocks nest deeper than any text may. */
static bool list_landmarks(struct cog_outline *outline, u32 first, u32 depth)
{
    for (u32 index = first; depth <= COG_MAX_NESTING; index++) {
        struct cog_entry *entry = &outline->entries.items[index];
        entry->landmarks_before = outline->landmarks.count;
        if (entry->landmark)
            ARRAY_PUSH(&outline->landmarks, index);
        if (entry->landmark == COG_LANDMARK_END)
            return true;
        if (entry->made_block && !list_landmarks(outline, entry->target, depth + 1))
            break;
    }
    return false;
}

enum cog_listing_fault cog_outline_make(const struct cog_code *code, struct cog_outline *outline)
{
    struct cog_blocks blocks = cog_list_blocks(code);
    bool is_whole = blocks.count > 0;
    for (u32 number = 0; is_whole && number < blocks.count; number++)
        is_whole = add_entries(outline, code, &blocks.items[number], number);
    is_whole = is_whole && link_entries(outline, &blocks);
    outline->block_count = is_whole ? blocks.count - 1 : 0;
    ARRAY_FREE(&blocks);
    if (!is_whole)
        return COG_BYTECODES_DO_NOT_DECODE;
    return list_landmarks(outline, 0, 0) ? COG_LISTED : COG_TEXT_DOES_NOT_MATCH;
}

void cog_outline_clear(struct cog_outline *outline)
{
    ARRAY_FREE(&outline->entries);
    ARRAY_FREE(&outline->landmarks);
}
