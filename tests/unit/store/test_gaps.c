/* Why history lacks a time, and the means of a range. The tests play the engine's steps themselves. */
#include "daemon/host/clock.h"
#include "tests/unit/store/fixture.h"

#include <sys/mount.h>

#define AT(seconds) (T0 + (uint64_t)(seconds)*NS_PER_S)

static int set_up(void **state)
{
    int result = fixture_set_up(state);
    struct clock_state fresh = {0};
    clock_map_begin_era(&fresh.map, 0, (struct era){.start_ns = T0});
    clock_resume(&fresh, unix_ns());
    reopen(*state);
    return result;
}

static void watch_between(struct fixture *fixture, uint32_t from_s, uint32_t to_s)
{
    for (uint32_t second = from_s; second <= to_s; second++) {
        if (watch_step(&fixture->store->watch, AT(second)))
            store_flush(fixture->store);
    }
}

/* Leaves the files as they are now, as a kill does. */
static void crash(struct fixture *fixture)
{
    database_run_script(&fixture->store->database, "PRAGMA query_only = ON");
    reopen(fixture);
}

static bool has_pid(const struct history_vm *vm, void *pid)
{
    return vm->info.pid == *(uint32_t *)pid;
}

/* `expected` is such as "off 10-20, partly frozen 30-40", in seconds since T0. A `pid` of 0 stands for all VMs. */
static void assert_gaps_of(struct fixture *fixture, uint32_t uid, uint32_t pid, uint32_t to_s, const char *expected)
{
    AUTO_GAPS struct gaps gaps;
    struct history_query range = {T0, AT(to_s), uid, pid ? has_pid : NULL, &pid, 0};
    assert_int_equal(store_gaps(fixture->store, &range, &gaps, NULL), 0);
    AUTO_BUFFER struct buffer text = {0};
    buffer_append_text(&text, "");
    ARRAY_FOREACH (gap, &gaps.all)
        buffer_printf(&text, "%s%s%s %.0f-%.0f", text.size ? ", " : "", gap->is_partial ? "partly " : "",
                      gap_reason_name(gap->reason), (double)(gap->span.start_ns - T0) / NS_PER_S,
                      (double)(gap->span.end_ns - T0) / NS_PER_S);
    assert_string_equal(text.data, expected);
}

static void assert_gaps(struct fixture *fixture, uint32_t uid, uint32_t to_s, const char *expected)
{
    assert_gaps_of(fixture, uid, 0, to_s, expected);
}

STORE_TEST(a_stop_a_freeze_and_the_time_before_have_their_reasons)
{
    watch_between(fixture, 5, 20);
    reopen(fixture);
    watch_between(fixture, 30, 40);
    watch_between(fixture, 50, 60);
    assert_gaps(fixture, ALICE, 60, "before 0-5, off 20-30, partly frozen 40-50");
    /* A daemon that never got to its first step leaves the gap open. */
    reopen(fixture);
    reopen(fixture);
    watch_between(fixture, 70, 80);
    assert_gaps(fixture, ALICE, 80, "before 0-5, off 20-30, partly frozen 40-50, off 60-70");
}

STORE_TEST(a_crash_begins_at_the_users_own_last_samples_and_tells_nothing_of_others)
{
    struct vm_info vm = workload_vm(1, ALICE, T0);
    watch_between(fixture, 0, 100);
    feed(fixture, &vm, AT(70), 20);
    crash(fixture);
    watch_between(fixture, 200, 210);
    feed(fixture, &vm, AT(200), 10);
    assert_gaps(fixture, ALICE, 210, "crash 90-200");
    assert_gaps(fixture, ALL_USERS, 210, "crash 90-200");
    assert_gaps(fixture, BOB, 210, "crash 60-200");
}

STORE_TEST(a_crash_soon_after_a_freeze_may_have_lost_all_of_it)
{
    watch_between(fixture, 0, 10);
    watch_between(fixture, 100, 102);
    crash(fixture);
    watch_between(fixture, 110, 111);
    assert_gaps(fixture, ALICE, 111, "crash 0-110");
}

