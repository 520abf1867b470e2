#include "tests/unit/profile/build_profile.h"

#include <errno.h>

static void assert_folded(struct profile *profile, const char *by, const char *expected)
{
    struct format_options options = {0};
    assert_int_equal(group_keys_parse(&options.by, by, NULL), 0);
    AUTO_FREE char *text = written(profile, "raw", options);
    assert_string_equal(text, expected);
    profile_free(profile);
}

TEST(sums_and_sorts_stacks)
{
    struct profile *profile = profile_new(PROFILE_CPU, 99);
    add_stack(profile, "b|v:read|k:read", 1);
    add_stack(profile, "a|c", 2);
    add_stack(profile, "a", 3);
    add_stack(profile, "a|c", 4);
    add_stack(profile, "weightless", 0);
    add_stack(profile, "", 5);
    assert_folded(profile, "", "[incomplete: no frames] 5\na 3\na;c 6\nb;read;read_[k] 1\n");
}

TEST(an_empty_profile_is_an_empty_file)
{
    assert_folded(profile_new(PROFILE_CPU, 99), "vm", "");
}

TEST(merges_frames_that_differ_in_line)
{
    struct profile *profile = profile_new(PROFILE_CPU, 99);
    for (uint32_t line = 1; line <= 3; line++) {
        struct profile_frame frame = {.name = "interpret", .file = "cointerp.c", .line = line, .kind = FRAME_VM};
        uint32_t stack = profile_stack_id(profile, PROFILE_EMPTY_STACK, profile_frame_id(profile, &frame));
        profile_add_sample(profile, &(struct profile_sample){.stack = stack, .weight = 1});
    }
    assert_folded(profile, "", "interpret 3\n");
}

TEST(names_cannot_pass_for_syntax)
{
    struct profile *profile = profile_new(PROFILE_CPU, 99);
    add_stack(profile, " a;b|new\nline|user_[k]|worker 12", 5);
    assert_folded(profile, "", "\\x20a\\x3Bb;new\\x0Aline;user\\x5F[k];worker\\x2012 5\n");
}

TEST(each_key_adds_one_root_in_the_order_given)
{
    struct profile *profile = profile_new(PROFILE_CPU, 99);
    struct profile_track track = {
        .image = "/srv/a.image", .thread_name = "squeak", .process_name = "UI", .pid = 7, .tid = 8, .priority = 40};
    struct profile_sample sample = {.stack = stack_of(profile, "a"), .weight = 1, .cpu = 3};
    sample.track = profile_track_id(profile, &track);
    profile_add_sample(profile, &sample);
    assert_folded(profile, "cpu,vm,thread,process,vm",
                  "CPU #3;VM a.image (pid 7);Thread squeak (tid 8);Process UI (priority 40);a 1\n");
    assert_int_equal(group_keys_parse(&(struct group_keys){0}, "vm,core", NULL), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_and_sorts_stacks),
        cmocka_unit_test(an_empty_profile_is_an_empty_file),
        cmocka_unit_test(merges_frames_that_differ_in_line),
        cmocka_unit_test(names_cannot_pass_for_syntax),
        cmocka_unit_test(each_key_adds_one_root_in_the_order_given),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
