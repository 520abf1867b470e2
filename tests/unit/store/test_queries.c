#include "daemon/store/profile_builder.h"
#include "tests/unit/store/fixture.h"

#include <errno.h>
#include <math.h>

STORE_TEST(every_sample_comes_back_after_a_restart)
{
    fixture->expected = profile_new(PROFILE_CPU, RATE_HZ);
    struct vm_info first = workload_vm(1, ALICE, T0), second = workload_vm(2, BOB, T0);
    reopen(fixture);
    feed(fixture, &first, T0, 30);
    feed(fixture, &second, T0 + 5 * NS_PER_S, 30);
    reopen(fixture);
    feed(fixture, &first, T0 + MINUTE_NS, 30);

    struct profile *timed = query(fixture, ALL_USERS, T0, T0 + HOUR_NS, HISTORY_TIMED);
    assert_int_equal(timed->labels.count, 0);
    assert_int_equal(timed->rate_hz, RATE_HZ);
    assert_int_equal(timed->start_ns, T0);
    assert_int_equal(timed->end_ns, T0 + HOUR_NS);
    assert_same_samples(timed, fixture->expected, COMPARE_TIMES);
    struct profile *totals = query(fixture, ALL_USERS, T0, T0 + HOUR_NS, HISTORY_TOTALS);
    assert_true(totals->samples.count < 9000);
    assert_same_samples(totals, fixture->expected, COMPARE_CPUS);
}

STORE_TEST(every_field_and_odd_order_is_kept)
{
    static const struct profile_frame frames[] = {
        {.name = "Größe>>'); DROP TABLE vms; --"},
        {.name = "read",
         .library = "/lib/libc.so.6",
         .file = "read.c",
         .address = UINT64_MAX,
         .line = 26,
         .receiver_class = "Größe class",
         .bytecode_pc = 300,
         .kind = FRAME_LIBRARY,
         .inlined = true},
        {.name = "read", .kind = FRAME_KERNEL},
        {.name = "", .library = "", .kind = FRAME_MISSING},
    };
    fixture->expected = profile_new(PROFILE_CPU, RATE_HZ);
    struct vm_info vm = workload_vm(1, ALICE, T0);
    reopen(fixture);
    static struct sample_frame stack[3000];
    uint64_t seed = 7, serial = 0;
    for (int i = 0; i < 600; i++) {
        uint32_t depth = 1 + next_random(&seed) % (i % 50 ? 6 : COUNT_OF(stack));
        for (uint32_t level = 0; level < depth; level++)
            stack[level] =
                (struct sample_frame){.serial = ++serial, .frame = &frames[i % 100 ? next_random(&seed) % 4 : 0]};
        /* The clock is sometimes set back by an hour. */
        uint64_t time_ns = T0 + (i % 200 < 190 ? HOUR_NS : 0) + (i * 10 + next_random(&seed) % 500) * NS_PER_MS;
        struct sample sample = {&vm,
                                stack,
                                depth,
                                time_ns,
                                i % 7 ? 1 : 1 + next_random(&seed) % 100000,
                                {vm.id, NULL, "a thread", i % 3 ? "a Process" : NULL, 1, 2, UINT32_MAX, i % 80, 0},
                                i % 5 ? i % 300 : PROFILE_NO_CPU,
                                .flags = next_random(&seed) % 16};
        intake_add_sample(fixture->store->intake, &sample);
        add_to_profile(fixture->expected, &sample);
        if (i % 37 == 0)
            store_flush(fixture->store);
    }
    reopen(fixture);
    assert_same_samples(query(fixture, ALICE, 0, UINT64_MAX, HISTORY_TIMED), fixture->expected, COMPARE_TIMES);
}

