/* The sink and its thread, called as the engine would call them. */
#include "tests/unit/store/fixture.h"

#include <glob.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/syscall.h>

static struct history *start(struct fixture *fixture)
{
    struct history *history;
    assert_int_equal(history_open(&history, &fixture->options, NULL), 0);
    assert_int_equal(history_start(history, NULL), 0);
    return history;
}

static void give_samples(struct fixture *fixture, struct sink *sink, const struct vm_info *vm, uint64_t from_ns,
                         int count)
{
    for (int i = 0; i < count; i++) {
        struct sample sample = workload_sample(fixture->workload, vm, from_ns + i * PERIOD_NS);
        sink->on_sample(sink, &sample);
    }
}

static int64_t samples_in(struct history *history)
{
    struct profile *profile;
    int result = history_profile(history, &(struct history_query){.uid = ALICE}, HISTORY_TOTALS, &profile, NULL);
    if (result < 0)
        return result;
    uint64_t total = total_weight(profile);
    profile_free(profile);
    return (int64_t)total;
}

static bool has_pid_2(const struct history_vm *vm, void *context)
{
    (void)context;
    return vm->info.pid == 2;
}

STORE_TEST(queries_see_what_is_not_yet_flushed_and_not_what_is_too_old)
{
    fixture->options.retention_ns = HOUR_NS;
    struct history *history = start(fixture);
    struct sink *sink = history_sink(history);
    uint64_t now_ns = unix_ns();
    struct vm_info vm = workload_vm(1, ALICE, now_ns - 2 * HOUR_NS);
    assert_true(sink->wants(sink, &vm));
    assert_int_equal(sink->rate_hz, RATE_HZ);
    sink->on_vm(sink, &vm);
    give_samples(fixture, sink, &vm, now_ns - 61 * MINUTE_NS, 30);
    give_samples(fixture, sink, &vm, now_ns - 59 * MINUTE_NS, 50);

    struct history_status status;
    history_status(history, ALICE, &status);
    assert_int_equal(status.samples, 80);
    assert_in_range(status.oldest_ns, now_ns - HOUR_NS, now_ns - 59 * MINUTE_NS);
    assert_int_equal(samples_in(history), 50);
    struct profile *profile;
    struct history_query too_wide = {.from_ns = vm.started_ns, .to_ns = now_ns + HOUR_NS, .uid = ALICE};
    assert_int_equal(history_profile(history, &too_wide, HISTORY_TOTALS, &profile, NULL), 0);
    assert_true(has_note(profile, "keeps only the last 1h 00m"));
    assert_int_equal(profile->end_ns - profile->start_ns, HOUR_NS);
    profile_free(profile);
    struct vm_info young = workload_vm(2, ALICE, now_ns - MINUTE_NS);
    sink->on_vm(sink, &young);
    too_wide.accepts = has_pid_2;
    assert_int_equal(history_profile(history, &too_wide, HISTORY_TOTALS, &profile, NULL), 0);
    assert_false(has_note(profile, "keeps only"));
    profile_free(profile);
    give_samples(fixture, sink, &vm, now_ns - MINUTE_NS, 7);
    history_close(history);

    history = start(fixture);
    assert_int_equal(samples_in(history), 57);
    history_close(history);
}

struct reader {
    struct history *history;
    pthread_t thread;
    atomic_bool stops;
    bool has_failed;
};

static void *read_until_stopped(void *argument)
{
    struct reader *reader = argument;
    for (int64_t previous = 0; !reader->stops;) {
        int64_t samples = samples_in(reader->history);
        reader->has_failed |= samples < previous;
        previous = samples;
    }
    return NULL;
}

STORE_TEST(readers_and_the_sink_run_side_by_side)
{
    struct history *history = start(fixture);
    struct sink *sink = history_sink(history);
    struct vm_info vm = workload_vm(1, ALICE, unix_ns() - HOUR_NS);
    sink->on_vm(sink, &vm);
    struct reader readers[3] = {{.history = history}, {.history = history}, {.history = history}};
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        assert_int_equal(pthread_create(&readers[i].thread, NULL, read_until_stopped, &readers[i]), 0);
    for (int second = 0; second < 100; second++) {
        give_samples(fixture, sink, &vm, vm.started_ns + second * NS_PER_S, 50);
        usleep(2000);
    }
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        readers[i].stops = true;
        pthread_join(readers[i].thread, NULL);
        assert_false(readers[i].has_failed);
    }
    assert_int_equal(samples_in(history), 5000);
    history_close(history);
}

