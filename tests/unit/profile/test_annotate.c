#include "profile/annotate.h"
#include "profile/summary.h"
#include "tests/unit/profile/detailed_profile.h"

#include <cjson/cJSON.h>
#include <errno.h>

static cJSON *annotated(const struct profile *profile, const char *method, struct format_options options,
                        struct error *error)
{
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    int result = annotate_write_json(profile, method, &options, out, error);
    fclose(out);
    assert_int_equal(result, size ? 0 : -ENOENT);
    cJSON *json = cJSON_Parse(text);
    assert_int_equal(!json, !size);
    return json;
}

/* `expected` has ' for ". */
static void assert_member(const cJSON *json, const char *name, const char *expected)
{
    AUTO_FREE char *text = cJSON_PrintUnformatted(cJSON_GetObjectItem(json, name));
    for (char *quote; (quote = strchr(text, '"'));)
        *quote = '\'';
    assert_string_equal(text, expected);
}

TEST(a_line_counts_once_a_sample)
{
    struct profile *profile = detailed_profile();
    cJSON *json = annotated(profile, "Report>>run", (struct format_options){0}, NULL);
    assert_string_equal(cJSON_GetStringValue(cJSON_GetObjectItem(json, "source")), RUN_TEXT);
    assert_member(json, "reason", "null");
    assert_member(json, "profile_total", "100");
    assert_member(json, "own", "39");
    assert_member(json, "total", "99");
    assert_member(json, "lines",
                  "[{'line':1,'own':0,'total':0},{'line':2,'own':0,'total':0},{'line':3,'own':34,'total':94},"
                  "{'line':4,'own':0,'total':10}]");
    assert_member(json, "pcs", "[]");
    assert_member(json, "unplaced", "{'own':2,'total':2}");
    assert_member(json, "blocks",
                  "[{'block':0,'own':21,'total':97},{'block':1,'own':16,'total':76},{'block':null,'own':2,'total':2}]");
    assert_member(json, "receivers", "[{'class':'Report','own':37,'total':97},{'class':'?','own':2,'total':2}]");
    assert_member(json, "other_versions",
                  "[{'own':3,'total':3,'source':'run\\n\\n\\t^self area','reason':null,'lines':[{'line':1,'own':0,"
                  "'total':0},{'line':2,'own':0,'total':0},{'line':3,'own':3,'total':3}],'pcs':[]}]");
    assert_member(json, "notes", "[]");
    cJSON_Delete(json);
    profile_free(profile);
}

TEST(without_source_there_are_pcs_and_a_reason)
{
    struct profile *profile = detailed_profile();
    /* The second filter must not turn the callers into the innermost frames. */
    for (int is_filtered = 0; is_filtered < 2; is_filtered++) {
        struct format_options options = {.filter = {.smalltalk_only = is_filtered, .invert = is_filtered}};
        cJSON *json = annotated(profile, "Shape>>area", options, NULL);
        assert_member(json, "source", "null");
        assert_member(json, "reason", "'" NO_SOURCE "'");
        assert_member(json, "lines", "[]");
        assert_member(json, "pcs",
                      is_filtered ? "[{'block':0,'pc':87,'own':60,'total':60}]"
                                  : "[{'block':0,'pc':87,'own':40,'total':60}]");
        cJSON_Delete(json);
    }
    profile_free(profile);
}

TEST(history_says_what_it_lacks)
{
    struct profile *profile = profile_new(PROFILE_CPU, 99);
    profile->details = DETAIL_ALL;
    profile->has_only_innermost_lines = true;
    profile_add_source(profile, &(struct profile_source){AREA, .reason = "its text was not kept"});
    ADD_CALLS(profile, 7, {"Report>>run", 0}, {"Shape>>area (line 900)", AREA});
    cJSON *caller = annotated(profile, "Report>>run", (struct format_options){0}, NULL);
    cJSON *callee = annotated(profile, "Shape>>area", (struct format_options){0}, NULL);
    assert_member(caller, "unplaced", "{'own':0,'total':7}");
    assert_non_null(strstr(cJSON_GetObjectItem(caller, "reason")->valuestring, "only seen as a caller"));
    assert_member(callee, "lines", "[{'line':900,'own':7,'total':7}]");
    assert_member(callee, "reason", "'its text was not kept'");
    assert_member(callee, "has_only_innermost_lines", "true");
    assert_non_null(strstr(cJSON_GetObjectItem(callee, "notes")->child->valuestring, "Record from now on"));
    cJSON_Delete(caller);
    cJSON_Delete(callee);
    profile_free(profile);
}

TEST(an_innermost_frame_with_no_place_is_not_called_a_caller)
{
    struct profile *profile = profile_new(PROFILE_CPU, 99);
    profile->details = DETAIL_ALL;
    profile->has_only_innermost_lines = true;
    ADD_CALLS(profile, 7, {"Report>>run", 0}, {"?(Shape)>>area (line ?)", 0}, {"primitiveAdd", 0});
    cJSON *json = annotated(profile, "Shape>>area", (struct format_options){0}, NULL);
    assert_member(json, "reason", "'no sample tells where in the method it was'");
    cJSON_Delete(json);
    profile_free(profile);
}

