/* The tables of stacks, frames and functions that all threads share. */
#include "profile/formats/firefox.h"
#include "profile/native.h"
#include "profile/summary.h"
#include "util/quote.h"

#define RESOURCE_LIBRARY "1"

/* The call tree has a row for each function. A frame is one of its lines. */
struct tables {
    ARRAY(const struct profile_frame *) functions;
    uint32_t *function_of_frame;
    struct text_table libraries, sources;
    ARRAY(uint64_t) method_of_source;
};

static void find_functions(struct tables *tables, const struct timeline *timeline)
{
    struct map numbers = {0};
    tables->function_of_frame = xcalloc(timeline->frames.count + 1, sizeof *tables->function_of_frame);
    for (size_t i = 0; i < timeline->frames.count; i++) {
        const struct profile_frame *frame = timeline->frames.items[i];
        uint64_t key = (uintptr_t)frame->name << 1 | (frame->kind == FRAME_KERNEL);
        /* A function has one source, and each version of a method has its own. */
        if (frame->plain_name && frame->file)
            key = hash_word(key, (uintptr_t)frame->file);
        if (!map_get(&numbers, key)) {
            ARRAY_PUSH(&tables->functions, frame);
            map_put(&numbers, key, tables->functions.count);
        }
        tables->function_of_frame[i] = map_get(&numbers, key) - 1;
    }
    map_free(&numbers);
}

static void write_index(FILE *out, struct text_table *table, const char *text, const char *if_absent)
{
    if (text)
        write_decimal(out, text_table_index(table, text));
    else
        fputs(if_absent, out);
}

static void write_stacks(const struct timeline *timeline, FILE *out)
{
    /* The empty stack has no row. */
    const struct timeline_stack *stacks = timeline->stacks.items + 1;
    size_t count = timeline->stacks.count - 1;
    fprintf(out, "\"stackTable\":{\"length\":%zu", count);
    FIREFOX_COLUMN(out, "frame", i, count, write_decimal(out, stacks[i].frame));
    FIREFOX_COLUMN(out, "prefixOffset", i, count, write_decimal(out, stacks[i].parent ? i + 1 - stacks[i].parent : 0));
    fputc('}', out);
}

/* A line means something only in the source that the function has. */
static void write_line(const struct firefox_writer *writer, const struct tables *tables, size_t index)
{
    const struct profile_frame *frame = writer->timeline.frames.items[index];
    if (shown_line(frame, writer->options) &&
        frame->file == tables->functions.items[tables->function_of_frame[index]]->file)
        write_decimal(writer->out, frame->line);
    else
        fputs("null", writer->out);
}

static void write_frames(const struct firefox_writer *writer, const struct tables *tables)
{
    static const char *const constants[][2] = {
        {"address", "-1"},        {"lib", "-1"},          {"inlineDepth", "0"}, {"subcategory", "0"},
        {"nativeSymbol", "null"}, {"innerWindowID", "0"}, {"column", "null"},   {"originalLocation", "null"},
    };
    FILE *out = writer->out;
    size_t count = writer->timeline.frames.count;
    fprintf(out, ",\n\"frameTable\":{\"length\":%zu", count);
    FIREFOX_COLUMN(out, "func", i, count, write_decimal(out, tables->function_of_frame[i]));
    FIREFOX_COLUMN(out, "category", i, count, write_decimal(out, writer->timeline.frames.items[i]->kind));
    FIREFOX_COLUMN(out, "line", i, count, write_line(writer, tables, i));
    for (size_t i = 0; i < COUNT_OF(constants); i++)
        firefox_write_constant(out, constants[i][0], count, constants[i][1]);
    fputc('}', out);
}

static bool stays_beside_script(const struct profile_frame *frame)
{
    return frame->kind == FRAME_GROUP || (frame->name[0] == '[' && !frame_is_native(frame));
}

