#include "daemon/store/segment_table.h"
#include "tests/unit/store/fixture.h"

STORE_TEST(minute_windows_keep_every_stack_and_say_how_they_widen_a_range)
{
    struct vm_info vm = workload_vm(1, ALICE, T0);
    reopen(fixture);
    feed(fixture, &vm, T0 + 50 * NS_PER_S, 10);
    fixture->expected = profile_new(PROFILE_CPU, RATE_HZ);
    feed(fixture, &vm, T0 + MINUTE_NS, 60);
    uint64_t exact_bytes = status_of(fixture, ALICE).used_bytes;
    merge_all(fixture, LEVEL_MINUTES);
    assert_true(status_of(fixture, ALICE).used_bytes < exact_bytes);
    assert_int_equal(status_of(fixture, ALICE).oldest_exact_ns, 0);

    struct profile *profile = query(fixture, ALICE, T0 + 70 * NS_PER_S, T0 + 80 * NS_PER_S, HISTORY_TIMED);
    assert_int_equal(profile->start_ns, T0 + MINUTE_NS);
    assert_int_equal(profile->end_ns, T0 + 2 * MINUTE_NS - PERIOD_NS + 1);
    assert_true(has_note(profile, "starts 10.00 s earlier"));
    assert_true(has_note(profile, "ends 39.99 s later"));
    assert_false(has_note(profile, "thinned"));
    ARRAY_FOREACH (sample, &profile->samples)
        assert_in_range(sample->time_ns, profile->start_ns, profile->end_ns - 1);
    assert_same_samples(profile, fixture->expected, COMPARE_STACKS);

    profile = query(fixture, ALICE, T0, T0 + HOUR_NS, HISTORY_TOTALS);
    assert_true(has_note(profile, "7000 of these samples were merged"));
    assert_false(has_note(profile, "widened"));
    profile_free(profile);
}

STORE_TEST(coarse_windows_keep_totals_and_the_timeline)
{
    struct vm_info vm = workload_vm(1, ALICE, T0);
    reopen(fixture);
    feed(fixture, &vm, T0 + 9 * MINUTE_NS, 180);
    uint64_t exact_bytes = status_of(fixture, ALICE).used_bytes;
    merge_all(fixture, LEVEL_MINUTES);
    merge_all(fixture, LEVEL_COARSE);
    assert_true(status_of(fixture, ALICE).used_bytes < exact_bytes / 2);

    struct profile *profile = query(fixture, ALICE, T0 + 10 * MINUTE_NS, T0 + HOUR_NS, HISTORY_TOTALS);
    assert_int_equal(total_weight(profile), 12000);
    assert_true(has_note(profile, "rare stacks were thinned"));
    profile_free(profile);

    struct history_timeline timeline;
    struct history_query range = {.from_ns = T0 + 10 * MINUTE_NS, .to_ns = T0 + 11 * MINUTE_NS, .uid = ALICE};
    assert_int_equal(store_timeline(fixture->store, &range, 6, &timeline, NULL), 0);
    for (uint32_t i = 0; i < 6; i++)
        assert_float_equal(timeline.series.items[0].buckets[i].cpu_seconds, 10, 0.01);
    history_timeline_free(&timeline);
}

STORE_TEST(a_full_store_merges_before_it_drops_and_keeps_its_limit)
{
    fixture->options.max_bytes = HISTORY_MIN_BYTES;
    struct vm_info vm = workload_vm(1, ALICE, T0);
    reopen(fixture);
    uint64_t time_ns = T0, merged_at_ns = 0;
    struct history_status status;
    do {
        time_ns = feed(fixture, &vm, time_ns, 24);
        status = status_of(fixture, ALICE);
        assert_true(status.file_bytes <= HISTORY_MIN_BYTES);
        if (!merged_at_ns && status.oldest_exact_ns > T0)
            merged_at_ns = time_ns;
        assert_true(time_ns < T0 + 10 * HOUR_NS);
    } while (status.oldest_ns == T0);

    assert_in_range(merged_at_ns, T0 + 1, T0 + (time_ns - T0) * 3 / 4);
    assert_int_equal(status.dropped_samples, 0);
    assert_int_equal(status.samples, (time_ns - status.oldest_ns) / PERIOD_NS);
    assert_int_equal(count_samples(fixture, ALICE, 0, UINT64_MAX), status.samples);
    assert_in_range(status.used_bytes, status.file_bytes * 7 / 10, status.file_bytes);
    struct profile *recent = query(fixture, ALICE, status.oldest_exact_ns, time_ns, HISTORY_TOTALS);
    assert_false(has_note(recent, "merged"));
    assert_true(total_weight(recent) > 10000);
    profile_free(recent);
}

