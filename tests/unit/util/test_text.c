#include "tests/unit/unit.h"
#include "util/memory.h"
#include "util/text.h"

static void assert_cleans_to(const char *text, const char *expected)
{
    AUTO_FREE char *clean = text_clean(text);
    assert_string_equal(clean, expected);
}

TEST(keeps_utf8_and_converts_latin1)
{
    assert_cleans_to("größe 日本 😀", "größe 日本 😀");
    assert_cleans_to("gr\xF6\xDF!", "größ!");
    assert_cleans_to("\xC0\xAF", "À¯");
}

TEST(spells_out_what_a_terminal_would_obey)
{
    assert_cleans_to("a\x1B[2J\n", "a\\x1B[2J\\x0A");
    assert_cleans_to("\xC2\x9B", "\\x9B");
    assert_cleans_to("\xE2\x80\xA8", "\\u2028");
}

TEST(cuts_between_characters)
{
    char field[6];
    text_copy_clean(field, sizeof field, "abc日本");
    assert_string_equal(field, "abc");
}

TEST(cleaning_twice_changes_nothing)
{
    uint64_t seed = 2;
    for (int round = 0; round < 5000; round++) {
        char bytes[8] = {0};
        for (size_t i = 0; i < sizeof bytes - 1; i++)
            bytes[i] = (char)next_random(&seed);
        AUTO_FREE char *clean = text_clean(bytes);
        assert_cleans_to(clean, clean);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keeps_utf8_and_converts_latin1),
        cmocka_unit_test(spells_out_what_a_terminal_would_obey),
        cmocka_unit_test(cuts_between_characters),
        cmocka_unit_test(cleaning_twice_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
