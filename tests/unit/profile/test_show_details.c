#include "profile/merge.h"
#include "profile/read.h"
#include "profile/show_details.h"
#include "tests/unit/profile/detailed_profile.h"

static const struct read_options with_details = {.finds_details_in_names = true};

static void assert_folded(const struct profile *profile, struct format_options options, const char *expected)
{
    AUTO_FREE char *text = written(profile, "raw", options);
    assert_string_equal(text, expected);
}

static struct buffer bytes_of(const struct profile *profile, const char *format, struct format_options options)
{
    struct buffer bytes = {0};
    FILE *out = open_memstream(&bytes.data, &bytes.size);
    assert_int_equal(format_write(format_by_name(format, NULL), profile, &options, out, NULL), 0);
    fclose(out);
    return bytes;
}

static struct profile *read_back(const struct profile *profile, const char *format, struct format_options options)
{
    AUTO_BUFFER struct buffer bytes = bytes_of(profile, format, options);
    struct profile *again;
    assert_int_equal(profile_read(&again, bytes.data, bytes.size, &with_details, NULL), 0);
    return again;
}

TEST(frames_merge_when_their_names_are_equal)
{
    struct profile *profile = detailed_profile();
    assert_folded(profile, (struct format_options){.details = DETAIL_LINE},
                  "Number>>/ (line 2) 1\n"
                  "Report>>run (line 3) 11\n"
                  "Report>>run (line 3);[] in Report>>run (line 3) 16\n"
                  "Report>>run (line 3);[] in Report>>run (line 3);Shape>>area (pc 87) 40\n"
                  "Report>>run (line 3);[] in Report>>run (line 3);Shape>>area (pc 87);primitiveAdd 20\n"
                  "Report>>run (line 4);Report>>run (line 4);Report>>run (line 3) 10\n"
                  "[] in Report>>run (line ?) 2\n");
    assert_folded(profile, (struct format_options){.details = DETAIL_RECEIVER | DETAIL_BLOCK},
                  "Number>>/ 1\n"
                  "Report>>run 11\n"
                  "Report>>run;Report>>run;Report>>run 10\n"
                  "Report>>run;[1] in Report>>run 16\n"
                  "Report>>run;[1] in Report>>run;Big(Shape)>>area 40\n"
                  "Report>>run;[1] in Report>>run;Shape>>area;primitiveAdd 20\n"
                  "[?] in ?(Report)>>run 2\n");
    profile_free(profile);
}

TEST(without_details_every_format_is_that_of_a_plain_profile)
{
    struct profile *detailed = detailed_profile(), *plain = profile_new(PROFILE_CPU, 100);
    add_stack(plain, "Report>>run|[] in Report>>run|Shape>>area", 40);
    add_stack(plain, "Report>>run|[] in Report>>run|Shape>>area|v:primitiveAdd", 20);
    add_stack(plain, "Report>>run|[] in Report>>run", 16);
    add_stack(plain, "Report>>run|Report>>run|Report>>run", 10);
    add_stack(plain, "Report>>run", 8);
    add_stack(plain, "Report>>run", 3);
    add_stack(plain, "[] in Report>>run", 2);
    add_stack(plain, "Number>>/", 1);
    detailed->has_only_innermost_lines = true;
    for (size_t i = 0; i < format_count; i++) {
        AUTO_BUFFER struct buffer expected = bytes_of(plain, formats[i].name, (struct format_options){0});
        AUTO_BUFFER struct buffer actual = bytes_of(detailed, formats[i].name, (struct format_options){0});
        assert_int_equal(actual.size, expected.size);
        assert_memory_equal(actual.data, expected.data, expected.size);
    }
    profile_free(detailed);
    profile_free(plain);
}

TEST(every_subset_is_read_back_from_every_file_that_has_it)
{
    static const char *const readable[] = {"pprof", "speedscope", "raw"};
    struct profile *profile = detailed_profile();
    profile->has_only_innermost_lines = true;
    for (size_t i = 0; i < COUNT_OF(readable); i++) {
        for (enum frame_detail kept = 0; kept <= DETAIL_ALL; kept++) {
            struct profile *again =
                read_back(profile, readable[i], (struct format_options){.details = kept, .no_line_numbers = true});
            bool has_sources = kept & DETAIL_LINE && strcmp(readable[i], "raw") != 0;
            assert_int_equal(again->details, kept);
            assert_int_equal(again->has_only_innermost_lines, has_sources);
            assert_int_equal(again->sources.count, has_sources ? 4 : 0);
            if (has_sources) {
                assert_string_equal(profile_find_source(again, RUN)->text, RUN_TEXT);
                assert_string_equal(profile_find_source(again, OLD_RUN)->text, OLD_RUN_TEXT);
                assert_string_equal(profile_find_source(again, AREA)->reason, NO_SOURCE);
            }
            for (enum frame_detail asked = 0; asked <= DETAIL_ALL; asked++) {
                AUTO_FREE char *expected = written(profile, "raw", (struct format_options){.details = asked & kept});
                assert_folded(again, (struct format_options){.details = asked}, expected);
            }
            profile_free(again);
        }
    }
    profile_free(profile);
}