STORE_TEST(a_flood_by_one_user_leaves_the_history_of_another)
{
    fixture->options.max_bytes = HISTORY_MIN_BYTES;
    struct vm_info alices = workload_vm(1, ALICE, T0), bobs = workload_vm(2, BOB, T0);
    reopen(fixture);
    struct profile *expected = fixture->expected = profile_new(PROFILE_CPU, RATE_HZ);
    feed(fixture, &alices, T0, 120);
    fixture->expected = NULL;
    feed(fixture, &bobs, T0 + HOUR_NS, 2400);
    assert_true(status_of(fixture, BOB).oldest_exact_ns > T0 + HOUR_NS);

    /* Then with VMs that leave no samples, only their descriptions. */
    for (uint32_t pid = 100; pid < 2100; pid++) {
        struct vm_info vm = workload_vm(pid, BOB, T0 + 2 * HOUR_NS + pid);
        memset(vm.command_line, 'x', sizeof vm.command_line - 1);
        vm.ended_ns = vm.started_ns + 1;
        intake_note_vm(fixture->store->intake, &vm);
        if (pid % 20 == 19)
            feed(fixture, &bobs, T0 + 2 * HOUR_NS + pid * NS_PER_S, 1);
    }
    assert_true(status_of(fixture, BOB).file_bytes <= HISTORY_MIN_BYTES);
    fixture->expected = expected;
    assert_same_samples(query(fixture, ALICE, 0, UINT64_MAX, HISTORY_TIMED), expected, COMPARE_TIMES);
}

STORE_TEST(a_lowered_limit_shrinks_the_file)
{
    struct vm_info vm = workload_vm(1, ALICE, T0);
    reopen(fixture);
    uint64_t end_ns = feed(fixture, &vm, T0, 2400);
    assert_true(status_of(fixture, ALICE).file_bytes > HISTORY_MIN_BYTES);
    fixture->options.max_bytes = HISTORY_MIN_BYTES;
    reopen(fixture);
    while (store_shrink(fixture->store))
        continue;
    assert_true(status_of(fixture, ALICE).file_bytes <= HISTORY_MIN_BYTES);
    assert_int_equal(status_of(fixture, ALICE).samples, (end_ns - T0) / PERIOD_NS);
}

static size_t count_vms(struct fixture *fixture)
{
    AUTO_FREE struct history_vm *vms = NULL;
    size_t count;
    assert_int_equal(
        store_vms(fixture->store, &(struct history_query){.to_ns = UINT64_MAX, .uid = ALICE}, &vms, &count, NULL), 0);
    return count;
}

STORE_TEST(what_is_too_old_goes_with_its_names)
{
    fixture->options.retention_ns = HOUR_NS;
    struct vm_info ended = workload_vm(1, ALICE, T0), running = workload_vm(2, ALICE, T0);
    reopen(fixture);
    uint64_t empty_bytes = status_of(fixture, ALICE).file_bytes;
    ended.ended_ns = feed(fixture, &running, T0, 60);
    intake_note_vm(fixture->store->intake, &ended);
    feed(fixture, &running, T0 + 30 * MINUTE_NS, 10);

    store_expire(fixture->store, T0);
    assert_int_equal(status_of(fixture, ALICE).samples, 7000);
    assert_int_equal(count_vms(fixture), 2);
    store_expire(fixture->store, T0 + 2 * MINUTE_NS);
    assert_int_equal(status_of(fixture, ALICE).oldest_ns, T0 + 30 * MINUTE_NS);
    assert_int_equal(count_samples(fixture, ALICE, 0, UINT64_MAX), 1000);
    assert_int_equal(count_vms(fixture), 1);

    store_expire(fixture->store, T0 + HOUR_NS);
    while (store_shrink(fixture->store))
        continue;
    assert_in_range(status_of(fixture, ALICE).file_bytes, 1, empty_bytes + 4096);
    feed(fixture, &running, T0 + 2 * HOUR_NS, 1);
    assert_int_equal(count_samples(fixture, ALICE, 0, UINT64_MAX), 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(minute_windows_keep_every_stack_and_say_how_they_widen_a_range),
        WITH_FIXTURE(coarse_windows_keep_totals_and_the_timeline),
        WITH_FIXTURE(a_full_store_merges_before_it_drops_and_keeps_its_limit),
        WITH_FIXTURE(a_flood_by_one_user_leaves_the_history_of_another),
        WITH_FIXTURE(a_lowered_limit_shrinks_the_file),
        WITH_FIXTURE(what_is_too_old_goes_with_its_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
