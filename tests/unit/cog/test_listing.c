#include "cog/source/listing.h"
#include "tests/unit/unit.h"

/* History holds such bytes, so they must read alike for good. */
static const char stored[] = "\x12\x0Brun\n\t\xC3\xA9\n[x]"
                             "\x1A\x0A\x32\x02\x06\x00\x43\x02\x03\x80\x02\x01"
                             "\x22\x02\x02\x01";

static u32 line_at(const struct cog_listing *listing, u32 block, u32 pc)
{
    return cog_listing_line(listing, (struct cog_spot){block, pc});
}

TEST(stored_bytes_give_lines_and_blocks_and_are_written_alike)
{
    struct cog_listing listing;
    assert_true(cog_listing_read(&listing, stored, sizeof stored - 1));
    assert_string_equal(listing.text, "run\n\té\n[x]");
    assert_int_equal(line_at(&listing, 0, 24), 0);
    assert_int_equal(line_at(&listing, 0, 25), 2);
    assert_int_equal(line_at(&listing, 0, 27), 2);
    assert_int_equal(line_at(&listing, 0, 28), 0);
    assert_int_equal(line_at(&listing, 2, 32), 0);
    assert_int_equal(line_at(&listing, 2, 160), 3);
    assert_int_equal(line_at(&listing, 2, 161), 1);
    assert_int_equal(line_at(&listing, 2, COG_UNKNOWN), 0);
    assert_int_equal(line_at(&listing, COG_UNKNOWN, 161), 0);
    assert_int_equal(cog_listing_block(&listing, 0), 0);
    assert_int_equal(cog_listing_block(&listing, 1), 2);
    assert_int_equal(cog_listing_block(&listing, 3), COG_UNKNOWN);

    AUTO_BUFFER struct buffer bytes = {0};
    cog_listing_write(&listing, &bytes);
    assert_int_equal(bytes.size, sizeof stored - 1);
    assert_memory_equal(bytes.data, stored, bytes.size);
    cog_listing_clear(&listing);
}

TEST(each_fault_has_a_reason_and_keeps_the_order_of_blocks)
{
    assert_null(cog_listing_reason(COG_LISTED));
    for (enum cog_listing_fault fault = COG_LISTED + 1; fault < COG_LISTING_FAULT_COUNT; fault++) {
        AUTO_BUFFER struct buffer bytes = {0};
        struct cog_listing listing = {.fault = fault};
        cog_listing_write(&listing, &bytes);
        assert_true(cog_listing_read(&listing, bytes.data, bytes.size));
        assert_int_equal(listing.fault, fault);
        assert_non_null(cog_listing_reason(fault));
        assert_int_equal(cog_listing_block(&listing, 3), 3);
    }
}

static bool is_read(const char *bytes)
{
    struct cog_listing listing;
    bool is_whole = cog_listing_read(&listing, bytes, strlen(bytes));
    assert_int_equal(listing.fault, is_whole ? COG_LISTED : COG_TEXT_WAS_NOT_READ);
    cog_listing_clear(&listing);
    return is_whole;
}

TEST(a_later_field_is_skipped_and_malformed_bytes_are_refused)
{
    assert_true(is_read("\x12\x01x\x78\x01"));
    assert_false(is_read(""));
    assert_false(is_read("\x08\x7F"));                          /* no such fault */
    assert_false(is_read("\x12\x05x"));                         /* cut */
    assert_false(is_read("\x12\x01\x1B"));                      /* a control character */
    assert_false(is_read("\x12\x01\xE9"));                      /* not UTF-8 */
    assert_false(is_read("\x12\x01x\x1A\x02\x02\x02"));         /* a line past the text */
    assert_false(is_read("\x12\x01x\x1A\x04\x02\x01\x01\x01")); /* half an entry */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stored_bytes_give_lines_and_blocks_and_are_written_alike),
        cmocka_unit_test(each_fault_has_a_reason_and_keeps_the_order_of_blocks),
        cmocka_unit_test(a_later_field_is_skipped_and_malformed_bytes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
