#include "client/recursion.h"
#include "tests/unit/unit.h"

#include <string.h>

static const char *const names[] = {"a", "b", "c"};

static void assert_run(const char *letters, size_t length, size_t times)
{
    const char *frames[64];
    for (size_t i = 0; letters[i]; i++)
        frames[i] = names[letters[i] - 'a'];
    struct repetition run = repetition_at(frames, strlen(letters));
    assert_int_equal(run.length, length);
    assert_int_equal(run.times, times);
}

TEST(finds_the_cycle_that_hides_most)
{
    assert_run("aaaaaaaaaaaab", 1, 12);
    assert_run("abcabcabcabcab", 3, 4);
    assert_run("aabaabaabaab", 3, 4);
    assert_run("aaab", 1, 1);
    assert_run("baaaaaaaaaaaa", 1, 1);
}

TEST(unfolding_gives_the_stack_back)
{
    uint64_t seed = 3;
    for (int round = 0; round < 500; round++) {
        const char *frames[200];
        size_t period = 1 + next_random(&seed) % 5;
        for (size_t i = 0; i < 200; i++)
            frames[i] = i >= period && next_random(&seed) % 20 ? frames[i - period] : names[next_random(&seed) % 3];
        for (size_t at = 0; at < 200;) {
            struct repetition run = repetition_at(frames + at, 200 - at);
            assert_in_range(run.length * run.times, 1, 200 - at);
            for (size_t i = 0; i < run.length * run.times; i++)
                assert_ptr_equal(frames[at + i], frames[at + i % run.length]);
            at += run.length * run.times;
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_the_cycle_that_hides_most),
        cmocka_unit_test(unfolding_gives_the_stack_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