STORE_TEST(a_daemon_that_kept_no_watch_leaves_unknown_time_around_its_samples)
{
    struct vm_info vm = workload_vm(1, ALICE, T0);
    feed(fixture, &vm, AT(10), 10);
    reopen(fixture);
    watch_between(fixture, 30, 40);
    assert_gaps(fixture, ALICE, 40, "unknown 0-10, unknown 20-30");
    assert_gaps(fixture, BOB, 40, "unknown 0-30");

    /* Such a daemon comes back, and sees a VM. */
    close_store(fixture);
    AUTO_FREE char *seen = xasprintf("UPDATE vms SET seen_ns = %llu", (unsigned long long)steady_ns());
    run_sql(fixture->path, seen);
    reopen(fixture);
    watch_between(fixture, 50, 60);
    assert_gaps(fixture, BOB, 60, "unknown 0-30, unknown 40-50");
}

STORE_TEST(a_crash_loop_takes_bounded_room_and_what_is_forgotten_claims_nothing)
{
    const uint32_t starts = WATCH_MAX_HOST_GAPS + 100;
    for (uint32_t start = 0; start < starts; start++) {
        watch_between(fixture, 10 * start, 10 * start + 1);
        reopen(fixture);
    }
    AUTO_GAPS struct gaps gaps;
    assert_int_equal(
        store_gaps(fixture->store, &(struct history_query){.from_ns = T0, .to_ns = AT(10 * starts)}, &gaps, NULL), 0);
    assert_int_equal(gaps.all.count, WATCH_MAX_HOST_GAPS);
    assert_int_equal(gaps.all.items[0].reason, GAP_UNKNOWN);
    assert_int_equal(gaps.all.items[0].span.end_ns, AT(1000));
    assert_int_equal(gaps.all.items[1].reason, GAP_OFF);
    assert_in_range(store_used_bytes(&fixture->store->database), 1, 64 << 10);
    AUTO_FREE char *note = gaps_describe(&gaps, GAP_OFF);
    assert_non_null(strstr(note, "was not running at 511 times between"));
}

STORE_TEST(damaged_rows_are_passed_over)
{
    watch_between(fixture, 0, 10);
    close_store(fixture);
    run_sql(fixture->path,
            "INSERT INTO gaps VALUES (-1, 5, 1, 4294967295), (9, 1, 1, 4294967295), ('x', NULL, 'y', -1),"
            "(1, 9223372036854775807, 1, 4294967295),"
            "(1700002802000000000, 1700002803000000000, 99, 4294967295)");
    reopen(fixture);
    watch_between(fixture, 20, 30);
    assert_gaps(fixture, ALICE, 30, "unknown 2-3, off 10-20");
}

STORE_TEST(what_has_expired_stays_a_gap_under_a_longer_retention)
{
    struct vm_info vm = workload_vm(1, ALICE, T0);
    watch_between(fixture, 0, 100);
    feed(fixture, &vm, AT(30), 40);
    store_expire(fixture->store, AT(50));
    assert_gaps(fixture, ALICE, 100, "expired 0-50");
    struct history_timeline timeline;
    assert_int_equal(store_timeline(fixture->store,
                                    &(struct history_query){.from_ns = T0, .to_ns = AT(100), .uid = ALICE}, 2,
                                    &timeline, NULL),
                     0);
    assert_float_equal(timeline.range.cpu_seconds, 20, 0.001);
    history_timeline_free(&timeline);
    reopen(fixture);
    assert_gaps(fixture, ALICE, 100, "expired 0-30");
}

STORE_TEST(what_was_dropped_for_room_is_a_gap_of_that_user_alone)
{
    struct vm_info bobs = workload_vm(1, BOB, T0), alices = workload_vm(2, ALICE, T0);
    watch_between(fixture, 0, 200);
    feed(fixture, &bobs, AT(60), 60);
    feed(fixture, &alices, AT(0), 1);
    while (status_of(fixture, BOB).samples)
        assert_true(store_free_one(fixture->store));
    assert_true(status_of(fixture, ALICE).samples > 0);
    reopen(fixture);
    assert_gaps(fixture, BOB, 200, "dropped 60-120");
    assert_gaps(fixture, ALL_USERS, 200, "dropped 60-120");
    assert_gaps(fixture, ALICE, 200, "");
    assert_gaps_of(fixture, ALL_USERS, alices.pid, 200, "");
}

