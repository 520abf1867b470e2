/* The rows and notes of `top` with details. tests/unit/symbolize/given_sources.h says which pc has which line. */
#include "tests/unit/unit.h"

#include "daemon/record/top_lines.h"
#include "daemon/record/top_table.h"
#include "tests/unit/symbolize/given_sources.h"
#include "util/clock.h"

#include <inttypes.h>

struct sampled {
    const char *name, *receiver;
    uint32_t block, pc;
};

static struct given_sources *given;
static struct top_table *table;
static struct top_lines lines;
static uint64_t slices;

static bool list(const struct cog_code *code, struct cog_listing *listing)
{
    if (strncmp(code->name, "Lost", 4) == 0)
        *listing = (struct cog_listing){.fault = COG_FILE_IS_MISSING};
    else
        *listing = given_listing("one\ntwo\nthree", 2);
    return true;
}

static int begin(void **state __attribute__((unused)))
{
    given = given_sources_new(list);
    return 0;
}

static int end(void **state __attribute__((unused)))
{
    top_table_free(table);
    top_lines_free(&lines);
    given_sources_free(given);
    return 0;
}

static void begin_table(void)
{
    top_table_free(table);
    top_lines_free(&lines);
    table = top_table_new(0, account_of(given->accounts, 1000));
    lines = (struct top_lines){0};
    slices = 0;
}

/* One sample, whose frames come root first and end with a zeroed one. Without `sources`, no text is read. */
static void add_slice(enum frame_detail details, struct vm_sources *sources, const struct sampled *frames)
{
    struct profile *slice = profile_new(PROFILE_CPU, 100);
    struct method_source *texts[8] = {0};
    uint32_t stack = PROFILE_EMPTY_STACK;
    slice->details = details;
    for (const struct sampled *each = frames; each->name; each++) {
        struct cog_code *code = given_code(strstr(each->name, "in ") ? each->name + strlen("[] in ") : each->name, 0);
        uint32_t id =
            profile_frame_id(slice, &(struct profile_frame){.name = each->name,
                                                            .receiver_class = each->receiver,
                                                            .block = each->block,
                                                            .bytecode_pc = each->pc,
                                                            .method = each->block || each->pc ? code->id : 0});
        texts[id] = texts[id] ?: sources_want(sources, code);
        stack = profile_stack_id(slice, stack, id);
        cog_code_release(code);
    }
    uint32_t track = profile_track_id(slice, &(struct profile_track){.vm_id = "vm", .priority = 40});
    profile_add_sample(slice, &(struct profile_sample){.weight = 1, .stack = stack, .track = track});
    /* So that a slow machine does not run into the table's own patience. */
    sources_await(texts, COUNT_OF(texts), monotonic_ns() + 60 * NS_PER_S);
    top_lines_place(&lines, slice, texts, ++slices);
    top_table_add_slice(table, slice, 1);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        method_source_release(texts[i]);
    profile_free(slice);
}

#define ADD_SLICE(details, sources, ...) add_slice(details, sources, (const struct sampled[]){__VA_ARGS__, {0}})

/* Each row is NAME OWN/TOTAL. */
static void assert_view(enum top_view view, const char *expected)
{
    size_t count;
    AUTO_FREE const struct top_row **rows = top_table_rows(table, view, 99, &count);
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < count; i++)
        buffer_printf(&text, "%s%s %" PRIu64 "/%" PRIu64, i ? ", " : "", rows[i]->name, rows[i]->amounts.own,
                      rows[i]->amounts.total);
    assert_string_equal(text.data, expected);
}

static void assert_notes(uint64_t after_slice, const char *expected)
{
    AUTO_NOTES note_list notes = {0};
    AUTO_BUFFER struct buffer text = {0};
    top_lines_add_notes(&lines, after_slice, &notes);
    ARRAY_FOREACH (note, &notes)
        buffer_printf(&text, "%s%s", text.size ? "|" : "", *note);
    assert_string_equal(text.data ?: "", expected);
}

TEST(a_line_counts_once_a_sample_though_a_recursion_stands_at_two_of_its_pcs)
{
    begin_table();
    ADD_SLICE(DETAIL_LINE, given->sources, {"A>>fib", NULL, 0, 30}, {"A>>fib", NULL, 0, 34}, {"A>>fib", NULL, 0, 30},
              {"A>>fib", NULL, 0, 20});
    assert_view(TOP_METHODS, "A>>fib (line 2) 1/1, A>>fib (line 3) 0/1");
    assert_view(TOP_CLASSES, "A 1/1");
    assert_notes(0, "");
}

TEST(rows_have_receivers_and_the_text_s_numbers_of_blocks_but_a_process_s_origin_stays_plain)
{
    begin_table();
    ADD_SLICE(DETAIL_ALL, given->sources, {"[] in Shape>>run", "Big", 1, 20}, {"Shape>>area", "Big", 0, 10});
    ADD_SLICE(DETAIL_ALL, given->sources, {"[] in Shape>>run", "Big", 2, 30}, {"Shape>>area", NULL, 0, 10});
    assert_view(TOP_METHODS, "Big(Shape)>>area (line 1) 1/1, Shape>>area (line 1) 1/1, "
                             "[1] in Big(Shape)>>run (line 3) 0/1, [2] in Big(Shape)>>run (line 2) 0/1");
    assert_view(TOP_CLASSES, "Big(Shape) 1/2, Shape 1/1");
    size_t count;
    AUTO_FREE const struct top_row **processes = top_table_rows(table, TOP_PROCESSES, 99, &count);
    assert_int_equal(count, 1);
    assert_string_equal(processes[0]->origin, "[] in Shape>>run");
}

TEST(what_is_not_yet_read_shows_no_pc_and_no_number_that_may_change)
{
    begin_table();
    ADD_SLICE(DETAIL_ALL, NULL, {"[] in A>>run", NULL, 1, 20});
    ADD_SLICE(DETAIL_ALL, given->sources, {"[] in A>>run", NULL, 1, 20});
    assert_view(TOP_METHODS, "[2] in A>>run (line 2) 1/1, [?] in A>>run (line ?) 1/1");
    assert_notes(0, "A>>run has no lines, because its source has not been read.");
    assert_notes(1, "");

    begin_table();
    ADD_SLICE(DETAIL_BLOCK, NULL, {"[] in A>>run", NULL, 1, 0});
    assert_view(TOP_METHODS, "[?] in A>>run 1/1");
    assert_notes(0, "A>>run has no numbers for its blocks, because its source has not been read.");
}

TEST(a_pc_shows_with_the_reason_for_it)
{
    begin_table();
    ADD_SLICE(DETAIL_ALL, given->sources, {"Lost>>z", NULL, 0, 87}, {"[] in Lost>>a", NULL, 1, 20},
              {"A>>b", NULL, 0, 3});
    assert_view(TOP_METHODS, "A>>b (pc 3) 1/1, Lost>>z (pc 87) 0/1, [1] in Lost>>a (pc 20) 0/1");
    assert_notes(0,
                 "A>>b shows a pc where its source does not tell the line for certain.|Lost>>a has no lines, because "
                 "the file with its source was not found. The same goes for other methods.");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_line_counts_once_a_sample_though_a_recursion_stands_at_two_of_its_pcs),
        cmocka_unit_test(rows_have_receivers_and_the_text_s_numbers_of_blocks_but_a_process_s_origin_stays_plain),
        cmocka_unit_test(what_is_not_yet_read_shows_no_pc_and_no_number_that_may_change),
        cmocka_unit_test(a_pc_shows_with_the_reason_for_it),
    };
    return cmocka_run_group_tests(tests, begin, end);
}
