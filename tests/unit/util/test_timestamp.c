#include "tests/unit/unit.h"
#include "util/clock.h"
#include "util/memory.h"
#include "util/timestamp.h"

#include <errno.h>
#include <string.h>

/* 2026-07-15 12:00:00 +02:00 */
#define NOW (1784109600 * NS_PER_S)

TEST(reads_times_as_people_type_them)
{
    static const char *const cases[][2] = {
        {"now", "2026-07-15 12:00:00"},
        {"10m ago", "2026-07-15 11:50:00"},
        {"-2h", "2026-07-15 10:00:00"},
        {"03:00", "2026-07-15 03:00:00"},
        {"3am", "2026-07-15 03:00:00"},
        {"12:30 AM", "2026-07-15 00:30:00"},
        {"23:30:15", "2026-07-14 23:30:15"},
        {"03:00Z", "2026-07-15 05:00:00"},
        {"yesterday 03:00", "2026-07-14 03:00:00"},
        {"today", "2026-07-15 00:00:00"},
        {"2026-01-05", "2026-01-05 00:00:00"},
        {"2026-01-05 03:00", "2026-01-05 03:00:00"},
        {"2026-01-05T03:00:00Z", "2026-01-05 04:00:00"},
        {"2026-01-05T03:00-0530", "2026-01-05 09:30:00"},
        {"2025-10-26 02:30:00 +01:00", "2025-10-26 02:30:00"},
        {"1784109600", "2026-07-15 12:00:00"},
    };
    uint64_t ns;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(timestamp_parse(cases[i][0], NOW, &ns, NULL), 0);
        assert_string_equal(timestamp_format(ns).text, cases[i][1]);
    }
    assert_int_equal(timestamp_parse("1784109600.000000001", NOW, &ns, NULL), 0);
    assert_int_equal(ns, NOW + 1);
    assert_int_equal(timestamp_parse("2026-07-15T10:00:00.25Z", NOW, &ns, NULL), 0);
    assert_int_equal(ns, NOW + 250 * NS_PER_MS);
}

TEST(says_what_is_wrong)
{
    static const char *const cases[][2] = {
        {"3", "ambiguous"},
        {"20260715", "ambiguous"},
        {"03/04/2026", "ambiguous"},
        {"2025-10-26 02:30", "'2025-10-26 02:30:00 +02:00' or '2025-10-26 02:30:00 +01:00'"},
        {"2026-03-29 02:30", "skipped"},
        {"1784109600000", "milliseconds"},
        {"", "not a time"},
        {"2026-02-30", "not a time"},
        {"24:00", "not a time"},
        {"13pm", "not a time"},
        {"03:00 CET", "not a time"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t ns;
        struct error error;
        assert_int_equal(timestamp_parse(cases[i][0], NOW, &ns, &error), -EINVAL);
        assert_non_null(strstr(error.message, cases[i][1]));
    }
}

TEST(the_end_of_a_range_follows_its_start)
{
    static const char *const cases[][3] = {
        {"11:30", "12:30", "2026-07-15 12:30:00"},
        {"23:50", "00:10", "2026-07-15 00:10:00"},
        {"2026-01-05 03:00", "04:00", "2026-01-05 04:00:00"},
        {"03:00", NULL, "2026-07-15 12:00:00"},
    };
    struct time_range range;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(timestamp_parse_range(cases[i][0], cases[i][1], NOW, &range, NULL), 0);
        assert_string_equal(timestamp_format(range.to_ns).text, cases[i][2]);
    }
    assert_int_equal(timestamp_parse_range("04:00", "03:00", NOW, &range, NULL), -EINVAL);
    assert_int_equal(timestamp_parse_range("2027-01-01", NULL, NOW, &range, NULL), -EINVAL);
}

TEST(what_is_printed_reads_back)
{
    uint64_t seed = 1;
    for (int i = 0; i < 5000; i++) {
        uint64_t time_ns = NOW - next_random(&seed) % 100000000 * NS_PER_S, ns;
        assert_int_equal(timestamp_parse(timestamp_format_with_zone(time_ns).text, NOW, &ns, NULL), 0);
        assert_int_equal(ns, time_ns);
    }
}

int main(void)
{
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    tzset();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_times_as_people_type_them),
        cmocka_unit_test(says_what_is_wrong),
        cmocka_unit_test(the_end_of_a_range_follows_its_start),
        cmocka_unit_test(what_is_printed_reads_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