/* Each takes more room by its description than by its samples, so they are dropped whole. */
static void run_and_drop_brief_vms(struct fixture *fixture, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        struct vm_info brief = workload_vm(100 + i, ALICE, AT(10 + 10 * i));
        memset(brief.command_line, 'x', sizeof brief.command_line - 1);
        memset(brief.image, 'x', sizeof brief.image - 1);
        struct sample sample = workload_sample(fixture->workload, &brief, brief.started_ns);
        sample.frame_count = 1;
        intake_add_sample(fixture->store->intake, &sample);
        brief.ended_ns = brief.started_ns + NS_PER_S;
        intake_note_vm(fixture->store->intake, &brief);
        store_flush(fixture->store);
        assert_true(store_free_one(fixture->store));
    }
}

STORE_TEST(what_other_vms_lost_is_no_gap_of_a_vm_that_is_asked_for_by_name)
{
    struct vm_info idle = workload_vm(1, ALICE, T0);
    watch_between(fixture, 0, 1000);
    intake_note_vm(fixture->store->intake, &idle);
    /* So many that the oldest gaps are joined, with the time between them. */
    run_and_drop_brief_vms(fixture, WATCH_MAX_USER_GAPS + 2);
    feed(fixture, &idle, AT(35), 10);
    reopen(fixture);
    intake_note_vm(fixture->store->intake, &idle);
    store_flush(fixture->store);
    assert_gaps_of(fixture, ALICE, idle.pid, 1000, "");
    assert_gaps(fixture, ALICE, 45, "partly dropped 10-30, partly dropped 40-40");
    AUTO_GAPS struct gaps gaps;
    store_gaps(fixture->store, &(struct history_query){.from_ns = T0, .to_ns = AT(35), .uid = ALICE}, &gaps, NULL);
    AUTO_FREE char *note = gaps_describe(&gaps, GAP_DROPPED);
    assert_non_null(strstr(note, "may be missing"));
}

STORE_TEST(a_vm_has_the_gap_of_its_own_dropped_samples_and_not_later_ones)
{
    struct vm_info vm = workload_vm(1, ALICE, T0);
    watch_between(fixture, 0, 200);
    feed(fixture, &vm, T0, 5);
    while (status_of(fixture, ALICE).samples)
        assert_true(store_free_one(fixture->store));
    run_and_drop_brief_vms(fixture, 2);
    reopen(fixture);
    assert_gaps_of(fixture, ALICE, vm.pid, 200, "dropped 0-5");
}

static void assert_noted(struct fixture *fixture, uint32_t pid, struct span range, enum gap_reason reason,
                         const char *expected, uint64_t unobserved_ns)
{
    AUTO_GAPS struct gaps gaps;
    struct history_query query = {range.start_ns, range.end_ns, ALICE, pid ? has_pid : NULL, &pid, 0};
    assert_int_equal(store_gaps(fixture->store, &query, &gaps, NULL), 0);
    AUTO_FREE char *note = gaps_describe(&gaps, reason);
    char length[32] = "";
    if (note)
        sscanf(strchr(note, '('), "(%31[^)]", length);
    assert_string_equal(length, expected);
    assert_int_equal(gaps_unobserved_ns(&gaps, range), unobserved_ns);
}

STORE_TEST(a_time_before_history_gets_a_note_only_where_a_vm_may_have_run)
{
    struct vm_info early = workload_vm(1, ALICE, AT(5)), late = workload_vm(2, ALICE, AT(40));
    watch_between(fixture, 20, 60);
    feed(fixture, &early, AT(45), 5);
    feed(fixture, &late, AT(45), 5);
    struct span all = {T0, AT(60)};
    assert_noted(fixture, 0, all, GAP_BEFORE, "20.00 s", 20 * NS_PER_S);
    assert_noted(fixture, early.pid, all, GAP_BEFORE, "15.00 s", 20 * NS_PER_S);
    assert_noted(fixture, late.pid, all, GAP_BEFORE, "", 20 * NS_PER_S);
    assert_noted(fixture, 0, (struct span){AT(20) - 93 * NS_PER_MS, AT(60)}, GAP_BEFORE, "", 93 * NS_PER_MS);
    assert_noted(fixture, 0, (struct span){T0, T0 + 93 * NS_PER_MS}, GAP_BEFORE, "93.0 ms", 93 * NS_PER_MS);
    store_expire(fixture->store, AT(30));
    assert_noted(fixture, early.pid, all, GAP_EXPIRED, "10.00 s", 30 * NS_PER_S);
    assert_noted(fixture, late.pid, all, GAP_EXPIRED, "", 30 * NS_PER_S);
}

