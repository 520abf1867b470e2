/* From the frames of a reading of Processes to a dump's names. tests/unit/symbolize/given_sources.h says which pc has
 * which line. */
#include "tests/unit/unit.h"

#include "daemon/inspect/dump_details.h"
#include "daemon/inspect/read_frames.h"
#include "daemon/store/dump_coding.h"
#include "tests/unit/symbolize/given_sources.h"

static struct given_sources *given;
static struct cog_code *old_code, *new_code;
static struct cog_processes reading;

static bool list(const struct cog_code *code, struct cog_listing *listing)
{
    *listing = code->id == new_code->id ? given_listing("one\ntwo\nthree", 2)
                                        : (struct cog_listing){.fault = COG_TEXT_DOES_NOT_MATCH};
    return true;
}

static int begin(void **state __attribute__((unused)))
{
    old_code = given_code("Shape>>area", 1);
    new_code = given_code("Shape>>area", 2);
    given = given_sources_new(list);
    return 0;
}

static int end(void **state __attribute__((unused)))
{
    given_sources_free(given);
    cog_sites_clear(&reading.sites);
    text_table_free(&reading.names);
    cog_code_release(old_code);
    cog_code_release(new_code);
    return 0;
}

static struct cog_process_frame without_site(const char *name)
{
    return (struct cog_process_frame){text_table_index(&reading.names, name), COG_NO_SITE};
}

static struct cog_process_frame at(const char *name, const struct cog_code *code, const char *receiver, u32 block,
                                   u32 pc)
{
    struct cog_process_frame frame = without_site(name);
    struct cog_frame walked = {
        .name = name, .code = code, .code_id = code->id, .spot = {block, pc}, .receiver = receiver};
    frame.site = cog_sites_number(&reading.sites, frame.name, &walked);
    return frame;
}

static void append_line(void *text, const char *line)
{
    buffer_printf(text, "%s\n", line);
}

static struct dump dump_of(enum frame_detail details, struct vm_sources *sources,
                           const struct cog_process_frame *frames, size_t count)
{
    struct dump dump = {0};
    struct dump_details detailed = {
        .dump = &dump, .details = details, .sources = details ? vm_sources_hold(sources) : NULL};
    struct dumped_process process = {.name = text_table_index(&dump.names, "worker"), .smalltalk_count = count};
    ARRAY_PUSH(&dump.processes, process);
    for (size_t i = 0; i < count; i++) {
        struct profile_frame storage;
        struct sample_frame frame = read_frame(&reading, frames[i], 0, &storage);
        ARRAY_PUSH(&dump.frames, text_table_index(&dump.names, storage.name));
        dump_details_add(&detailed, &frame);
    }
    dump_details_finish(&detailed);
    return dump;
}

/* The frames, and then the notes. It frees the dump. */
static void assert_dump(struct dump dump, const char *expected)
{
    AUTO_BUFFER struct buffer text = {0};
    ARRAY_FOREACH (name, &dump.detailed_frames)
        append_line(&text, dump.names.texts.items[*name]);
    dump_list_notes(&dump, append_line, &text);
    assert_string_equal(text.data, expected);
    dump_free(&dump);
}

TEST(two_versions_of_a_method_each_get_their_own_lines_or_reason)
{
    struct cog_process_frame frames[] = {at("Shape>>area", new_code, "Big", 0, 20),
                                         at("Shape>>area", old_code, "Big", 0, 20),
                                         at("[] in Shape>>area", new_code, NULL, 1, 30),
                                         at("Shape>>area", new_code, "Big", 0, 20),
                                         {COG_NO_NAME, COG_NO_SITE}};
    assert_int_equal(frames[0].site, frames[3].site);
    assert_dump(dump_of(DETAIL_ALL, given->sources, frames, COUNT_OF(frames)),
                "Big(Shape)>>area (line 2)\nBig(Shape)>>area (pc 20)\n[2] in Shape>>area (line 3)\n"
                "Big(Shape)>>area (line 2)\n[incomplete: unnamed method]\n"
                "Shape>>area has no lines, because its source does not match its bytecodes.\n");
    assert_dump(dump_of(DETAIL_BLOCK, given->sources, frames, 3), "Shape>>area\nShape>>area\n[2] in Shape>>area\n");
}

TEST(without_a_text_that_was_read_a_block_has_its_pc_and_no_number)
{
    struct cog_process_frame frame = at("[] in Shape>>area", new_code, NULL, 1, 30);
    assert_dump(dump_of(DETAIL_ALL, NULL, &frame, 1),
                "[?] in Shape>>area (pc 30)\nShape>>area has no lines, because its source has not been read.\n");
}

TEST(details_that_a_reading_did_not_keep_are_unknown)
{
    struct cog_process_frame frames[] = {without_site("Shape>>area"), without_site("[] in Shape>>area"),
                                         at("[] in Shape>>area", new_code, "Big", 1, 0)};
    assert_dump(dump_of(DETAIL_ALL, given->sources, frames, COUNT_OF(frames)),
                "?(Shape)>>area (line ?)\n[?] in ?(Shape)>>area (line ?)\n[2] in Big(Shape)>>area (line ?)\n");
}

TEST(history_stores_the_same_bytes_with_and_without_details)
{
    struct cog_process_frame frames[] = {at("Shape>>area", old_code, "Big", 0, 20),
                                         at("[] in Shape>>area", new_code, NULL, 1, 30)};
    struct dump plain = dump_of(0, NULL, frames, 2), detailed = dump_of(DETAIL_ALL, given->sources, frames, 2);
    AUTO_BUFFER struct buffer plain_bytes = {0}, detailed_bytes = {0};
    dump_write(&plain, &plain_bytes);
    dump_write(&detailed, &detailed_bytes);
    assert_int_equal(plain.detailed_frames.count, 0);
    assert_int_equal(plain_bytes.size, detailed_bytes.size);
    assert_memory_equal(plain_bytes.data, detailed_bytes.data, plain_bytes.size);
    dump_free(&plain);
    dump_free(&detailed);
}

TEST(a_full_table_of_sites_keeps_those_that_it_has_and_takes_no_more)
{
    u32 first = at("Shape>>area", new_code, NULL, 0, 1).site, pc = 2;
    while (at("Shape>>area", new_code, NULL, 0, pc).site != COG_NO_SITE)
        assert_in_range(pc++, 0, COG_MAX_SITE_BYTES / sizeof(struct cog_site));
    assert_true(cog_sites_are_full(&reading.sites));
    assert_int_equal(at("Shape>>area", new_code, NULL, 0, 1).site, first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_versions_of_a_method_each_get_their_own_lines_or_reason),
        cmocka_unit_test(without_a_text_that_was_read_a_block_has_its_pc_and_no_number),
        cmocka_unit_test(details_that_a_reading_did_not_keep_are_unknown),
        cmocka_unit_test(history_stores_the_same_bytes_with_and_without_details),
        cmocka_unit_test(a_full_table_of_sites_keeps_those_that_it_has_and_takes_no_more),
    };
    return cmocka_run_group_tests(tests, begin, end);
}
