#include "profile/detail.h"
#include "tests/unit/profile/build_profile.h"

#include <errno.h>

TEST(reads_and_writes_sets_of_details)
{
    for (enum frame_detail details = 0; details <= DETAIL_ALL; details++) {
        enum frame_detail read = DETAIL_BLOCK;
        assert_int_equal(details_parse(&read, details_format(details).text, NULL), 0);
        assert_int_equal(read, details);
    }
    enum frame_detail details = 0;
    assert_int_equal(details_parse(&details, "line, receiver,line", NULL), 0);
    assert_string_equal(details_format(details).text, "receiver,line");
    assert_int_equal(details_parse(&details, "all", NULL), 0);
    assert_int_equal(details_parse(&details, NULL, NULL), 0);
    assert_string_equal(details_format(details).text, "receiver,block,line");
}

TEST(says_what_is_wrong_with_a_list)
{
    static const char *const cases[][2] = {
        {"block,lines", "there is no detail 'lines'; use any of receiver, block and line"},
        {"none,line", "'none' does not go with others"},
        {",", "no detail is named"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        enum frame_detail details = DETAIL_LINE;
        assert_int_equal(details_parse(&details, cases[i][0], &error), -EINVAL);
        assert_non_null(strstr(error.message, cases[i][1]));
        assert_int_equal(details, DETAIL_LINE);
    }
}

static const struct {
    struct profile_frame frame;
    const char *shown;
} spellings[] = {
    {{.name = "Shape>>area"}, "Shape>>area"},
    {{.name = "Shape>>area", .receiver_class = "Big"}, "Big(Shape)>>area"},
    {{.name = "Shape>>area", .receiver_class = "?"}, "?(Shape)>>area"},
    {{.name = "Shape class>>new", .receiver_class = "Big class"}, "Big class(Shape class)>>new"},
    {{.name = "a Behavior>>spin", .receiver_class = "a Metaclass"}, "a Metaclass(a Behavior)>>spin"},
    {{.name = "Integer>>>>", .receiver_class = "SmallInteger", .line = 1}, "SmallInteger(Integer)>>>> (line 1)"},
    {{.name = "[] in Shape>>area", .receiver_class = "Big"}, "[] in Big(Shape)>>area"},
    {{.name = "[] in Report>>run", .block = 2, .line = 5}, "[2] in Report>>run (line 5)"},
    {{.name = "[] in Report>>run", .block = PROFILE_UNKNOWN}, "[?] in Report>>run"},
    {{.name = "Report>>run", .bytecode_pc = 87}, "Report>>run (pc 87)"},
    {{.name = "Report>>run", .bytecode_pc = PROFILE_UNKNOWN}, "Report>>run (line ?)"},
    {{.name = "operator>>", .kind = FRAME_LIBRARY, .line = 12}, "operator>>"},
};

static void assert_spelled(const struct profile_frame *frame, enum frame_detail details, const char *expected)
{
    AUTO_BUFFER struct buffer name = {0};
    detail_append_name(&name, frame, details);
    assert_string_equal(name.data, expected);
}

TEST(spells_the_details_that_are_asked_for)
{
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        assert_spelled(&spellings[i].frame, DETAIL_ALL, spellings[i].shown);
        assert_spelled(&spellings[i].frame, 0, spellings[i].frame.name);
    }
    struct profile_frame frame = {.name = "[] in Shape>>area", .receiver_class = "Big", .block = 2, .line = 5};
    assert_spelled(&frame, DETAIL_RECEIVER, "[] in Big(Shape)>>area");
    assert_spelled(&frame, DETAIL_BLOCK, "[2] in Shape>>area");
    assert_spelled(&frame, DETAIL_LINE, "[] in Shape>>area (line 5)");
}

TEST(reads_a_name_back_into_its_fields)
{
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        AUTO_BUFFER struct buffer texts = {0};
        struct profile_frame frame = {.name = spellings[i].shown, .kind = spellings[i].frame.kind};
        enum frame_detail found = detail_read_name(&frame, &texts);
        assert_string_equal(frame.name, spellings[i].frame.name);
        assert_spelled(&frame, found, spellings[i].shown);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_and_writes_sets_of_details),
        cmocka_unit_test(says_what_is_wrong_with_a_list),
        cmocka_unit_test(spells_the_details_that_are_asked_for),
        cmocka_unit_test(reads_a_name_back_into_its_fields),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
