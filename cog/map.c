#include "cog/map.h"

#include "cog/map/owners.h"
#include "cog/map/receiver.h"

/* From `start` on, until the next run. */
struct run {
    u16 start;
    struct short_spot spot;
};

struct runs {
    struct run *items;
    size_t count, capacity;
};

/* Marks the start of an instruction after which a frame can wait. A part is too small to need this bit. */
enum {
    WAITS = 1 << 15
};
_Static_assert(COG_MAX_COPY < (int)WAITS, "an offset leaves room for the mark");

struct cog_map {
    u32 block, first_pc; /* the part's own */
    u32 bytecode_size, machine_size;
    u32 bytecode_runs, machine_runs;
    bool has_embedded_blocks;
    struct run runs[]; /* one for each bytecode, then those of the machine code, then a bit for each of its bytes */
};

static const struct cog_spot unknown = {COG_UNKNOWN, COG_UNKNOWN};

static u32 block_of_part(const struct cog_blocks *blocks, u32 part)
{
    for (u32 i = 0; i < blocks->count; i++) {
        if (blocks->items[i].part == part)
            return i;
    }
    return part == 0 ? 0 : COG_UNKNOWN;
}

/* The last one that starts at or before `offset`. The first starts at 0. */
static const struct run *find_run(const struct run *runs, size_t count, u32 offset)
{
    while (count > 1) {
        size_t half = count / 2;
        runs += runs[half].start <= offset ? half : 0;
        count -= half;
    }
    return runs;
}

static void add_bytecodes(struct runs *runs, const struct mapped_part *mapped, bool *is_target)
{
    const struct cog_block *blocks = mapped->blocks->items;
    u32 first_pc = mapped->part->first_pc, current = mapped->block, newest = current;
    struct cog_instruction at = {.next_pc = first_pc};
    while (at.next_pc < blocks[mapped->block].end_pc && cog_decode(mapped->part, at.next_pc, &at)) {
        while (at.pc >= blocks[current].end_pc)
            current = blocks[current].outer;
        /* A return from within a block waits while its ensure: blocks run. */
        bool waits = at.operation == COG_SEND || (at.operation == COG_RETURN && current != 0);
        u16 offset = (u16)(at.pc - first_pc);
        ARRAY_PUSH(runs, (struct run){offset, {(u16)current, waits ? offset | WAITS : offset}});
        if (at.operation == COG_MAKE_EMBEDDED_BLOCK) {
            do
                newest++;
            while (blocks[newest].part != blocks[current].part);
            current = newest;
        } else if (at.target) {
            is_target[at.target - first_pc] = true;
        }
        /* An interrupted loop waits at its start, whatever comes before that. */
        if (at.operation == COG_JUMP && at.target <= at.pc && at.target > first_pc)
            runs->items[find_run(runs->items, runs->count, at.target - first_pc - 1) - runs->items].spot.offset &=
                ~WAITS;
    }
}

static void add_machine_code(struct runs *runs, const struct machine_method *method, const struct mapped_part *mapped)
{
    AUTO_FREE struct short_spot *owners = find_owners(method, mapped);
    for (size_t i = 0; i < method->size; i++) {
        if (i == 0 || !short_spots_are_equal(owners[i], owners[i - 1]))
            ARRAY_PUSH(runs, (struct run){(u16)i, owners[i]});
    }
}

static size_t map_size(const struct cog_map *map)
{
    return sizeof *map + (map->bytecode_runs + map->machine_runs) * sizeof(struct run) + (map->machine_size + 7) / 8;
}

static u8 *receiver_bits(const struct cog_map *map)
{
    return (u8 *)(map->runs + map->bytecode_runs + map->machine_runs);
}

