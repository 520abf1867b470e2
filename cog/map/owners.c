/* The VM's map says only where the code of some bytecodes ends: sends, most branches, and a few more. The code between
 * two entries may still belong to several statements, even to both arms of a conditional. So it is split again where a
 * store, a return or a jump can be recognised in it. */
#include "cog/map/owners.h"

#include "cog/layout.h"

/* Opcodes whose entries do not follow from what they do. */
enum {
    V3_LONG_STORE = 129,
    V3_LONG_STORE_AND_POP = 130,
    V3_DO_ANYTHING = 132,
    SISTA_LONG_JUMP = 237,
    SISTA_LONG_STORE = 245,
};

/* The special selectors that are never really sent. */
enum {
    SPECIAL_IDENTICAL = 22,
    SPECIAL_NOT_IDENTICAL = 24
};

enum entry_need {
    HAS_NO_ENTRY,
    HAS_ENTRY,
    HAS_ENTRY_IF_GUARDED, /* a VM with read-only objects checks each store into one */
};

enum landmark {
    NO_LANDMARK,
    FRAME_STORE,
    OBJECT_STORE,
    CHECKED_OBJECT_STORE,
    RETURN,
    JUMP,
};

/* Goes through one section and its block's bytecodes, in step. */
struct pairing {
    const struct machine_method *method;
    const struct machine_section *section;
    const struct mapped_part *mapped;
    struct short_spot *owners;
    u32 block;
    u32 at;     /* all before this offset has its owner */
    u32 missed; /* a bit for each landmark that is not there before the next entry */
};

static const struct short_spot nowhere = {SHORT_UNKNOWN, SHORT_UNKNOWN};

static const struct cog_block *block_of(const struct pairing *pairing)
{
    return &pairing->mapped->blocks->items[pairing->block];
}

static void give(struct pairing *pairing, u32 end, u32 pc)
{
    struct short_spot spot = {(u16)pairing->block,
                              pc == COG_UNKNOWN ? SHORT_UNKNOWN : (u16)(pc - pairing->mapped->part->first_pc)};
    while (pairing->at < end)
        pairing->owners[pairing->at++] = spot;
}

/* Steps over the bodies of inner blocks. */
static bool next_bytecode(const struct pairing *pairing, struct cog_instruction *bytecode)
{
    u32 pc = bytecode->operation == COG_MAKE_EMBEDDED_BLOCK ? bytecode->target : bytecode->next_pc;
    return pc < block_of(pairing)->end_pc && cog_decode(pairing->mapped->part, pc, bytecode);
}

/* What to give next_bytecode() first. A primitive, and the store of its error code, are part of the prologue. */
static struct cog_instruction before_body(const struct pairing *pairing)
{
    const struct cog_part *part = pairing->mapped->part;
    struct cog_instruction none = {.next_pc = block_of(pairing)->start_pc}, primitive = none;
    if (!next_bytecode(pairing, &primitive) || primitive.operation != COG_CALL_PRIMITIVE)
        return none;
    struct cog_instruction store = primitive;
    u32 long_store = cog_part_is_sista(part) ? SISTA_LONG_STORE : V3_LONG_STORE;
    return next_bytecode(pairing, &store) && store.opcode == long_store ? store : primitive;
}

static bool is_backward_jump(const struct cog_instruction *bytecode)
{
    return bytecode->operation == COG_JUMP && bytecode->target <= bytecode->pc;
}

