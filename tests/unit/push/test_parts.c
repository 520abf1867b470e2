#include "daemon/push/parts.h"
#include "tests/unit/unit.h"

static const struct group_keys no_keys;

static uint32_t call(struct profile *profile, uint32_t caller, int number, int name_length)
{
    AUTO_FREE char *name = xasprintf("C>>m%0*d", name_length, number);
    return profile_stack_id(profile, caller, profile_frame_id(profile, &(struct profile_frame){.name = name}));
}

static void add(struct profile *profile, uint32_t stack, uint64_t time_ns, const char *process)
{
    uint32_t track = profile_track_id(profile, &(struct profile_track){.vm_id = "a", .process_name = process});
    profile_add_sample(profile, &(struct profile_sample){time_ns, 3, stack, track, PROFILE_NO_CPU, 0});
}

static size_t count_parts(int stacks, int name_length)
{
    struct profile *profile = profile_new(PROFILE_CPU, 99);
    for (int i = 0; i < stacks; i++)
        add(profile, call(profile, call(profile, PROFILE_EMPTY_STACK, i % 200, 1), i / 200, name_length), 10, NULL);
    struct parts parts;
    parts_init(&parts, profile, 0, 20, &no_keys);
    size_t count = 0, done = 0;
    uint64_t samples = 0;
    for (struct part part; done < parts.stack_count; done += part.stack_count, count++) {
        parts_cut(&parts, done, PART_MAX_STACKS, 1, &part);
        assert_in_range(part.stack_count, 1, 16000);
        assert_in_range(part.pprof.size, 1, 1 << 20);
        samples += part.samples;
        buffer_free(&part.pprof);
    }
    assert_int_equal(done, stacks);
    assert_int_equal(samples, 3 * stacks);
    parts_free(&parts);
    profile_free(profile);
    return count;
}

TEST(many_stacks_are_split_by_count)
{
    assert_int_equal(count_parts(16000, 1), 1);
    assert_int_equal(count_parts(16001, 1), 2);
}

TEST(long_names_are_split_by_size)
{
    assert_in_range(count_parts(16000, 60000), 5, 8);
}

static void check_depth(int depth, const char *root)
{
    struct profile *profile = profile_new(PROFILE_CPU, 99);
    uint32_t stack = PROFILE_EMPTY_STACK;
    for (int i = depth; i > 0; i--)
        stack = call(profile, stack, i, 1);
    add(profile, stack, 10, NULL);
    struct parts parts;
    parts_init(&parts, profile, 0, 20, &no_keys);
    const char *names[1000] = {0};
    size_t count = 0;
    for (stack = parts.stacks[0].stack; stack && count < 1000; stack = parts.profile->stacks.items[stack].parent)
        names[count++] = parts.profile->frames.items[parts.profile->stacks.items[stack].frame].name;
    assert_int_equal(stack, PROFILE_EMPTY_STACK);
    assert_string_equal(names[0], "C>>m1");
    assert_string_equal(names[998], "C>>m999");
    assert_string_equal(names[999], root);
    parts_free(&parts);
    profile_free(profile);
}

TEST(a_deep_stack_keeps_its_inner_end_and_says_that_it_was_cut)
{
    check_depth(1000, "C>>m1000");
    check_depth(1001, "[truncated]");
}

TEST(only_the_window_is_taken_and_processes_merge_unless_asked_for)
{
    struct profile *profile = profile_new(PROFILE_CPU, 99);
    uint32_t stack = call(profile, PROFILE_EMPTY_STACK, 1, 1);
    add(profile, stack, 9, "early");
    add(profile, stack, 10, "first");
    add(profile, stack, 19, "last");
    add(profile, stack, 20, "late");
    struct parts parts;
    parts_init(&parts, profile, 10, 20, &no_keys);
    assert_int_equal(parts.stack_count, 1);
    assert_int_equal(parts.stacks[0].weight, 6);
    parts_free(&parts);

    struct group_keys by = {0};
    group_keys_add(&by, GROUP_PROCESS);
    parts_init(&parts, profile, 10, 20, &by);
    assert_int_equal(parts.stack_count, 2);
    parts_free(&parts);
    profile_free(profile);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_stacks_are_split_by_count),
        cmocka_unit_test(long_names_are_split_by_size),
        cmocka_unit_test(a_deep_stack_keeps_its_inner_end_and_says_that_it_was_cut),
        cmocka_unit_test(only_the_window_is_taken_and_processes_merge_unless_asked_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
