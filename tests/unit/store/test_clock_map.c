#include "daemon/host/clock_map.h"
#include "tests/unit/store/fixture.h"

#define SECOND ((int64_t)NS_PER_S)
#define HOUR (3600 * SECOND)
#define DAY (24 * HOUR)

/* A stretch of a host's life: what its clock was off by, how long that lasted, and how it should be dated in the end.
 */
struct stretch {
    int64_t offset_ns, length_ns, dated_ns;
    bool follows_pause;
};

static struct clock_map map;

static uint64_t play(const struct stretch *stretches, size_t count)
{
    map.count = 0;
    uint64_t now_ns = T0;
    for (const struct stretch *next = stretches; next < stretches + count; now_ns += next++->length_ns)
        clock_map_begin_era(
            &map, now_ns,
            (struct era){.start_ns = now_ns, .offset_ns = next->offset_ns, .follows_pause = next->follows_pause});
    uint64_t start_ns = T0;
    for (const struct stretch *next = stretches; next < stretches + count; start_ns += next++->length_ns) {
        assert_int_equal(clock_map_to_unix(&map, start_ns + 1), start_ns + 1 + next->dated_ns);
        assert_int_equal(clock_map_from_unix(&map, start_ns + 1 + next->dated_ns), start_ns + 1);
    }
    return now_ns;
}

#define PLAY(...) play((struct stretch[]){__VA_ARGS__}, COUNT_OF(((struct stretch[]){__VA_ARGS__})))
#define STEP(offset, length, dated)                                                                                    \
    {                                                                                                                  \
        offset, length, dated, false                                                                                   \
    }
#define PAUSE(offset, length, dated)                                                                                   \
    {                                                                                                                  \
        offset, length, dated, true                                                                                    \
    }

TEST(a_step_forward_moves_nothing_and_has_no_length)
{
    uint64_t now_ns = PLAY(STEP(0, DAY, 0), STEP(8 * DAY, HOUR, 8 * DAY));
    assert_int_equal(clock_map_before(&map, now_ns, 2 * HOUR, true), now_ns - 2 * HOUR);
    assert_int_equal(clock_map_from_unix(&map, T0 + 5 * DAY), T0 + DAY);
}

TEST(a_step_back_moves_the_past_with_it)
{
    PLAY(STEP(0, DAY, -30 * SECOND), STEP(-30 * SECOND, HOUR, -30 * SECOND));
    PLAY(STEP(8 * DAY, HOUR, 0), STEP(0, SECOND, 0));
}

TEST(a_step_that_is_taken_back_leaves_no_trace)
{
    PLAY(STEP(0, SECOND, 0), STEP(8 * DAY, DAY, 0), STEP(0, SECOND, 0));
    PLAY(STEP(0, SECOND, 0), STEP(-8 * DAY, DAY, 0), STEP(0, SECOND, 0));
    PLAY(STEP(0, HOUR, -SECOND), STEP(-8 * DAY, DAY, -SECOND), STEP(-SECOND, SECOND, -SECOND));
    PLAY(STEP(0, HOUR, 0), STEP(8 * DAY, HOUR, 0), STEP(0, HOUR, 0), STEP(-8 * DAY, HOUR, 0), STEP(8 * DAY, HOUR, 0),
         STEP(0, HOUR, 0));
}

TEST(a_later_pause_does_not_revive_a_wrong_clock)
{
    PLAY(STEP(8 * DAY, DAY, 0), STEP(0, HOUR, 0), PAUSE(10 * HOUR, HOUR, 10 * HOUR));
    PLAY(STEP(0, 6 * DAY, 0), STEP(-30 * SECOND, DAY, 0), PAUSE(10 * HOUR, HOUR, 10 * HOUR));
}

TEST(a_boot_in_1970_is_dated_by_the_clock_that_follows)
{
    PLAY(STEP(0, DAY, 0), PAUSE(-(int64_t)T0, 20 * SECOND, 10 * HOUR), STEP(10 * HOUR, HOUR, 10 * HOUR));
}

TEST(a_pause_has_a_length_only_where_it_counts)
{
    uint64_t now_ns = PLAY(STEP(0, DAY, 0), PAUSE(10 * HOUR, HOUR, 10 * HOUR));
    assert_int_equal(clock_map_before(&map, now_ns, 2 * HOUR, true), now_ns - HOUR);
    assert_int_equal(clock_map_before(&map, now_ns, 12 * HOUR, true), now_ns - 2 * HOUR);
    assert_int_equal(clock_map_before(&map, now_ns, 12 * HOUR, false), now_ns - 12 * HOUR);
}

TEST(any_steps_keep_the_order_and_the_present_and_can_be_taken_back)
{
    uint64_t seed = 1, now_ns = T0 + DAY;
    map.count = 0;
    clock_map_begin_era(&map, 0, (struct era){.start_ns = T0});
    for (int step = 0; step < 3 * CLOCK_MAX_ERAS; step++) {
        int64_t offset_ns = ((int64_t)(next_random(&seed) % 2001) - 1000) * (step % 2 ? SECOND : HOUR);
        bool follows_boot = step % 50 == 49;
        uint64_t start_ns = now_ns + (follows_boot ? HOUR : 0);
        clock_map_begin_era(&map, now_ns,
                            (struct era){.start_ns = start_ns, .offset_ns = offset_ns, .follows_pause = follows_boot});
        now_ns = start_ns + 1 + next_random(&seed) % (60 * SECOND);
        assert_int_equal(clock_map_to_unix(&map, now_ns), now_ns + offset_ns);
        uint64_t previous_ns = 0;
        for (const struct era *era = map.eras; era < map.eras + map.count; era++) {
            uint64_t start = clock_map_to_unix(&map, era->start_ns);
            assert_true(start >= previous_ns);
            assert_int_equal(start, era->start_ns + era->dated_offset_ns);
            previous_ns = era->end_ns + era->dated_offset_ns;
        }
    }
    clock_map_begin_era(&map, now_ns, (struct era){.start_ns = now_ns});
    assert_int_equal(clock_map_to_unix(&map, T0 + HOUR), T0 + HOUR);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_forward_moves_nothing_and_has_no_length),
        cmocka_unit_test(a_step_back_moves_the_past_with_it),
        cmocka_unit_test(a_step_that_is_taken_back_leaves_no_trace),
        cmocka_unit_test(a_later_pause_does_not_revive_a_wrong_clock),
        cmocka_unit_test(a_boot_in_1970_is_dated_by_the_clock_that_follows),
        cmocka_unit_test(a_pause_has_a_length_only_where_it_counts),
        cmocka_unit_test(any_steps_keep_the_order_and_the_present_and_can_be_taken_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