static enum entry_need entry_need(const struct pairing *pairing, const struct cog_instruction *bytecode)
{
    bool is_sista = cog_part_is_sista(pairing->mapped->part);
    if (!is_sista && bytecode->opcode == V3_DO_ANYTHING)
        return HAS_ENTRY;
    if (!is_sista && (bytecode->opcode == V3_LONG_STORE || bytecode->opcode == V3_LONG_STORE_AND_POP))
        return HAS_ENTRY_IF_GUARDED;
    switch (bytecode->operation) {
    case COG_SEND:
        return bytecode->is_special && bytecode->index >= SPECIAL_IDENTICAL && bytecode->index <= SPECIAL_NOT_IDENTICAL
                   ? HAS_NO_ENTRY
                   : HAS_ENTRY;
    case COG_JUMP:
        return (is_sista ? bytecode->opcode == SISTA_LONG_JUMP : is_backward_jump(bytecode)) ? HAS_ENTRY : HAS_NO_ENTRY;
    case COG_JUMP_IF_TRUE:
    case COG_JUMP_IF_FALSE:
        return HAS_ENTRY;
    case COG_RETURN:
        return pairing->block ? HAS_ENTRY : HAS_NO_ENTRY;
    case COG_STORE:
        return bytecode->operand == COG_INSTANCE_VARIABLE || bytecode->operand == COG_LITERAL_VARIABLE
                   ? HAS_ENTRY_IF_GUARDED
                   : HAS_NO_ENTRY;
    default:
        return HAS_NO_ENTRY;
    }
}

/* A store's check tests the value, and skips a call that remembers the object. Returns where that ends, or 0. */
static u32 store_check_end(const struct machine_method *method, const struct machine_instruction *store, u32 limit)
{
    const struct machine_instruction *test = machine_instruction_at(method, store->end);
    const struct machine_instruction *branch = test ? machine_instruction_at(method, test->end) : NULL;
    if (!branch || branch->flow != MACHINE_BRANCHES || branch->target <= branch->end || branch->target > limit)
        return 0;
    const struct machine_instruction *after = machine_instruction_at(method, branch->target);
    return after && after[-1].flow == MACHINE_CALLS ? branch->target : 0;
}

/* Where the first such landmark ends, or 0 if it does not before `limit`. */
static u32 landmark_end(const struct pairing *pairing, enum landmark landmark, u32 limit)
{
    const struct machine_method *method = pairing->method;
    u32 furthest = 0, end;
    for (const struct machine_instruction *at = machine_instruction_at(method, pairing->at); at && at->end <= limit;
         at = machine_instruction_at(method, at->end)) {
        bool stores_in_object = at->store == MACHINE_STORES_IN_OBJECT;
        if (landmark == CHECKED_OBJECT_STORE && stores_in_object && (end = store_check_end(method, at, limit)))
            return end;
        /* A jump that another skips lies within the code of one bytecode. */
        if ((landmark == JUMP && at->flow == MACHINE_JUMPS && at->target > at->start && at->end > furthest) ||
            (landmark == FRAME_STORE && at->store == MACHINE_STORES_IN_FRAME) ||
            (landmark == OBJECT_STORE && stores_in_object) || (landmark == RETURN && at->flow == MACHINE_RETURNS))
            return at->end;
        furthest = at->target > furthest ? at->target : furthest;
    }
    return 0;
}

static void give_landmark(struct pairing *pairing, enum landmark landmark, u32 limit, u32 pc)
{
    if (landmark == NO_LANDMARK || pairing->missed >> landmark & 1)
        return;
    u32 end = landmark_end(pairing, landmark, limit);
    if (!end)
        pairing->missed |= 1U << landmark;
    give(pairing, end, pc);
}

static bool is_return(const struct cog_instruction *bytecode)
{
    return bytecode->operation == COG_RETURN || bytecode->operation == COG_RETURN_FROM_BLOCK;
}

/* Of a bytecode that has no entry. `value` is the one before it; a constant is stored without a check. */
static enum landmark landmark_of(const struct cog_instruction *bytecode, const struct cog_instruction *value)
{
    if (bytecode->operation != COG_STORE)
        return is_return(bytecode) ? RETURN : bytecode->operation == COG_JUMP ? JUMP : NO_LANDMARK;
    if (bytecode->operand == COG_TEMPORARY)
        return FRAME_STORE;
    bool is_constant =
        value->operation == COG_PUSH &&
        (value->operand == COG_NIL_VALUE || value->operand == COG_CONSTANT || value->operand == COG_LITERAL);
    return is_constant ? OBJECT_STORE : CHECKED_OBJECT_STORE;
}

