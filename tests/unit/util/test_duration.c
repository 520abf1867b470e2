#include "tests/unit/unit.h"
#include "util/clock.h"
#include "util/duration.h"
#include "util/memory.h"

#include <errno.h>

TEST(reads_every_unit_and_fractions)
{
    static const struct {
        const char *text;
        uint64_t ms;
    } cases[] = {{"0", 0},       {"90", 90000},   {"0.25", 250},     {".5", 500},     {"90s", 90000},    {"250ms", 250},
                 {"5m", 300000}, {"1.5m", 90000}, {"7d", 604800000}, {"2h", 7200000}, {"1h30m", 5400000}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t ns = 1;
        assert_int_equal(duration_parse(cases[i].text, &ns, NULL), 0);
        assert_int_equal(ns, cases[i].ms * NS_PER_MS);
    }
}

TEST(refuses_what_is_no_duration)
{
    static const char *const texts[] = {"", "s", "-1", "+1", "1e3", "nan", "5 m", "5x", "1h30", "1..2", ".", "0x10"};
    uint64_t ns;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_int_equal(duration_parse(texts[i], &ns, NULL), -EINVAL);
    assert_int_equal(duration_parse("99999999999999999999999d", &ns, NULL), -ERANGE);
}

TEST(formats_in_a_fitting_unit)
{
    assert_string_equal(duration_format(12340 * NS_PER_US).text, "12.3 ms");
    assert_string_equal(duration_format(4200 * NS_PER_MS).text, "4.20 s");
    assert_string_equal(duration_format(185 * NS_PER_S).text, "3m 05s");
    assert_string_equal(duration_format(7800 * NS_PER_S).text, "2h 10m");
    assert_string_equal(duration_format(604800 * NS_PER_S).text, "7d 00h");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_every_unit_and_fractions),
        cmocka_unit_test(refuses_what_is_no_duration),
        cmocka_unit_test(formats_in_a_fitting_unit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
