#include "profile/invert.h"
#include "profile/summary.h"
#include "profile/tally.h"
#include "tests/unit/profile/build_profile.h"

static bool matches(const char *text, const char *name)
{
    struct pattern pattern;
    assert_int_equal(pattern_parse(&pattern, text, NULL), 0);
    bool result = pattern_matches(&pattern, name);
    pattern_free(&pattern);
    return result;
}

TEST(patterns_match_names_as_they_are_typed)
{
    assert_true(matches("[] in", "[] in A>>b") && matches(">>+", "A>>+") && matches("x|A*b", "A>>b"));
    assert_true(matches("^A.*b$", "A>>bb") && matches("\\*$", "A>>*") && matches(">>\\|", "A>>|"));
    assert_false(matches("^A", "[] in A>>b") || matches("at:$", "A>>at:put:") || matches("b*A", "A>>b"));
    assert_false(matches("^ab$", "abab") || matches("^ab*ba$", "aba") || matches("\\*", "A>>b"));
}

TEST(empty_and_long_patterns_are_refused)
{
    struct profile_filter filter = {0};
    char long_text[PATTERN_MAX_SIZE + 1] = {0};
    memset(long_text, 'a', PATTERN_MAX_SIZE);
    assert_true(filter_add_pattern(&filter, FILTER_HIDE, "", NULL) < 0);
    assert_true(filter_add_pattern(&filter, FILTER_HIDE, "A>>|", NULL) < 0);
    assert_int_equal(filter_add_pattern(&filter, FILTER_HIDE, long_text, NULL), 0);
    assert_true(filter_add_pattern(&filter, FILTER_HIDE, "b", NULL) < 0);
}

static void check(const char *stack, struct profile_filter filter, const char *expected)
{
    struct profile *profile = profile_new(PROFILE_CPU, 100);
    add_stack(profile, stack, 1);
    AUTO_FREE char *text = written(profile, "raw", (struct format_options){.filter = filter});
    assert_string_equal(text, expected);
    profile_free(profile);
}

TEST(frames_and_samples_are_chosen_by_pattern)
{
    check("aa|bb|cc", (struct profile_filter){.patterns[FILTER_HIDE] = "bb"}, "aa;cc 1\n");
    check("aa|bb|cc", (struct profile_filter){.patterns[FILTER_KEEP] = "bb|cc"}, "bb;cc 1\n");
    check("aa|bb|cc", (struct profile_filter){.patterns[FILTER_KEEP] = "zz"}, "[hidden] 1\n");
    check("aa|bb|cc", (struct profile_filter){.patterns = {[FILTER_FOCUS] = "bb", [FILTER_HIDE] = "bb"}}, "aa;cc 1\n");
    check("aa|bb|cc", (struct profile_filter){.patterns[FILTER_FOCUS] = "zz"}, "");
    check("aa|bb|cc", (struct profile_filter){.patterns[FILTER_IGNORE] = "bb"}, "");
    check("aa|v:bb|cc|k:dd", (struct profile_filter){.smalltalk_only = true, .invert = true}, "cc;aa 1\n");
}

TEST(only_real_recursion_is_folded)
{
    const struct profile_filter fold = {.fold_recursion = true};
    check("mm|ff|ff|ff|gg", fold, "mm;ff;gg 1\n");
    check("mm|ff|do|bl|ff|do|bl|ff|do|bl|gg", fold, "mm;ff;do;bl;gg 1\n");
    check("mm|do|aa|do|bb", fold, "mm;do;aa;do;bb 1\n");
}

static uint64_t weight_of(const struct call_tree *tree, uint64_t *(*tally)(const struct call_tree *), const char *name)
{
    AUTO_FREE uint64_t *weights = tally(tree);
    for (size_t i = 0; i < tree->names.count; i++) {
        if (strcmp(tree->names.items[i]->name, name) == 0)
            return weights[i];
    }
    return 0;
}

TEST(tallies_match_a_plain_count_whether_folded_or_not)
{
    static const char *const names[] = {"aa", "bb", "cc", "dd"};
    uint64_t seed = 1, own[COUNT_OF(names)] = {0}, total[COUNT_OF(names)] = {0};
    struct profile *profile = profile_new(PROFILE_CPU, 100);
    for (int i = 0; i < 500; i++) {
        AUTO_BUFFER struct buffer stack = {0};
        uint64_t weight = 1 + next_random(&seed) % 9, name = 0;
        for (uint64_t depth = 1 + next_random(&seed) % 12; depth > 0; depth--)
            buffer_printf(&stack, "%s|", names[name = next_random(&seed) % COUNT_OF(names)]);
        add_stack(profile, stack.data, weight);
        own[name] += weight;
        for (name = 0; name < COUNT_OF(names); name++)
            total[name] += strstr(stack.data, names[name]) ? weight : 0;
    }
    static const struct group_keys no_keys;
    struct profile *versions[] = {profile,
                                  filter_apply(&(struct profile_filter){.fold_recursion = true}, &no_keys, 0, profile)};
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        struct call_tree tree;
        call_tree_build(&tree, versions[i], &no_keys);
        for (size_t name = 0; name < COUNT_OF(names); name++) {
            assert_int_equal(weight_of(&tree, tally_own, names[name]), own[name]);
            assert_int_equal(weight_of(&tree, tally_total, names[name]), total[name]);
        }
        call_tree_free(&tree);
        profile_free(versions[i]);
    }
}

TEST(inverting_a_huge_tree_cuts_it_and_says_so)
{
    struct profile *profile = profile_new(PROFILE_CPU, 100);
    uint32_t stack = PROFILE_EMPTY_STACK, frame = profile_frame_id(profile, &(struct profile_frame){.name = "A>>down"});
    for (int depth = 0; depth < 5000; depth++) {
        stack = profile_stack_id(profile, stack, frame);
        profile_add_sample(profile, &(struct profile_sample){.stack = stack, .weight = 1});
    }
    struct profile *inverted = profile_inverted(profile);
    assert_int_equal(profile_summarize(inverted).total, 5000);
    assert_int_equal(profile_summarize(inverted).truncated, 5000 - 128);
    assert_string_equal(inverted->labels.items[0].value, "Inverted stacks are cut after 128 frames.");
    profile_free(inverted);
    profile_free(profile);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_match_names_as_they_are_typed),
        cmocka_unit_test(empty_and_long_patterns_are_refused),
        cmocka_unit_test(frames_and_samples_are_chosen_by_pattern),
        cmocka_unit_test(only_real_recursion_is_folded),
        cmocka_unit_test(tallies_match_a_plain_count_whether_folded_or_not),
        cmocka_unit_test(inverting_a_huge_tree_cuts_it_and_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
