#include "cog/map/machine.h"

#include "cog/copy.h"
#include "cog/layout.h"

/* A map is read backwards from the method's last byte. Each byte has a kind and, below it, a distance. */
enum {
    MAP_END = 0,
    DISTANCE_BITS = 5,
    KIND_LONG_DISTANCE = 0,
    KIND_EXTENSION = 1,
    KIND_HAS_BYTECODE = 5, /* and all above it */
    KIND_SEND = 7,
};

struct block_header {
    u16 home_distance, start_pc;
    u32 padding, flags;
};

static u32 stack_check_offset(const u8 *header)
{
    u32 flags;
    memcpy(&flags, header + offsetof(struct cog_method, flags), sizeof flags);
    return cog_method_stack_check_offset(flags);
}

/* Distances count from an entry point that the method does not state, but its first entry is at its stack check.
 * Returns where the map starts, or 0 if it is malformed. */
static size_t read_entries(struct machine_method *method, const u8 *bytes, size_t code_start)
{
    size_t at = method->size - 1, offset = stack_check_offset(bytes);
    bool has_frame = offset != 0;
    for (; at > code_start && bytes[at] != MAP_END && offset < at; at--) {
        u32 kind = bytes[at] >> DISTANCE_BITS, distance = bytes[at] & ((1 << DISTANCE_BITS) - 1);
        if (method->entries.count && kind != KIND_EXTENSION)
            offset += kind == KIND_LONG_DISTANCE ? distance << DISTANCE_BITS : distance;
        if (has_frame && kind >= KIND_HAS_BYTECODE)
            ARRAY_PUSH(&method->entries, (struct machine_entry){(u16)offset, kind == KIND_SEND});
    }
    bool is_whole = at > code_start && offset <= at && bytes[at] == MAP_END;
    return is_whole && (!has_frame || (method->entries.count && stack_check_offset(bytes) > code_start)) ? at : 0;
}

/* An embedded block's first entry follows its header, which has its own offset in it. */
static bool read_block_header(const u8 *bytes, u32 entry, u32 lowest, struct block_header *header)
{
    size_t start = entry - sizeof *header;
    if (entry < lowest + sizeof *header || start % WORD)
        return false;
    memcpy(header, bytes + start, sizeof *header);
    return header->home_distance == start;
}

/* Returns false if a block's stack check has no entry. */
static bool find_sections(struct machine_method *method, const u8 *bytes, bool has_blocks, u16 start, u16 end)
{
    const struct machine_entry *entries = method->entries.items;
    struct machine_section section = {.start = start, .body = (u16)stack_check_offset(bytes), .first_entry = 1};
    for (u32 i = 1; i < method->entries.count; i++) {
        struct block_header header;
        if (!has_blocks || !read_block_header(bytes, entries[i].offset, entries[i - 1].offset, &header)) {
            section.entry_count++;
            continue;
        }
        section.end = header.home_distance;
        ARRAY_PUSH(&method->sections, section);
        section = (struct machine_section){.start = entries[i].offset, .start_pc = header.start_pc + 1};
        u32 stack_check = cog_method_stack_check_offset(header.flags);
        if (stack_check) {
            if (++i == method->entries.count || entries[i].offset != header.home_distance + stack_check)
                return false;
            section.body = entries[i].offset;
        }
        section.first_entry = i + 1;
    }
    section.end = end;
    ARRAY_PUSH(&method->sections, section);
    return true;
}

static bool is_boundary(const struct machine_method *method, const struct machine_section *section, u32 offset)
{
    return offset == section->end || method->numbers[offset];
}

/* Instructions that do not end at each entry were misread, and are dropped. */
static void decode_section(struct machine_method *method, struct machine_section *section, const u8 *bytes)
{
    section->first_instruction = (u32)method->instructions.count;
    struct machine_instruction at = {.end = section->start};
    while (at.end < section->end && machine_decode(bytes, section->end, at.end, &at)) {
        /* The call that reports a miss or a full stack never comes back to the entry point after it. */
        if (section == method->sections.items && at.end == section->start + COG_ABORT_BYTES)
            at.flow = MACHINE_STOPS;
        ARRAY_PUSH(&method->instructions, at);
        method->numbers[at.start] = (u16)method->instructions.count;
    }
    bool is_sound = at.end == section->end && (!section->body || is_boundary(method, section, section->body));
    for (u32 i = 0; i < section->entry_count; i++)
        is_sound &= is_boundary(method, section, method->entries.items[section->first_entry + i].offset);
    if (!is_sound) {
        method->instructions.count = section->first_instruction;
        memset(method->numbers + section->start, 0, (size_t)(section->end - section->start) * sizeof(u16));
    }
    section->instruction_count = (u32)method->instructions.count - section->first_instruction;
}

struct machine_method machine_method_read(const u8 *bytes, size_t size, const struct cog_layout *layout)
{
    struct machine_method method = {0};
    if (size > COG_MAX_MACHINE_COPY || layout->method.code < sizeof(struct cog_method) || size <= layout->method.code)
        return method;
    method.size = size;
    ARRAY_RESERVE(&method.entries, size / 16);
    ARRAY_RESERVE(&method.instructions, size / 3);
    method.numbers = xcalloc(size + 1, sizeof(u16));

    /* After the last block comes the code that finds the block for a closure, and then the map. */
    u16 dispatch = 0;
    if (layout->method.block_entry)
        memcpy(&dispatch, bytes + layout->method.block_entry, sizeof dispatch);
    size_t map_start = read_entries(&method, bytes, layout->method.code), end = dispatch ?: map_start;
    size_t last_entry =
        method.entries.count ? method.entries.items[method.entries.count - 1].offset : layout->method.code;
    if (end > map_start || end < last_entry || !find_sections(&method, bytes, dispatch, layout->method.code, (u16)end))
        method.sections.count = 0;
    ARRAY_FOREACH (section, &method.sections)
        decode_section(&method, section, bytes);
    return method;
}

void machine_method_clear(struct machine_method *method)
{
    ARRAY_FREE(&method->entries);
    ARRAY_FREE(&method->sections);
    ARRAY_FREE(&method->instructions);
    free(method->numbers);
    *method = (struct machine_method){0};
}