STORE_TEST(a_range_has_its_start_but_not_its_end)
{
    struct vm_info vm = workload_vm(1, ALICE, T0);
    reopen(fixture);
    feed(fixture, &vm, T0, 20);
    fixture->expected = profile_new(PROFILE_CPU, RATE_HZ);
    feed(fixture, &vm, T0 + 20 * NS_PER_S, 3);
    assert_same_samples(query(fixture, ALICE, T0 + 20 * NS_PER_S, T0 + HOUR_NS, HISTORY_TIMED), fixture->expected,
                        COMPARE_TIMES);
    assert_int_equal(count_samples(fixture, ALICE, T0 + NS_PER_S, T0 + NS_PER_S + PERIOD_NS), 1);
    assert_int_equal(count_samples(fixture, ALICE, T0 + 7 * NS_PER_S, T0 + 17 * NS_PER_S), 1000);
    assert_int_equal(count_samples(fixture, ALICE, T0 + HOUR_NS, T0 + 2 * HOUR_NS), 0);
}

static bool has_pid(const struct history_vm *vm, void *pid)
{
    return vm->info.pid == *(uint32_t *)pid;
}

STORE_TEST(a_query_sees_only_its_user_and_what_it_accepts)
{
    struct vm_info alices = workload_vm(1, ALICE, T0), bobs = workload_vm(2, BOB, T0);
    reopen(fixture);
    feed(fixture, &alices, T0, 1);
    feed(fixture, &bobs, T0, 2);
    assert_int_equal(count_samples(fixture, ALICE, 0, UINT64_MAX), 100);
    assert_int_equal(status_of(fixture, BOB).samples, 200);
    assert_int_equal(status_of(fixture, 0).oldest_ns, 0);

    struct profile *profile;
    struct history_query bobs_pid = {0, T0 + HOUR_NS, ALICE, has_pid, &bobs.pid, 0};
    assert_int_equal(store_profile(fixture->store, &bobs_pid, HISTORY_TOTALS, &profile, NULL), -ENOENT);
    struct history_timeline timeline;
    assert_int_equal(store_timeline(fixture->store, &bobs_pid, 10, &timeline, NULL), 0);
    assert_int_equal(timeline.series.count, 0);
    history_timeline_free(&timeline);
    bobs_pid.uid = ALL_USERS;
    assert_int_equal(store_profile(fixture->store, &bobs_pid, HISTORY_TOTALS, &profile, NULL), 0);
    assert_int_equal(total_weight(profile), 200);
    profile_free(profile);
}

STORE_TEST(a_new_owner_does_not_get_the_earlier_samples)
{
    struct vm_info vm = workload_vm(1, 0, T0);
    reopen(fixture);
    uint64_t time_ns = feed(fixture, &vm, T0, 1);
    vm.uid = ALICE;
    feed(fixture, &vm, time_ns, 2);
    assert_int_equal(count_samples(fixture, ALICE, 0, UINT64_MAX), 200);
    assert_int_equal(count_samples(fixture, ALL_USERS, 0, UINT64_MAX), 300);
}

STORE_TEST(past_vms_keep_all_that_was_known)
{
    static const struct vm_info ended = {
        "run-a",
        10,
        ALICE,
        1,
        4026531836,
        {7, 4194304, 1},
        3,
        7,
        T0,
        T0 + MINUTE_NS,
        VM_NATIVE_ONLY,
        true,
        "no symbols",
        "alice",
        "/a/shop.image",
        "/bin/squeak",
        "squeak 'shop.image'",
        "docker-1f",
        "5.0",
        "app=shop",
        .counts = {4, 3, 2, 1},
    };
    struct vm_info left_running = workload_vm(2, ALICE, T0 + HOUR_NS);
    reopen(fixture);
    uint64_t end_ns = feed(fixture, &left_running, T0 + HOUR_NS, 1);
    intake_note_vm(fixture->store->intake, &ended);
    fixture->options.labels = "site=other";
    reopen(fixture);

    struct history_vm *vms;
    size_t count;
    assert_int_equal(
        store_vms(fixture->store, &(struct history_query){.to_ns = UINT64_MAX, .uid = ALICE}, &vms, &count, NULL), 0);
    assert_int_equal(count, 2);
    assert_memory_equal(&vms[0].info, &ended, sizeof ended);
    assert_string_equal(vms[0].daemon_labels, "site=test");
    assert_int_equal(vms[0].samples, 0);
    assert_true(vms[1].info.ended_ns >= end_ns);
    assert_int_equal(vms[1].first_ns, T0 + HOUR_NS);
    assert_int_equal(vms[1].samples, 100);
    free(vms);

    struct history_query later = {.from_ns = T0 + 2 * MINUTE_NS, .to_ns = T0 + 3 * MINUTE_NS, .uid = ALICE};
    assert_int_equal(store_vms(fixture->store, &later, &vms, &count, NULL), 0);
    assert_int_equal(count, 0);
    free(vms);
}

