/* From a trailer to a text. */
#include "tests/unit/cog/made_method.h"
#include "tests/unit/unit.h"

#include <errno.h>

#define IN_CUIS_AT_128 "%04 %00 %00 %FC"
#define IN_SQUEAK_AT_128 "%80 %00 %00 %FC"

static struct cog_listing list(const char *dialect, const char *words, struct made_files files)
{
    struct made_method method = make_method("run", words);
    files.size = files.size ?: strlen(files.bytes);
    struct cog_listing listing = list_made(dialect, files, method.code);
    bool is_pointless = listing.fault == COG_HAS_NO_SOURCE || listing.fault == COG_UNKNOWN_DIALECT ||
                        listing.fault == COG_BYTECODES_DO_NOT_DECODE;
    assert_int_equal(cog_source_check_pointer(dialect, method.code), is_pointless ? listing.fault : COG_LISTED);
    made_method_clear(&method);
    return listing;
}

static enum cog_listing_fault fault_of(const char *dialect, const char *words, struct made_files files)
{
    struct cog_listing listing = list(dialect, words, files);
    enum cog_listing_fault fault = listing.fault;
    assert_true(fault ? !listing.text && !listing.lines.count : listing.text != NULL);
    cog_listing_clear(&listing);
    return fault;
}

static bool points(const char *dialect, const char *words, enum cog_source_file file, u64 offset)
{
    return !fault_of(dialect, words, (struct made_files){.file = file, .offset = offset, .bytes = "run!"});
}

TEST(the_same_trailer_means_another_place_in_each_dialect)
{
    assert_true(points("Cuis", "^self %86 %41 %01 %FC", COG_SOURCES_FILE, 2633920));
    assert_true(points("Squeak", "^self %86 %41 %01 %FC", COG_SOURCES_FILE, 0x014186));
    assert_true(points("Pharo", "^self %86 %41 %01 %FC", COG_SOURCES_FILE, 0x014186));
    assert_true(points("Pharo", "^self %00 %86 %41 %01 %FC", COG_SOURCES_FILE, 0x864101FC >> 1));
}

TEST(cuis_counts_in_steps_of_32)
{
    assert_true(points("Cuis", "^self %01 %00 %00 %FD", COG_SOURCES_FILE, 0x1000001ULL * 32));
    assert_true(points("Cuis", "^self %01 %00 %00 %FE", COG_CHANGES_FILE, 32));
    assert_true(points("Cuis", "^self %01 %00 %00 %FF", COG_CHANGES_FILE, 0x1000001ULL * 32));
}

TEST(squeak_and_older_pharos_alternate_between_the_files)
{
    for (const char *const *dialect = (const char *const[]){"Squeak", "Pharo", NULL}; *dialect; dialect++) {
        assert_true(points(*dialect, "^self %01 %00 %00 %FD", COG_CHANGES_FILE, 1));
        assert_true(points(*dialect, "^self %01 %00 %00 %FE", COG_SOURCES_FILE, 0x1000001));
        assert_true(points(*dialect, "^self %01 %00 %00 %FF", COG_CHANGES_FILE, 0x1000001));
        /* 0x5000003 and 0x6000003, in groups of 7 bits */
        assert_true(points(*dialect, "^self %28 %80 %80 %83 %20", COG_SOURCES_FILE, 0x2000003));
        assert_true(points(*dialect, "^self %30 %80 %80 %83 %20", COG_CHANGES_FILE, 0x2000003));
    }
}

TEST(pharo_12_is_known_by_its_trailer)
{
    assert_true(points("Pharo", "^self %00 %00 %01 %02 %03", COG_CHANGES_FILE, 0x010203 >> 1));
    assert_true(points("Pharo", "^self %00 %00 %80 %83 %20", COG_SOURCES_FILE, 0x808320 >> 1));
    /* Its quick methods keep their bytecodes. */
    assert_true(points("Pharo", "primitive256 ^self %00 %00 %00 %00 %FC", COG_SOURCES_FILE, 0xFC >> 1));
}

TEST(a_method_may_point_nowhere)
{
    struct made_files files = {.bytes = "run!"};
    assert_int_equal(fault_of("Cuis", "^self %00 %00 %00 %00", files), COG_HAS_NO_SOURCE);
    assert_int_equal(fault_of("Pharo", "^self %00 %00 %00 %00 %00", files), COG_HAS_NO_SOURCE);
    assert_int_equal(fault_of("Squeak", "^self", files), COG_HAS_NO_SOURCE);
    /* Embedded source */
    assert_int_equal(fault_of("Squeak", "^self %41 %42 %43 %03 %18", files), COG_HAS_NO_SOURCE);
    /* Bytecodes are not taken for a trailer. */
    assert_int_equal(fault_of("Pharo", "%00 #a #b ^ %00", files), COG_HAS_NO_SOURCE);
    assert_int_equal(fault_of("", "^self " IN_CUIS_AT_128, files), COG_UNKNOWN_DIALECT);
    assert_int_equal(fault_of("Cuis", "push", files), COG_BYTECODES_DO_NOT_DECODE);
}

static void assert_text(const char *dialect, const char *heading, const char *bytes, const char *text)
{
    struct cog_listing listing = list(dialect, *dialect == 'C' ? "^self " IN_CUIS_AT_128 : "^self " IN_SQUEAK_AT_128,
                                      (struct made_files){.offset = 128, .heading = heading, .bytes = bytes});
    assert_int_equal(listing.fault, COG_LISTED);
    assert_string_equal(listing.text, text);
    cog_listing_clear(&listing);
}