/* The system call in which the writer sleeps, with its arguments; empty while it runs. */
static struct buffer writers_system_call(void)
{
    struct buffer call = {0};
    glob_t tasks;
    assert_int_equal(glob("/proc/self/task/*", 0, NULL, &tasks), 0);
    for (size_t i = 0; i < tasks.gl_pathc; i++) {
        AUTO_FREE char *name_path = xasprintf("%s/comm", tasks.gl_pathv[i]);
        AUTO_FREE char *call_path = xasprintf("%s/syscall", tasks.gl_pathv[i]);
        AUTO_BUFFER struct buffer name = read_file(name_path);
        if (strcmp(name.data, "history\n") == 0)
            call = read_file(call_path);
    }
    globfree(&tasks);
    return call;
}

/* Waits until the writer sleeps on a futex, with a timeout or with none. */
static void wait_for_sleep(bool has_timeout)
{
    for (int tries = 0; tries < 3000; tries++, usleep(10000)) {
        AUTO_BUFFER struct buffer call = writers_system_call();
        char *word = call.data;
        if (!word || strtol(word, &word, 0) != SYS_futex)
            continue;
        uint64_t timeout = 0;
        for (int argument = 0; argument < 4; argument++)
            timeout = strtoull(word, &word, 0);
        if ((timeout != 0) == has_timeout)
            return;
    }
    fail_msg("the writer did not go to sleep %s a timeout", has_timeout ? "with" : "without");
}

STORE_TEST(the_writer_flushes_by_itself_and_then_has_no_timer)
{
    struct history *history = start(fixture);
    wait_for_sleep(false);
    struct vm_info vm = workload_vm(1, ALICE, unix_ns() - MINUTE_NS);
    give_samples(fixture, history_sink(history), &vm, vm.started_ns, 10);
    wait_for_sleep(true);
    struct history_status status = {0};
    for (int tries = 0; tries < 300 && !status.used_bytes; tries++, usleep(100000))
        history_status(history, ALICE, &status);
    assert_true(status.used_bytes > 0);
    wait_for_sleep(false);
    history_close(history);
}

static void give_new_name(struct store *store, const struct vm_info *vm, uint64_t serial)
{
    char name[200];
    snprintf(name, sizeof name, "Generated>>method%0150llu", (unsigned long long)serial);
    struct sample_frame frame = {.serial = serial, .frame = &(struct profile_frame){.name = name}};
    intake_add_sample(
        store->intake,
        &(struct sample){
            .vm = vm, .frames = &frame, .frame_count = 1, .time_ns = T0 + serial * NS_PER_MS, .weight = 1});
}

STORE_TEST(a_full_queue_counts_what_it_drops_and_spares_quiet_vms)
{
    struct vm_info flooding = workload_vm(1, BOB, T0), quiet = workload_vm(2, ALICE, T0);
    reopen(fixture);
    /* Holding the lock is what a stalled disk does. */
    store_lock(fixture->store, NULL);
    for (uint64_t serial = 0; serial < 50000; serial++)
        give_new_name(fixture->store, &flooding, serial);
    give_new_name(fixture->store, &quiet, 0);
    store_unlock(fixture->store, NULL);
    store_flush(fixture->store);

    uint64_t dropped = status_of(fixture, BOB).dropped_samples;
    assert_in_range(dropped, 20000, 30000);
    assert_int_equal(count_samples(fixture, BOB, 0, UINT64_MAX), 50000 - dropped);
    assert_int_equal(count_samples(fixture, ALICE, 0, UINT64_MAX), 1);
}

/* Sanitizers have an allocator of their own. */
size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak)); /* NOLINT */

static size_t allocated_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return __sanitizer_get_current_allocated_bytes ? __sanitizer_get_current_allocated_bytes()
                                                   : heap.uordblks + heap.hblkhd;
}

STORE_TEST(endless_names_and_vms_take_bounded_memory)
{
    struct vm_info lasting = workload_vm(1, ALICE, T0);
    reopen(fixture);
    size_t before = allocated_bytes(), most = 0;
    for (uint64_t serial = 1; serial <= 150000; serial++) {
        give_new_name(fixture->store, &lasting, serial);
        if (serial % 30 == 0) {
            struct vm_info brief = workload_vm(serial, ALICE, T0);
            give_new_name(fixture->store, &brief, serial);
            brief.ended_ns = T0 + HOUR_NS;
            intake_note_vm(fixture->store->intake, &brief);
        }
        if (serial % 1000 == 0) {
            store_flush(fixture->store);
            most = allocated_bytes() > most ? allocated_bytes() : most;
        }
    }
    /* The names alone are 25 MB, and the VMs' descriptions 16 MB. */
    assert_in_range(most - before, 1, 8 << 20);
    assert_int_equal(status_of(fixture, ALICE).samples, 155000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(queries_see_what_is_not_yet_flushed_and_not_what_is_too_old),
        WITH_FIXTURE(readers_and_the_sink_run_side_by_side),
        WITH_FIXTURE(the_writer_flushes_by_itself_and_then_has_no_timer),
        WITH_FIXTURE(a_full_queue_counts_what_it_drops_and_spares_quiet_vms),
        WITH_FIXTURE(endless_names_and_vms_take_bounded_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