STORE_TEST(samples_of_another_rate_are_scaled)
{
    struct vm_info vm = workload_vm(1, ALICE, T0);
    fixture->options.rate_hz = 40;
    reopen(fixture);
    uint64_t time_ns = feed(fixture, &vm, T0, 10);
    fixture->options.rate_hz = 100;
    reopen(fixture);
    feed(fixture, &vm, time_ns, 10);
    struct profile *profile = query(fixture, ALICE, 0, UINT64_MAX, HISTORY_TOTALS);
    assert_int_equal(profile->rate_hz, 100);
    assert_int_equal(total_weight(profile), 2000);
    assert_true(has_note(profile, "scaled to 100 Hz"));
    profile_free(profile);
}

static uint64_t gc_weight(const struct profile *profile)
{
    uint64_t weight = 0;
    ARRAY_FOREACH (sample, &profile->samples) {
        if (profile->frames.items[profile->stacks.items[sample->stack].frame].kind == FRAME_GC)
            weight += sample->weight;
    }
    return weight;
}

STORE_TEST(too_many_stacks_are_thinned_with_totals_kept)
{
    struct vm_info busy = workload_vm(1, ALICE, T0), brief = workload_vm(2, ALICE, T0);
    reopen(fixture);
    feed(fixture, &busy, T0, 600);
    feed(fixture, &brief, T0, 1);
    struct profile *profile = query(fixture, ALICE, 0, UINT64_MAX, HISTORY_TOTALS);
    assert_true(has_note(profile, "drawn at random"));
    assert_true(profile->stacks.count <= BUILDER_MAX_STACKS);
    uint64_t weights[3] = {0};
    ARRAY_FOREACH (sample, &profile->samples)
        weights[profile->tracks.items[sample->track].pid] += sample->weight;
    assert_int_equal(weights[1], 60000);
    assert_int_equal(weights[2], 100);
    assert_in_range(gc_weight(profile), 2700, 3300); /* the workload collects a twentieth of the time */
    profile_free(profile);
}

STORE_TEST(a_long_range_can_give_up_its_times_to_keep_its_numbers)
{
    struct vm_info vm = workload_vm(1, ALICE, T0);
    struct sample sample;
    reopen(fixture);
    fixture->expected = profile_new(PROFILE_CPU, RATE_HZ);
    for (uint64_t i = 0; i < BUILDER_MAX_SAMPLES + 1000; i++) {
        if (i % 999 == 0) {
            store_flush(fixture->store);
            sample = workload_sample(fixture->workload, &vm, T0);
        }
        sample.time_ns = T0 + i * PERIOD_NS;
        intake_add_sample(fixture->store->intake, &sample);
        add_to_profile(fixture->expected, &sample);
    }
    store_flush(fixture->store);
    struct profile *timed = query(fixture, ALICE, 0, UINT64_MAX, HISTORY_TIMED);
    struct profile *brief = query(fixture, ALICE, T0, T0 + MINUTE_NS, HISTORY_TIMED_OR_TOTALS);
    struct profile *whole = query(fixture, ALICE, 0, UINT64_MAX, HISTORY_TIMED_OR_TOTALS);
    assert_true(has_note(timed, "drawn at random"));
    assert_int_equal(brief->samples.count, 60 * RATE_HZ);
    assert_true(has_note(whole, "order of its samples") && !has_note(whole, "drawn at random"));
    assert_same_samples(whole, fixture->expected, COMPARE_STACKS);
    profile_free(timed);
    profile_free(brief);
}

