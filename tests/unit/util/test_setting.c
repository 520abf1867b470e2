#include "tests/unit/unit.h"

#include "util/memory.h"
#include "util/setting.h"

#include <errno.h>

TEST(numbers_are_decimal_or_hex_and_nothing_else)
{
    uint32_t value;
    assert_int_equal(setting_parse_number("010", 1, 99, &value, NULL), 0);
    assert_int_equal(value, 10);
    assert_int_equal(setting_parse_number("0X1f", 1, 99, &value, NULL), 0);
    assert_int_equal(value, 31);
    static const char *const wrong[] = {"",    "0",  "100",   "-1",         "+1",
                                        "1.0", " 1", "1,000", "0x",         "0x0x1",
                                        "1e1", "1 ", "9Hz",   "4294967297", "18446744073709551617"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_int_equal(setting_parse_number(wrong[i], 1, 99, &value, NULL), -EINVAL);
}

TEST(sizes_have_binary_and_decimal_units)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } sizes[] = {{"123", 123},         {"7B", 7},         {"2k", 2048}, {"1GiB", 1 << 30}, {"1.5 gib", 3 << 29},
                 {"500MB", 500000000}, {"2T", 2ULL << 40}};
    uint64_t bytes;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_int_equal(setting_parse_size(sizes[i].text, &bytes, NULL), 0);
        assert_int_equal(bytes, sizes[i].bytes);
    }
    static const char *const wrong[] = {"", "G", "-1G", "1,5G", "1e9", "0x10", "1GiBs", "1.2.3M", "99999999999T"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_int_equal(setting_parse_size(wrong[i], &bytes, NULL), -EINVAL);
}

TEST(flags_take_the_usual_words)
{
    bool value = false;
    assert_int_equal(setting_parse_flag("Yes", &value, NULL), 0);
    assert_true(value);
    assert_int_equal(setting_parse_flag("off", &value, NULL), 0);
    assert_false(value);
    assert_int_equal(setting_parse_flag("2", &value, NULL), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_decimal_or_hex_and_nothing_else),
        cmocka_unit_test(sizes_have_binary_and_decimal_units),
        cmocka_unit_test(flags_take_the_usual_words),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