/* A method that needs no frame has no entries. One that only sets variables has such a path too, before its frame. */
static void pair_frameless_path(struct pairing *pairing, u32 limit)
{
    struct cog_instruction bytecode = before_body(pairing);
    if (bytecode.next_pc != block_of(pairing)->start_pc || !landmark_end(pairing, RETURN, limit))
        return;
    /* The check of the receiver's class ends with a branch back, to the call that reports a miss. */
    const struct machine_instruction *at = machine_instruction_at(pairing->method, pairing->at);
    while (at->flow != MACHINE_RETURNS && !(at->flow == MACHINE_BRANCHES && at->target < at->start))
        at++;
    if (at->flow == MACHINE_BRANCHES)
        give(pairing, at->end, bytecode.next_pc);
    while (next_bytecode(pairing, &bytecode)) {
        enum landmark landmark = bytecode.operation == COG_STORE ? OBJECT_STORE
                                 : is_return(&bytecode)          ? RETURN
                                                                 : NO_LANDMARK;
        give_landmark(pairing, landmark, limit, bytecode.pc);
    }
}

static bool entry_fits(const struct pairing *pairing, const struct machine_entry *entry,
                       const struct cog_instruction *bytecode)
{
    if (entry->is_send || bytecode->operation != COG_SEND || bytecode->is_special)
        return !entry->is_send || bytecode->operation == COG_SEND;
    /* A send that nothing reaches is compiled to nothing. */
    const struct machine_instruction *last = machine_instruction_at(pairing->method, entry->offset - 1U);
    return last ? last->does_nothing : !pairing->section->instruction_count;
}

static void give_entry(struct pairing *pairing, const struct machine_entry *entry,
                       const struct cog_instruction *bytecode)
{
    /* A landmark may have taken all. Whoever waits at the entry is still at this bytecode. */
    if (pairing->at == entry->offset && entry[-1].offset < entry->offset)
        pairing->at--;
    give(pairing, entry->offset, bytecode->pc);
    pairing->missed = 0;
    /* After the call that checks for interrupts, a loop jumps back once more. */
    const struct machine_instruction *next = machine_instruction_at(pairing->method, entry->offset);
    if (is_backward_jump(bytecode) && next && next->flow == MACHINE_JUMPS && next->target < next->start)
        give(pairing, next->end, bytecode->pc);
}

/* Returns false if the entries do not come out even with the bytecodes. */
static bool pair_body(struct pairing *pairing)
{
    const struct machine_section *section = pairing->section;
    u32 counts[HAS_ENTRY_IF_GUARDED + 1] = {0};
    for (struct cog_instruction bytecode = before_body(pairing); next_bytecode(pairing, &bytecode);)
        counts[entry_need(pairing, &bytecode)]++;
    bool is_guarded = section->entry_count != counts[HAS_ENTRY];
    if (is_guarded && section->entry_count != counts[HAS_ENTRY] + counts[HAS_ENTRY_IF_GUARDED])
        return false;

    const struct machine_entry *entry = pairing->method->entries.items + section->first_entry;
    const struct machine_entry *entries_end = entry + section->entry_count;
    struct cog_instruction bytecode = before_body(pairing), previous = bytecode;
    bool is_reached = true;
    u32 worker = 0; /* the last bytecode of an arm that does more than leave it */
    for (; next_bytecode(pairing, &bytecode); previous = bytecode) {
        if (pairing->mapped->is_target[bytecode.pc - pairing->mapped->part->first_pc]) {
            is_reached = true;
            worker = 0;
            previous.operation = COG_DO_NOTHING;
        }
        if (!worker || (bytecode.operation != COG_JUMP && bytecode.operation != COG_POP))
            worker = bytecode.pc;
        enum entry_need need = entry_need(pairing, &bytecode);
        if (need == HAS_ENTRY || (need == HAS_ENTRY_IF_GUARDED && is_guarded)) {
            if (!entry_fits(pairing, entry, &bytecode))
                return false;
            give_entry(pairing, entry++, &bytecode);
        } else if (is_reached) {
            give_landmark(pairing, landmark_of(&bytecode, &previous),
                          entry < entries_end ? entry->offset : section->end, worker);
        }
        is_reached &= !is_return(&bytecode) && bytecode.operation != COG_JUMP;
    }
    return true;
}