STORE_TEST(the_timeline_adds_up_at_every_width)
{
    struct vm_info brief = workload_vm(1, ALICE, T0), busy = workload_vm(2, ALICE, T0);
    reopen(fixture);
    feed(fixture, &brief, T0, 10);
    fixture->expected = profile_new(PROFILE_CPU, RATE_HZ);
    feed(fixture, &busy, T0 + 30 * NS_PER_S, 100);

    static const uint64_t range_s[] = {300, 1500, 18000, 604800}, bucket_s[] = {1, 5, 60, 3600};
    for (size_t i = 0; i < COUNT_OF(range_s); i++) {
        struct history_timeline timeline;
        struct history_query range = {.from_ns = T0, .to_ns = T0 + range_s[i] * NS_PER_S, .uid = ALICE};
        assert_int_equal(store_timeline(fixture->store, &range, 300, &timeline, NULL), 0);
        assert_int_equal(timeline.bucket_ns, bucket_s[i] * NS_PER_S);
        assert_int_equal(timeline.start_ns, T0);
        assert_int_equal(timeline.series.count, 2);
        assert_string_equal(timeline.series.items[0].vm_id, "vm-2");
        double gc_seconds = 0;
        for (uint32_t b = 0; b < timeline.bucket_count; b++) {
            double busy_s = fmin((double)((b + 1) * bucket_s[i]), 130) - fmax((double)(b * bucket_s[i]), 30);
            assert_float_equal(timeline.series.items[0].buckets[b].cpu_seconds, fmax(busy_s, 0), 0.001);
            gc_seconds += timeline.series.items[0].buckets[b].gc_seconds;
        }
        assert_float_equal(gc_seconds, (double)gc_weight(fixture->expected) / RATE_HZ, 0.001);
        history_timeline_free(&timeline);
    }
}

STORE_TEST(the_timeline_sums_the_vms_past_its_limit)
{
    reopen(fixture);
    for (uint32_t pid = 1; pid <= HISTORY_MAX_SERIES + 3; pid++) {
        struct vm_info vm = workload_vm(pid, ALICE, T0);
        feed(fixture, &vm, T0, 1);
    }
    struct history_timeline timeline;
    struct history_query range = {.from_ns = T0, .to_ns = T0 + MINUTE_NS, .uid = ALICE};
    assert_int_equal(store_timeline(fixture->store, &range, 2, &timeline, NULL), 0);
    assert_int_equal(timeline.series.count, HISTORY_MAX_SERIES + 1);
    assert_string_equal(timeline.series.items[HISTORY_MAX_SERIES].vm_id, "");
    assert_float_equal(timeline.series.items[HISTORY_MAX_SERIES].buckets[0].cpu_seconds, 3, 0.001);
    history_timeline_free(&timeline);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(every_sample_comes_back_after_a_restart),
        WITH_FIXTURE(every_field_and_odd_order_is_kept),
        WITH_FIXTURE(a_range_has_its_start_but_not_its_end),
        WITH_FIXTURE(a_query_sees_only_its_user_and_what_it_accepts),
        WITH_FIXTURE(a_new_owner_does_not_get_the_earlier_samples),
        WITH_FIXTURE(past_vms_keep_all_that_was_known),
        WITH_FIXTURE(samples_of_another_rate_are_scaled),
        WITH_FIXTURE(too_many_stacks_are_thinned_with_totals_kept),
        WITH_FIXTURE(a_long_range_can_give_up_its_times_to_keep_its_numbers),
        WITH_FIXTURE(the_timeline_adds_up_at_every_width),
        WITH_FIXTURE(the_timeline_sums_the_vms_past_its_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