struct cog_map *cog_map_new(const struct cog_code *code, u32 part, const u8 *machine, size_t machine_size,
                            const struct cog_layout *layout)
{
    struct cog_blocks blocks = cog_list_blocks(code);
    struct cog_map head = {.block = block_of_part(&blocks, part), .first_pc = COG_UNKNOWN, .has_embedded_blocks = true};
    struct machine_method method = {0};
    struct runs runs = {0};
    if (part < code->part_count)
        head.first_pc = code->parts[part].first_pc;
    if (head.block < blocks.count) {
        AUTO_FREE bool *is_target = xcalloc(code->parts[part].size + 1, sizeof(bool));
        struct mapped_part mapped = {&code->parts[part], &blocks, head.block, is_target};
        head.bytecode_size = blocks.items[head.block].end_pc - head.first_pc;
        ARRAY_RESERVE(&runs, 2 * head.bytecode_size + 4);
        add_bytecodes(&runs, &mapped, is_target);
        head.bytecode_runs = (u32)runs.count;
        head.has_embedded_blocks = false;
        ARRAY_FOREACH (run, &runs)
            head.has_embedded_blocks |= run->spot.block != head.block;
        if (machine)
            method = machine_method_read(machine, machine_size, layout);
        if (method.sections.count) {
            add_machine_code(&runs, &method, &mapped);
            head.machine_size = (u32)method.size;
            head.machine_runs = (u32)runs.count - head.bytecode_runs;
        }
    }

    struct cog_map *map = xcalloc(1, map_size(&head));
    *map = head;
    if (runs.count)
        memcpy(map->runs, runs.items, runs.count * sizeof(struct run));
    if (map->machine_size)
        mark_held_receiver(&method, part != 0, receiver_bits(map));
    machine_method_clear(&method);
    ARRAY_FREE(&runs);
    ARRAY_FREE(&blocks);
    return map;
}

void cog_map_free(struct cog_map *map)
{
    free(map);
}

size_t cog_map_bytes(const struct cog_map *map)
{
    return map ? allocation_bytes(map_size(map)) : 0;
}

/* Without embedded blocks, a frame can only be that of the part itself. */
static struct cog_spot somewhere(const struct cog_map *map)
{
    return (struct cog_spot){map->has_embedded_blocks ? COG_UNKNOWN : map->block, COG_UNKNOWN};
}

static struct cog_spot spot_of(const struct cog_map *map, const struct run *run)
{
    if (!run || run->spot.block == SHORT_UNKNOWN)
        return somewhere(map);
    bool has_pc = run->spot.offset != SHORT_UNKNOWN;
    return (struct cog_spot){run->spot.block, has_pc ? map->first_pc + (run->spot.offset & ~WAITS) : COG_UNKNOWN};
}

static const struct run *machine_run(const struct cog_map *map, u32 offset)
{
    return offset < map->machine_size ? find_run(map->runs + map->bytecode_runs, map->machine_runs, offset) : NULL;
}

static const struct run *bytecode_run(const struct cog_map *map, u32 pc)
{
    u32 offset = pc - map->first_pc;
    return offset < map->bytecode_size ? find_run(map->runs, map->bytecode_runs, offset) : NULL;
}

static const struct run *waiting_run(const struct cog_map *map, u32 pc)
{
    const struct run *before = bytecode_run(map, pc - 1), *next = bytecode_run(map, pc);
    if (next && next == before)
        return NULL;
    return before && before->spot.offset & WAITS ? before : next;
}

struct cog_spot cog_map_find(const struct cog_map *map, enum cog_position kind, u32 offset)
{
    if (map->block == COG_UNKNOWN)
        return unknown;
    switch (kind) {
    case COG_AT_START:
        return (struct cog_spot){map->block, map->first_pc};
    case COG_AT_MACHINE_PC:
        return spot_of(map, machine_run(map, offset));
    case COG_AT_MACHINE_CALL:
        return spot_of(map, machine_run(map, offset - 1));
    case COG_IN_MACHINE_BLOCK:
        return (struct cog_spot){spot_of(map, machine_run(map, offset)).block, COG_UNKNOWN};
    case COG_AT_BYTECODE:
        return spot_of(map, bytecode_run(map, offset));
    case COG_AFTER_BYTECODE:
        return spot_of(map, waiting_run(map, offset));
    case COG_IN_BYTECODE_BLOCK:
        return (struct cog_spot){spot_of(map, bytecode_run(map, offset)).block, COG_UNKNOWN};
    default:
        return somewhere(map);
    }
}

bool cog_map_holds_receiver(const struct cog_map *map, u32 machine_offset)
{
    return machine_offset < map->machine_size && receiver_bits(map)[machine_offset / 8] >> machine_offset % 8 & 1;
}