static void pair_section(struct pairing *pairing)
{
    const struct machine_section *section = pairing->section;
    u32 start_pc = block_of(pairing)->start_pc;
    /* The last block's end runs into the code that picks a block, so all that no bytecode claims stays unknown. */
    u32 sure_end = section->start_pc
                       ? pairing->method->entries.items[section->first_entry + section->entry_count - 1].offset
                       : section->end;
    pairing->at = section->start;
    give(pairing, sure_end, COG_UNKNOWN);

    pairing->at = section->start;
    pair_frameless_path(pairing, section->body ?: section->end);
    if (!section->body) {
        if (before_body(pairing).operation == COG_CALL_PRIMITIVE)
            give(pairing, section->end, start_pc);
        return;
    }
    give(pairing, section->body, start_pc);
    pairing->missed = 0;
    if (!pair_body(pairing)) {
        u32 end = pairing->at;
        pairing->at = section->body;
        give(pairing, end, COG_UNKNOWN);
    }
}

/* A sample shows the instruction that comes next, so its time is that of the one before. Where paths from different
 * bytecodes meet, that one is unknown, and the instruction keeps the sample: its own bytecode surely runs. */
static void blame_predecessors(const struct machine_method *method, struct short_spot *owners)
{
    struct arrival {
        struct short_spot from;
        bool is_reached, is_ambiguous;
    };
    AUTO_FREE struct arrival *arrivals = xcalloc(method->instructions.count + 1, sizeof *arrivals);
    ARRAY_FOREACH (at, &method->instructions) {
        u16 successors[] = {method->numbers[at->target], machine_may_go_on(at) ? method->numbers[at->end] : 0};
        for (size_t i = 0; i < COUNT_OF(successors); i++) {
            struct arrival *arrival = &arrivals[successors[i]];
            arrival->is_ambiguous |= arrival->is_reached && !short_spots_are_equal(arrival->from, owners[at->start]);
            arrival->is_reached = true;
            arrival->from = owners[at->start];
        }
    }
    /* An entry's last byte tells where a frame waits, even if it is a whole instruction. */
    ARRAY_FOREACH (entry, &method->entries)
        arrivals[method->numbers[entry->offset - 1]].is_ambiguous = true;
    ARRAY_FOREACH (at, &method->instructions) {
        const struct arrival *arrival = &arrivals[method->numbers[at->start]];
        if (arrival->is_reached && !arrival->is_ambiguous && arrival->from.offset != SHORT_UNKNOWN)
            owners[at->start] = arrival->from;
    }
}

/* The sections are in the order of the bytecodes, but a block that nothing reaches has none. Returns false if no later
 * block is that of the section. */
static bool find_block(struct pairing *pairing)
{
    const struct cog_blocks *blocks = pairing->mapped->blocks;
    u32 part = block_of(pairing)->part;
    while (++pairing->block < blocks->count) {
        if (block_of(pairing)->part == part && block_of(pairing)->start_pc == pairing->section->start_pc)
            return true;
    }
    return false;
}

struct short_spot *find_owners(const struct machine_method *method, const struct mapped_part *part)
{
    struct short_spot *owners = xreallocarray(NULL, method->size, sizeof *owners);
    for (size_t i = 0; i < method->size; i++)
        owners[i] = nowhere;
    struct pairing pairing = {.method = method, .mapped = part, .owners = owners, .block = part->block};
    ARRAY_FOREACH (section, &method->sections) {
        pairing.section = section;
        pairing.missed = 0;
        if (section != method->sections.items && !find_block(&pairing))
            break;
        /* So that a block's header tells which it is. */
        if (section != method->sections.items) {
            pairing.at = section[-1].end;
            give(&pairing, section->start, COG_UNKNOWN);
        }
        pair_section(&pairing);
    }
    blame_predecessors(method, owners);
    return owners;
}
