/* History under a wall clock that is set, in one run of the daemon and between two. */
#include "daemon/host/clock.h"
#include "tests/unit/store/fixture.h"
#include "tests/unit/util/shifted_clock.h"

#define DAY_NS (24 * (int64_t)HOUR_NS)

enum {
    SAMPLES = 1000
};

static struct history *history;

static void start(struct fixture *fixture)
{
    assert_int_equal(history_open(&history, &fixture->options, NULL), 0);
}

/* Ten seconds of samples, two hours ago by a clock that has not been set. Returns the Unix time of the first. */
static uint64_t fill(struct fixture *fixture)
{
    clock_shifts->wall_ns = 0;
    struct clock_state fresh = {0};
    clock_map_begin_era(&fresh.map, 0, (struct era){.start_ns = T0});
    clock_resume(&fresh, unix_ns());
    struct vm_info vm = workload_vm(1, ALICE, steady_ns() - 2 * HOUR_NS);
    reopen(fixture);
    feed(fixture, &vm, vm.started_ns, SAMPLES / RATE_HZ);
    close_store(fixture);
    return vm.started_ns;
}

static uint64_t samples_from(uint64_t from_ns)
{
    struct profile *profile;
    if (history_profile(history, &(struct history_query){.from_ns = from_ns, .uid = ALICE}, HISTORY_TOTALS, &profile,
                        NULL) < 0)
        return 0;
    uint64_t total = total_weight(profile);
    profile_free(profile);
    return total;
}

static uint64_t samples_of_last(uint64_t length_ns)
{
    return samples_from(clock_before(steady_ns(), length_ns));
}

static void assert_dated(uint64_t first_ns)
{
    struct history_status status;
    history_status(history, ALICE, &status);
    assert_int_equal(status.samples, SAMPLES);
    assert_in_range(clock_to_unix(status.oldest_ns), first_ns - 10 * NS_PER_MS, first_ns + 10 * NS_PER_MS);

    struct history_timeline timeline;
    struct history_query range = {.from_ns = first_ns - MINUTE_NS, .to_ns = first_ns + MINUTE_NS, .uid = ALICE};
    assert_int_equal(history_timeline(history, &range, 200, &timeline, NULL), 0);
    assert_int_equal(timeline.series.count, 1);
    assert_float_equal(timeline.series.items[0].buckets[65].cpu_seconds, 1, 0.02);
    assert_float_equal(timeline.series.items[0].buckets[75].cpu_seconds, 0, 0);
    history_timeline_free(&timeline);
}

STORE_TEST(steps_lose_nothing_in_a_run_or_between_two)
{
    uint64_t first_ns = fill(fixture);
    start(fixture);
    for (int restarts = 0; restarts < 2; restarts++) {
        for (int64_t step_ns = -8 * DAY_NS; step_ns <= 8 * DAY_NS; step_ns += 8 * DAY_NS) {
            if (restarts)
                history_close(history);
            clock_shifts->wall_ns = step_ns;
            if (restarts)
                start(fixture);
            assert_int_equal(samples_of_last(3 * HOUR_NS), SAMPLES);
            assert_int_equal(samples_of_last(HOUR_NS), 0);
            assert_dated(first_ns + (step_ns < 0 ? step_ns : 0));
        }
    }
    history_close(history);
}

static void boot_with_a_wrong_clock(struct fixture *fixture, const char *other_boot)
{
    for (int64_t step_ns = -8 * DAY_NS; step_ns <= 8 * DAY_NS; step_ns += 16 * DAY_NS) {
        uint64_t first_ns = fill(fixture);
        run_sql(fixture->path, other_boot);
        clock_shifts->wall_ns = step_ns;
        start(fixture);
        assert_int_equal(samples_from(0), SAMPLES);
        assert_in_range(clock_to_unix(steady_ns()), unix_ns() - NS_PER_S, unix_ns() + NS_PER_S);
        clock_shifts->wall_ns = 0;
        assert_dated(first_ns);
        assert_int_equal(samples_of_last(3 * HOUR_NS), SAMPLES);
        history_close(history);
        assert_int_equal(unlink(fixture->path), 0);
    }
}

STORE_TEST(a_wrong_clock_after_a_boot_loses_nothing)
{
    boot_with_a_wrong_clock(fixture, "UPDATE clock SET boot_id = 'earlier'");
}

STORE_TEST(nor_does_it_in_a_store_of_the_first_release)
{
    boot_with_a_wrong_clock(fixture, "DROP TABLE clock; DROP TABLE eras");
}

STORE_TEST(a_long_pause_expires_history_only_after_the_clock_has_held)
{
    for (int is_suspend = 0; is_suspend < 2; is_suspend++) {
        fill(fixture);
        if (!is_suspend)
            run_sql(fixture->path, "UPDATE clock SET boot_id = 'earlier'");
        *(is_suspend ? &clock_shifts->suspended_ns : &clock_shifts->wall_ns) = 8 * DAY_NS;
        start(fixture);
        assert_int_equal(samples_from(0), SAMPLES);
        assert_int_equal(samples_of_last(3 * HOUR_NS), 0);
        history_close(history);
        reopen(fixture);
        store_expire(fixture->store, clock_surely_before(steady_ns() + 59 * MINUTE_NS, 7 * DAY_NS));
        assert_int_equal(status_of(fixture, ALICE).samples, SAMPLES);
        store_expire(fixture->store, clock_surely_before(steady_ns() + 61 * MINUTE_NS, 7 * DAY_NS));
        assert_int_equal(status_of(fixture, ALICE).samples, 0);
        close_store(fixture);
        assert_int_equal(unlink(fixture->path), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(steps_lose_nothing_in_a_run_or_between_two),
        WITH_FIXTURE(a_wrong_clock_after_a_boot_loses_nothing),
        WITH_FIXTURE(nor_does_it_in_a_store_of_the_first_release),
        WITH_FIXTURE(a_long_pause_expires_history_only_after_the_clock_has_held),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