TEST(a_chunk_ends_at_a_lone_bang)
{
    assert_text("Cuis", NULL, "  \n run \"a!!b!!!!\"! !", "run \"a!b!!\"");
    assert_text("Squeak", NULL, "run \"a\"!\r]style[(3 4)f1b,f1! !", "run \"a\"");
    assert_text("Squeak", NULL, "run!]lang[(3)0! !", "run");
    /* Some `!!` lies across two reads. */
    for (int width = 2040; width < 2050; width++) {
        AUTO_FREE char *bytes = xasprintf("run \"%*s!!\"!", width, ""), *text = xasprintf("run \"%*s!\"", width, "");
        assert_text("Squeak", NULL, bytes, text);
    }
}

TEST(any_line_end_is_one_and_control_characters_are_spelled)
{
    assert_text("Squeak", NULL, "run\r\r\n\n\t\"\x1B[2J\xE2\x80\xAE\"\n\r!", "run\n\n\n\t\"\\x1B[2J\\u202E\"\n\n");
}

TEST(the_encoding_is_that_of_the_dialect)
{
    const char *old = "'From Cuis 5.0 of 7 November 2016 [latest update: #2974] on 7 November 2016'!";
    assert_text("Cuis", old, "run \"\xA4\xC3\xA9\"!", "run \"€Ã©\"");
    assert_text("Cuis", "'From Cuis7.3 [latest update: #6895] on 31 December 2024'!", "run \"é\"!", "run \"é\"");
    assert_text("Pharo", old, "run \"é😀\"!", "run \"é😀\"");
}

static enum cog_listing_fault fault_of_file(const char *bytes, int error)
{
    struct made_files files = {.offset = 128, .bytes = bytes, .error = error};
    return fault_of("Squeak", "^self " IN_SQUEAK_AT_128, files);
}

TEST(each_failure_has_its_own_fault)
{
    assert_int_equal(fault_of_file("run!", ENOENT), COG_FILE_IS_MISSING);
    assert_int_equal(fault_of_file("run!", EACCES), COG_FILE_IS_DENIED);
    assert_int_equal(fault_of_file("run!", ENOTSUP), COG_FILE_IS_COMPRESSED);
    assert_int_equal(fault_of_file("run!", ESPIPE), COG_FILE_IS_NOT_REGULAR);
    assert_int_equal(fault_of_file("run!", EIO), COG_FILE_IS_UNREADABLE);
    assert_int_equal(fault_of_file("", 0), COG_FILE_IS_TOO_SHORT);
    assert_int_equal(fault_of_file("run !!", 0), COG_FILE_IS_TOO_SHORT);
    assert_int_equal(fault_of_file("run \"\xE9\"!", 0), COG_TEXT_DOES_NOT_DECODE);
    assert_int_equal(fault_of_file("!", 0), COG_TEXT_IS_ANOTHER_METHODS);
    assert_int_equal(fault_of_file("runner!", 0), COG_TEXT_IS_ANOTHER_METHODS);
    assert_int_equal(fault_of_file("run: x!", 0), COG_TEXT_IS_ANOTHER_METHODS);
    assert_int_equal(fault_of_file("run (!", 0), COG_TEXT_DOES_NOT_PARSE);
    assert_int_equal(fault_of_file("run \"!", 0), COG_TEXT_DOES_NOT_PARSE);
    assert_int_equal(fault_of_file("run self halt!", 0), COG_TEXT_DOES_NOT_MATCH);
}

static enum cog_listing_fault fault_of_repeated(const char *start, const char *piece, int count, const char *end)
{
    AUTO_BUFFER struct buffer bytes = {0};
    buffer_append_text(&bytes, start);
    while (count-- > 0)
        buffer_append_text(&bytes, piece);
    buffer_append_text(&bytes, end);
    return fault_of_file(bytes.data, 0);
}

TEST(size_and_nesting_are_limited)
{
    assert_int_equal(fault_of_repeated("run", " ", COG_MAX_SOURCE_TEXT - 8, "! !"), COG_LISTED);
    assert_int_equal(fault_of_repeated("run", " ", COG_MAX_SOURCE_TEXT, "!"), COG_TEXT_IS_TOO_LARGE);
    assert_int_equal(fault_of_repeated("", " ", COG_MAX_SOURCE_TEXT, "run!"), COG_TEXT_IS_TOO_LARGE);
    assert_int_equal(fault_of_repeated("run \"", "\x01", COG_MAX_SOURCE_TEXT / 4, "\"!"), COG_TEXT_IS_TOO_LARGE);
    for (const char *const *piece = (const char *const[]){"(", "[", "{", "a:=", NULL}; *piece; piece++)
        assert_int_equal(fault_of_repeated("run ", *piece, 80000, "!"), COG_TEXT_IS_TOO_LARGE);
    assert_int_equal(fault_of_repeated("run 1", "+1", 80000, "!"), COG_TEXT_IS_TOO_LARGE);
    assert_int_equal(fault_of_repeated("run #", "(", 80000, "!"), COG_TEXT_DOES_NOT_PARSE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_same_trailer_means_another_place_in_each_dialect),
        cmocka_unit_test(cuis_counts_in_steps_of_32),
        cmocka_unit_test(squeak_and_older_pharos_alternate_between_the_files),
        cmocka_unit_test(pharo_12_is_known_by_its_trailer),
        cmocka_unit_test(a_method_may_point_nowhere),
        cmocka_unit_test(a_chunk_ends_at_a_lone_bang),
        cmocka_unit_test(any_line_end_is_one_and_control_characters_are_spelled),
        cmocka_unit_test(the_encoding_is_that_of_the_dialect),
        cmocka_unit_test(each_failure_has_its_own_fault),
        cmocka_unit_test(size_and_nesting_are_limited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
