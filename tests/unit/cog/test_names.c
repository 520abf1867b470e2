#include "cog/names.h"
#include "tests/unit/unit.h"
#include "util/memory.h"

#include <string.h>

static void assert_cut_text(const char *bytes, const char *expected)
{
    AUTO_BUFFER struct buffer name = {0};
    cog_append_text(&name, (const u8 *)bytes, strlen(bytes) | COG_TEXT_CUT);
    assert_string_equal(name.data, expected);
}

TEST(a_name_that_is_cut_within_a_character_stays_readable)
{
    assert_cut_text("größe\xC3", "größe…");
    assert_cut_text("größe\xF0\x9F\x98", "größe…");
    assert_cut_text("gr\xF6\xDF"
                    "e",
                    "größe…");
}

TEST(the_name_of_a_process_is_never_a_frame)
{
    struct {
        struct cog_stack stack;
        struct cog_definition process;
        char text[4]; /* ends the definition at a whole item */
        struct cog_item items[2];
    } walk = {
        .stack = {.item_bytes = sizeof walk.process + sizeof walk.text + sizeof walk.items, .end = COG_END_COMPLETE},
        .process = {.name = COG_ITEM_DEFINES | 7, .flags = COG_NAME_PROCESS, .selector = 4},
        .text = "idle",
        .items = {{.name = COG_ROLE_PROCESS << COG_ITEM_ROLE_SHIFT | 7},
                  {.name = COG_ROLE_FRAME << COG_ITEM_ROLE_SHIFT | 7}},
    };
    struct cog_names *names = cog_names_new();
    const struct cog_frames *walked = cog_names_decode(names, &(struct cog_layout){0}, &walk, sizeof walk);
    assert_string_equal(walked->process_name, "idle");
    assert_int_equal(walked->count, 1);
    assert_null(walked->frames[0].name);
    cog_names_free(names);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_that_is_cut_within_a_character_stays_readable),
        cmocka_unit_test(the_name_of_a_process_is_never_a_frame),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