STORE_TEST(what_could_not_be_written_is_a_gap_while_it_waits_and_once_it_is_lost)
{
    close_store(fixture);
    mount_disk(fixture, 512 << 10);
    reopen(fixture);
    struct vm_info vm = workload_vm(1, ALICE, T0), idle = workload_vm(2, ALICE, T0);
    watch_between(fixture, 0, 100);
    intake_note_vm(fixture->store->intake, &idle);
    feed(fixture, &vm, T0, 8);
    sqlite3_wal_checkpoint_v2(fixture->store->database.connection, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    AUTO_FREE char *filler = fill_disk(fixture);
    feed(fixture, &vm, AT(8), 8);
    assert_gaps(fixture, ALICE, 100, "unstored 8-16");
    fixture->store->patience_ns = 0;
    feed(fixture, &vm, AT(16), 8);
    assert_int_equal(unlink(filler), 0);
    feed(fixture, &vm, AT(24), 8);
    reopen(fixture);
    assert_gaps(fixture, ALICE, 100, "unstored 8-24");
    assert_gaps_of(fixture, ALICE, vm.pid, 100, "unstored 8-24");
    assert_gaps_of(fixture, ALICE, idle.pid, 100, "");
    assert_gaps(fixture, BOB, 100, "");
    close_store(fixture);
    assert_int_equal(umount(fixture->folder), 0);
}

STORE_TEST(a_vm_that_was_not_sampled_leaves_the_time_of_other_vms_observed)
{
    struct vm_info foreign = workload_vm(1, ALICE, AT(10)), sampled = workload_vm(2, ALICE, AT(30));
    foreign.status = VM_UNSUPPORTED;
    foreign.ended_ns = AT(40);
    watch_between(fixture, 0, 60);
    intake_note_vm(fixture->store->intake, &foreign);
    intake_note_vm(fixture->store->intake, &sampled);
    store_flush(fixture->store);
    assert_gaps(fixture, ALICE, 60, "unsampled 10-30, partly unsampled 30-40");
    assert_gaps_of(fixture, ALICE, sampled.pid, 60, "");
    assert_gaps(fixture, BOB, 60, "");
}

/* Gives the clock these eras after a first that starts at T0, and has it go on in the last. */
static void set_eras(const struct era *eras, size_t count)
{
    AUTO_FREE struct clock_state *clock = clock_copy();
    clock->map.count = 0;
    clock_map_begin_era(&clock->map, 0, (struct era){.start_ns = T0});
    for (size_t i = 0; i < count; i++)
        clock_map_begin_era(&clock->map, eras[i].end_ns, eras[i]);
    clock->base_ns -= eras[count - 1].offset_ns;
    clock_resume(clock, 0);
}

STORE_TEST(a_step_a_suspend_and_a_boot_are_told_apart)
{
    watch_between(fixture, 0, 30);
    reopen(fixture);
    watch_between(fixture, 45, 50);
    /* Here `end_ns` is that of the era before. */
    const struct era eras[] = {
        {.start_ns = AT(10), .end_ns = AT(10), .offset_ns = 100 * NS_PER_S},
        {.start_ns = AT(20), .end_ns = AT(20), .offset_ns = 200 * NS_PER_S, .follows_pause = true},
        {.start_ns = AT(40), .end_ns = AT(30), .offset_ns = 300 * NS_PER_S, .follows_pause = true},
    };
    set_eras(eras, COUNT_OF(eras));
    assert_gaps(fixture, ALICE, 350, "clock 10-110, asleep 120-220, off 230-345");
}

/* The heap is a sawtooth, whose value at the start of a minute is far from its mean. */
static void feed_counters(struct fixture *fixture, uint32_t pid, uint32_t from_s, uint32_t to_s)
{
    struct vm_info vm = workload_vm(pid, ALICE, T0);
    vm.counters.known = 1 << COUNTER_HEAP_USED | 1 << COUNTER_SCAVENGES;
    for (uint32_t second = from_s; second <= to_s; second++) {
        vm.counters.time_ns = AT(second);
        vm.counters.values[COUNTER_HEAP_USED] = 1000 + second % 10 * 100;
        vm.counters.values[COUNTER_SCAVENGES] = 5ULL * second;
        intake_add_counters(fixture->store->intake, &vm);
        if (second % 8 == 0 || second == to_s)
            store_flush(fixture->store);
    }
}

STORE_TEST(a_range_has_one_mean_and_buckets_of_any_width_agree)
{
    /* Two VMs side by side for 20 s, a pause, and one more for 20 s. */
    feed_counters(fixture, 1, 10, 30);
    feed_counters(fixture, 2, 10, 30);
    feed_counters(fixture, 3, 70, 90);
    struct vm_info vm = workload_vm(3, ALICE, T0);
    feed(fixture, &vm, AT(70), 20);

    static const uint32_t points[] = {2, 3, 10, 2000};
    for (size_t i = 0; i < COUNT_OF(points); i++) {
        struct history_timeline timeline;
        struct history_query range = {.from_ns = AT(20), .to_ns = AT(80), .uid = ALICE};
        assert_int_equal(store_timeline(fixture->store, &range, points[i], &timeline, NULL), 0);
        assert_float_equal(timeline.range.cpu_seconds, 10, 0.001);
        assert_float_equal(timeline.range.known_s[COUNTER_HEAP_USED], 20, 0.001);
        assert_float_equal(timeline.range.integrals[COUNTER_HEAP_USED], 30 * 1450, 0.01);
        assert_float_equal(timeline.range.integrals[COUNTER_SCAVENGES], 30 * 5, 0.001);
        history_timeline_free(&timeline);

        range = (struct history_query){.from_ns = T0, .to_ns = AT(240), .uid = ALICE};
        assert_int_equal(store_timeline(fixture->store, &range, points[i], &timeline, NULL), 0);
        double integral = 0, seconds = 0;
        for (uint32_t b = 0; b < timeline.bucket_count; b++) {
            integral += timeline.sums[b].integrals[COUNTER_HEAP_USED];
            seconds += timeline.sums[b].known_s[COUNTER_HEAP_USED];
        }
        assert_float_equal(seconds, 40, 0.001);
        assert_float_equal(integral, 60 * 1450, 0.01);
        history_timeline_free(&timeline);
    }
}

STORE_TEST(a_long_range_has_one_mean_too)
{
    feed_counters(fixture, 1, 0, 6 * 3600);
    static const uint32_t points[] = {2, 100, 2000};
    double first = 0;
    for (size_t i = 0; i < COUNT_OF(points); i++) {
        struct history_timeline timeline;
        struct history_query range = {.from_ns = AT(1234), .to_ns = AT(1234 + 5 * 3600), .uid = ALICE};
        assert_int_equal(store_timeline(fixture->store, &range, points[i], &timeline, NULL), 0);
        first = i ? first : timeline.range.integrals[COUNTER_HEAP_USED];
        assert_true(first > 0 && timeline.range.integrals[COUNTER_HEAP_USED] == first);
        assert_float_equal(timeline.range.integrals[COUNTER_SCAVENGES], 5 * 3600 * 5, 0.001);
        history_timeline_free(&timeline);
    }
}

#define GAPS_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, fixture_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        GAPS_TEST(a_stop_a_freeze_and_the_time_before_have_their_reasons),
        GAPS_TEST(a_crash_begins_at_the_users_own_last_samples_and_tells_nothing_of_others),
        GAPS_TEST(a_crash_soon_after_a_freeze_may_have_lost_all_of_it),
        GAPS_TEST(a_daemon_that_kept_no_watch_leaves_unknown_time_around_its_samples),
        GAPS_TEST(a_crash_loop_takes_bounded_room_and_what_is_forgotten_claims_nothing),
        GAPS_TEST(damaged_rows_are_passed_over),
        GAPS_TEST(what_has_expired_stays_a_gap_under_a_longer_retention),
        GAPS_TEST(what_was_dropped_for_room_is_a_gap_of_that_user_alone),
        GAPS_TEST(what_other_vms_lost_is_no_gap_of_a_vm_that_is_asked_for_by_name),
        GAPS_TEST(a_vm_has_the_gap_of_its_own_dropped_samples_and_not_later_ones),
        GAPS_TEST(a_time_before_history_gets_a_note_only_where_a_vm_may_have_run),
        GAPS_TEST(a_long_range_has_one_mean_too),
        GAPS_TEST(what_could_not_be_written_is_a_gap_while_it_waits_and_once_it_is_lost),
        GAPS_TEST(a_vm_that_was_not_sampled_leaves_the_time_of_other_vms_observed),
        GAPS_TEST(a_step_a_suspend_and_a_boot_are_told_apart),
        GAPS_TEST(a_range_has_one_mean_and_buckets_of_any_width_agree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
