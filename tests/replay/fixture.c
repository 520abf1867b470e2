#include "tests/replay/fixture.h"

#include "cog/layout.h"
#include "util/memory.h"

#include <err.h>
#include <string.h>
#include <zlib.h>

static bool read_recorded(struct cog_memory *reader, void *to, size_t size, u64 address)
{
    const struct recorded_memory *memory = (struct recorded_memory *)reader;
    for (size_t done = 0, part; done < size; done += part) {
        u64 at = address + done, word = map_get(&memory->words, at - at % WORD);
        if (!word && !map_get(&memory->pages, at / MEMORY_PAGE_SIZE))
            return false;
        part = WORD - at % WORD < size - done ? WORD - at % WORD : size - done;
        memcpy((u8 *)to + done, (u8 *)&word + at % WORD, part);
    }
    return true;
}

void recorded_memory_init(struct recorded_memory *memory)
{
    *memory = (struct recorded_memory){.memory.read = read_recorded};
}

void recorded_memory_put(struct recorded_memory *memory, u64 address, u64 word)
{
    map_put(&memory->words, address, word);
    for (int near = -1; near <= 1; near++)
        map_put(&memory->pages, address / MEMORY_PAGE_SIZE + near, 1);
}

void recorded_memory_free(struct recorded_memory *memory)
{
    map_free(&memory->words);
    map_free(&memory->pages);
}

static char *read_text(const char *path)
{
    gzFile file = gzopen(path, "rb");
    if (!file)
        err(1, "%s", path);
    struct buffer text = {0};
    char block[4096];
    for (int size; (size = gzread(file, block, sizeof block)) > 0;)
        buffer_append(&text, block, size);
    if (gzclose(file) != Z_OK)
        errx(1, "%s is damaged", path);
    return buffer_take(&text);
}

static u64 number(char **fields)
{
    const char *field = strsep(fields, " ");
    if (!field)
        errx(1, "a line of the fixture is cut short");
    return strtoull(field, NULL, 16);
}

static void apply(struct fixture *fixture, const char *kind, char *fields)
{
    struct cog_build *build = &fixture->build;
    if (strcmp(kind, "symbol") == 0) {
        const char *name = strsep(&fields, " ");
        u64 address = number(&fields);
        cog_build_note_symbol(build, name, (struct cog_symbol){address, number(&fields)});
    } else if (strcmp(kind, "fp") == 0 && build->fp_range_count < COG_MAX_FP_RANGES) {
        struct cog_fp_range *range = &build->fp_ranges[build->fp_range_count++];
        range->start = number(&fields);
        range->place.kind = number(&fields);
        range->place.reg = number(&fields);
        range->place.offset = (s16)number(&fields);
        range->local = fields ? number(&fields) : COG_LOCAL_FP;
        range->excess = fields ? (s8)number(&fields) : 0;
    } else if (strcmp(kind, "stored") == 0) {
        build->stored_fp_place = (struct cog_place){COG_PLACE_REGISTER, number(&fields), 0};
    } else if (strcmp(kind, "r") == 0) {
        u64 index = number(&fields);
        fixture->registers.value[index % REGISTER_COUNT] = number(&fields);
    } else if (strcmp(kind, "m") == 0) {
        for (u64 address = number(&fields); fields; address += WORD)
            recorded_memory_put(&fixture->memory, address, number(&fields));
    } else {
        errx(1, "the fixture has a line of the unknown kind '%s'", kind);
    }
}

static bool apply_until(struct fixture *fixture, const char *end)
{
    for (char *fields; (fields = strsep(&fixture->next_line, "\n")) && *fields;) {
        const char *kind = strsep(&fields, " ");
        if (strcmp(kind, end) == 0)
            return true;
        apply(fixture, kind, fields);
    }
    return false;
}

struct fixture *fixture_open(const char *path)
{
    struct fixture *fixture = xcalloc(1, sizeof *fixture);
    recorded_memory_init(&fixture->memory);
    fixture->text = fixture->next_line = read_text(path);
    if (!apply_until(fixture, "begin"))
        errx(1, "%s is no fixture", path);
    cog_build_settle(&fixture->build);
    cog_build_target(&fixture->build, 0, &fixture->target);
    return fixture;
}

void fixture_free(struct fixture *fixture)
{
    recorded_memory_free(&fixture->memory);
    free(fixture->text);
    free(fixture);
}

bool fixture_advance(struct fixture *fixture)
{
    return apply_until(fixture, "walk");
}

struct cog_walker *fixture_new_walker(struct fixture *fixture)
{
    return cog_walker_new(&fixture->target, fixture->build.fp_ranges, &fixture->memory.memory);
}

static void describe_frame(struct buffer *text, const struct cog_frame *frame)
{
    buffer_printf(text, "%s;", frame->name ? frame->name : "-");
}

char *describe_walk(const struct cog_frames *walked)
{
    struct buffer text = {0};
    const struct cog_stack *stack = &walked->stack;
    for (u32 i = walked->count; i-- > 0;)
        describe_frame(&text, &walked->frames[i]);
    buffer_append_text(&text, " offers ");
    describe_frame(&text, &walked->entry_leaf);
    describe_frame(&text, &walked->new_method_leaf);
    describe_frame(&text, &walked->caller_leaf);
    buffer_printf(&text, " end %u flags %#x native end %#llx entry %#llx saved fp %#llx priority %u", stack->end,
                  stack->flags, stack->native_end, stack->entry_pc, stack->saved_fp, stack->priority);
    return buffer_take(&text);
}