static void write_source_index(const struct firefox_writer *writer, struct tables *tables,
                               const struct profile_frame *frame)
{
    write_index(writer->out, &tables->sources, shown_path(frame->file, writer->options), "null");
    if (tables->sources.texts.count > tables->method_of_source.count)
        ARRAY_PUSH(&tables->method_of_source, frame->method);
}

/* The profiler's source view shows it, with the time of each line. */
static void write_content(const struct firefox_writer *writer, uint64_t method)
{
    const char *text = shown_source(writer->profile, method, writer->options).text;
    if (text)
        quote_write_json(writer->out, text);
    else
        fputs("null", writer->out);
}

/* Smalltalk counts as script, so the profiler's choice between script and native frames works. */
static void write_functions(struct firefox_writer *writer, struct tables *tables)
{
    FILE *out = writer->out;
    const struct profile_frame **frames = tables->functions.items;
    size_t count = tables->functions.count;
    fprintf(out, ",\n\"funcTable\":{\"length\":%zu", count);
    FIREFOX_COLUMN(out, "name", i, count, write_index(out, &writer->strings, frames[i]->name, "0"));
    FIREFOX_COLUMN(out, "isJS", i, count, fputs(frames[i]->kind == FRAME_SMALLTALK ? "true" : "false", out));
    FIREFOX_COLUMN(out, "relevantForJS", i, count, fputs(stays_beside_script(frames[i]) ? "true" : "false", out));
    FIREFOX_COLUMN(out, "resource", i, count,
                   write_index(out, &tables->libraries, shown_path(frames[i]->library, writer->options), "-1"));
    FIREFOX_COLUMN(out, "source", i, count, write_source_index(writer, tables, frames[i]));
    firefox_write_constant(out, "lineNumber", count, "null");
    firefox_write_constant(out, "columnNumber", count, "null");
    firefox_write_constant(out, "originalLocation", count, "null");
    fputc('}', out);
}

static void write_files(struct firefox_writer *writer, const struct tables *tables)
{
    FILE *out = writer->out;
    size_t count = tables->libraries.texts.count;
    fprintf(out, ",\n\"resourceTable\":{\"length\":%zu", count);
    FIREFOX_COLUMN(out, "name", i, count, write_index(out, &writer->strings, tables->libraries.texts.items[i], "0"));
    firefox_write_constant(out, "host", count, "null");
    firefox_write_constant(out, "type", count, RESOURCE_LIBRARY);

    count = tables->sources.texts.count;
    fprintf(out, "},\n\"sources\":{\"length\":%zu", count);
    FIREFOX_COLUMN(out, "filename", i, count, write_index(out, &writer->strings, tables->sources.texts.items[i], "0"));
    firefox_write_constant(out, "id", count, "null");
    firefox_write_constant(out, "startLine", count, "1");
    firefox_write_constant(out, "startColumn", count, "1");
    firefox_write_constant(out, "sourceMapURL", count, "null");
    FIREFOX_COLUMN(out, "content", i, count, write_content(writer, tables->method_of_source.items[i]));
    fputc('}', out);
}

void firefox_write_shared(struct firefox_writer *writer)
{
    FILE *out = writer->out;
    struct tables tables = {0};
    find_functions(&tables, &writer->timeline);
    fputs(",\n\"shared\":{", out);
    write_stacks(&writer->timeline, out);
    write_frames(writer, &tables);
    write_functions(writer, &tables);
    write_files(writer, &tables);
    fputs(",\n\"nativeSymbols\":{\"length\":0,\"libIndex\":[],\"address\":[],\"name\":[],\"functionSize\":[]},\n"
          "\"sourceLocationTable\":{\"length\":0,\"source\":[],\"line\":[],\"column\":[]}",
          out);
    FIREFOX_COLUMN(out, "stringArray", i, writer->strings.texts.count,
                   quote_write_json(out, writer->strings.texts.items[i]));
    fputc('}', out);

    ARRAY_FREE(&tables.functions);
    ARRAY_FREE(&tables.method_of_source);
    free(tables.function_of_frame);
    text_table_free(&tables.libraries);
    text_table_free(&tables.sources);
}