TEST(a_name_that_looks_detailed_stays_whole_where_the_file_can_tell)
{
    struct profile *profile = profile_new(PROFILE_CPU, 100);
    add_stack(profile, "A(B)>>c (line 7)", 1);
    for (profile->details = 0; profile->details <= DETAIL_ALL; profile->details += DETAIL_ALL) {
        for (int i = 0; i < 2; i++) {
            struct profile *again =
                read_back(profile, i ? "pprof" : "speedscope", (struct format_options){.details = profile->details});
            assert_folded(again, (struct format_options){0}, "A(B)>>c (line 7) 1\n");
            profile_free(again);
        }
    }
    profile_free(profile);
}

TEST(folded_stacks_of_other_tools_have_no_details)
{
    static const char text[] = "Process A(B)>>c (line 3) (priority 40);f (file.py:12);g (line 3);operator>> (line 3);"
                               "std::istream::operator>>(int&);apply(std::map<a, b<c>>);f(x)>y;[2] in main;"
                               "A>>b (line 0);A>>b (line 07);A>>b (pc ?);A>>b (line 12345678901);A()>>b;(A)>>b 1\n";
    struct profile *profile;
    assert_int_equal(profile_read(&profile, text, strlen(text), &with_details, NULL), 0);
    assert_int_equal(profile->details, 0);
    assert_folded(profile, (struct format_options){0}, text);
    profile_free(profile);
}

TEST(a_pattern_sees_the_name_with_what_is_shown_or_less)
{
    static const struct {
        const char *pattern;
        enum frame_detail details;
        uint64_t total;
    } cases[] = {
        {"^Big(", DETAIL_RECEIVER, 40},    {"^Big(", DETAIL_LINE, 0},
        {"^Shape>>area$", DETAIL_ALL, 60}, {"^Big(Shape)>>area$", DETAIL_ALL, 40},
        {"run (line 4)", DETAIL_LINE, 10}, {"line 4", DETAIL_BLOCK, 0},
        {"^[] in", DETAIL_ALL, 78},        {"^[1] in", DETAIL_ALL, 76},
        {"^[1] in", DETAIL_LINE, 0},
    };
    struct profile *profile = detailed_profile();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct format_options options = {0};
        filter_add_pattern(&options.filter, FILTER_FOCUS, cases[i].pattern, NULL);
        assert_int_equal(filter_total(&options.filter, &options.by, cases[i].details, profile), cases[i].total);
    }
    profile_free(profile);
}

TEST(a_file_holds_only_the_source_that_its_frames_need)
{
    struct profile *profile = detailed_profile();
    struct format_options options = {.details = DETAIL_ALL, .merge_lanes = true, .filter.invert = true};
    filter_add_pattern(&options.filter, FILTER_IGNORE, "Number", NULL);
    for (int i = 0; i < 4; i++) {
        options.without_source = i & 2;
        struct profile *again = read_back(profile, i & 1 ? "pprof" : "speedscope", options);
        const struct profile_source *run = profile_find_source(again, RUN);
        assert_null(profile_find_source(again, DIVIDE));
        if (options.without_source)
            assert_true(!run->text && strstr(run->reason, "without source"));
        else
            assert_string_equal(run->text, RUN_TEXT);
        profile_free(again);

        AUTO_FREE char *firefox = written(profile, "firefox", options);
        assert_null(strstr(firefox, "secret"));
        assert_int_equal(!strstr(firefox, "list do:"), options.without_source);
    }
    profile_free(profile);
}

TEST(merging_keeps_apart_two_texts_with_one_id)
{
    struct profile *profile = detailed_profile(), *other = profile_new(PROFILE_CPU, 100);
    other->details = DETAIL_LINE;
    other->has_only_innermost_lines = true;
    profile_add_source(other, &(struct profile_source){RUN, .text = "run\n\t^42"});
    ADD_CALLS(other, 5, {"Report>>run (line 2)", RUN});
    assert_int_equal(profile_merge(profile, other, NULL), 0);
    const struct profile_frame *added = &profile->frames.items[profile->frames.count - 1];
    assert_string_equal(profile_find_source(profile, added->method)->text, "run\n\t^42");
    assert_string_equal(profile_find_source(profile, RUN)->text, RUN_TEXT);
    assert_true(profile->has_only_innermost_lines);
    profile_free(profile);
    profile_free(other);
}

TEST(a_scrapers_labels_stay_and_a_lack_is_noted)
{
    struct profile *profile = detailed_profile();
    profile->details = DETAIL_BLOCK;
    profile_add_track_label(profile, 0, "service_name", "shop");
    struct profile *shown = profile_showing(profile, DETAIL_ALL);
    assert_string_equal(shown->track_labels.items[0].all.items[0].value, "shop");
    assert_string_equal(shown->labels.items[0].value, "The profile was not recorded with --detail receiver,line.");
    profile_free(shown);
    profile_free(profile);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_merge_when_their_names_are_equal),
        cmocka_unit_test(without_details_every_format_is_that_of_a_plain_profile),
        cmocka_unit_test(every_subset_is_read_back_from_every_file_that_has_it),
        cmocka_unit_test(a_name_that_looks_detailed_stays_whole_where_the_file_can_tell),
        cmocka_unit_test(folded_stacks_of_other_tools_have_no_details),
        cmocka_unit_test(a_pattern_sees_the_name_with_what_is_shown_or_less),
        cmocka_unit_test(a_file_holds_only_the_source_that_its_frames_need),
        cmocka_unit_test(merging_keeps_apart_two_texts_with_one_id),
        cmocka_unit_test(a_scrapers_labels_stay_and_a_lack_is_noted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