TEST(history_counts_a_blocks_line_once)
{
    struct profile *profile = profile_new(PROFILE_CPU, 99);
    profile->details = DETAIL_ALL;
    profile->has_only_innermost_lines = true;
    const struct call home = {"Report>>run", 0}, loop = {"Array>>do:", 0};
    ADD_CALLS(profile, 80, home, loop, {"[1] in Report>>run (line 3)", RUN});
    ADD_CALLS(profile, 10, home, {"Report>>run (pc 40)", RUN});
    ADD_CALLS(profile, 7, home, loop, {"[1] in Report>>run", 0}, {"Shape>>area (line 1)", AREA});
    ADD_CALLS(profile, 3, home, {"Report>>run (line ?)", 0});
    cJSON *json = annotated(profile, "Report>>run", (struct format_options){0}, NULL);
    assert_member(json, "total", "100");
    assert_member(json, "lines", "[{'line':3,'own':80,'total':80}]");
    assert_member(json, "unplaced", "{'own':3,'total':10}");
    cJSON_Delete(json);
    profile_free(profile);
}

TEST(its_notes_are_not_about_other_methods)
{
    struct profile *profile = detailed_profile();
    profile_add_note(profile, "7.4%% of the Smalltalk frames have no line, because " NO_SOURCE ".");
    profile_add_note(profile, "9.1%% of the innermost Smalltalk frames have no line, because " NO_SOURCE ".");
    profile_add_note(profile, "A gap.");
    ADD_CALLS(profile, 1, {"Number>>/ (pc 40)", DIVIDE});
    cJSON *whole = annotated(profile, "Report>>run", (struct format_options){0}, NULL);
    cJSON *partly = annotated(profile, "Number>>/", (struct format_options){0}, NULL);
    assert_member(whole, "notes", "['A gap.']");
    assert_member(partly, "notes",
                  "['Some time has a pc and no line, because its bytecode has no sure place in the text.','A gap.']");
    cJSON_Delete(whole);
    cJSON_Delete(partly);
    profile_free(profile);
}

TEST(any_name_of_a_frame_finds_its_method)
{
    static const char *const names[] = {"[] in Report>>run", "[9] in Sub(Report)>>run (line 77)", "Report>>run (pc 3)",
                                        "Report >> #run"};
    struct profile *profile = detailed_profile();
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        cJSON *json = annotated(profile, names[i], (struct format_options){0}, NULL);
        assert_member(json, "method", "'Report>>run'");
        assert_member(json, "total", "99");
        cJSON_Delete(json);
    }
    profile_free(profile);
}

TEST(an_absent_method_gets_near_names)
{
    static const char *const cases[][2] = {
        {"Reprot>>run", "'Reprot>>run'; try 'Report>>run'"},
        {"Big>>area", "'Big>>area'; try 'Shape>>area'"},
        {"AREA", "'AREA'; try 'Shape>>area'"},
        {"primitiveAdd", "'primitiveAdd'; try 'Shape>>area', 'Report>>run', 'Number>>/'"},
    };
    struct profile *profile = detailed_profile();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        assert_null(annotated(profile, cases[i][0], (struct format_options){0}, &error));
        assert_string_equal(error.message + strlen("no sample holds the method "), cases[i][1]);
    }
    profile_free(profile);
}

TEST(random_stacks_give_the_sums_of_a_plain_count)
{
    enum {
        LINES = 4,
    };
    for (uint64_t round = 0, seed = 1; round < 200; round++) {
        struct profile *profile = profile_new(PROFILE_CPU, 100);
        profile->details = DETAIL_ALL;
        profile_add_source(profile, &(struct profile_source){RUN, .text = RUN_TEXT});
        uint64_t owns[LINES + 1] = {0}, totals[LINES + 1] = {0};
        for (int sample = 0; sample < 30; sample++) {
            uint32_t stack = PROFILE_EMPTY_STACK, line = 0, seen = 0;
            for (uint64_t depth = 1 + next_random(&seed) % 6; depth > 0; depth--) {
                line = next_random(&seed) % (LINES + 1);
                struct profile_frame frame = {.name = line ? "A>>run" : "A>>other", .line = line, .method = RUN};
                frame.receiver_class = next_random(&seed) % 2 ? "B" : NULL;
                stack = profile_stack_id(profile, stack, profile_frame_id(profile, &frame));
                seen |= 1u << line;
            }
            uint64_t weight = next_random(&seed) % 3;
            profile_add_sample(profile, &(struct profile_sample){.stack = stack, .weight = weight});
            owns[line] += weight;
            for (line = 1; line <= LINES; line++)
                totals[line] += seen >> line & 1 ? weight : 0;
        }
        cJSON *json = annotated(profile, "A>>run", (struct format_options){0}, NULL);
        for (int line = 1; line <= LINES; line++) {
            const cJSON *row = cJSON_GetArrayItem(cJSON_GetObjectItem(json, "lines"), line - 1);
            assert_int_equal(cJSON_GetObjectItem(row, "own")->valueint, owns[line]);
            assert_int_equal(cJSON_GetObjectItem(row, "total")->valueint, totals[line]);
        }
        cJSON_Delete(json);
        profile_free(profile);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_line_counts_once_a_sample),
        cmocka_unit_test(without_source_there_are_pcs_and_a_reason),
        cmocka_unit_test(history_says_what_it_lacks),
        cmocka_unit_test(an_innermost_frame_with_no_place_is_not_called_a_caller),
        cmocka_unit_test(history_counts_a_blocks_line_once),
        cmocka_unit_test(its_notes_are_not_about_other_methods),
        cmocka_unit_test(any_name_of_a_frame_finds_its_method),
        cmocka_unit_test(an_absent_method_gets_near_names),
        cmocka_unit_test(random_stacks_give_the_sums_of_a_plain_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
