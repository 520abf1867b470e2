/* The store's files, or its whole folder, are removed while it is open. */
#include "tests/unit/store/fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>

static struct vm_info vm;

static uint64_t begin(struct fixture *fixture)
{
    reopen(fixture);
    fixture->expected = profile_new(PROFILE_CPU, RATE_HZ);
    return feed(fixture, &vm, T0, 20);
}

static void assert_whole_after_a_restart(struct fixture *fixture)
{
    struct history_status status = status_of(fixture, ALICE);
    assert_int_equal(status.state, HISTORY_OK);
    assert_int_equal(status.dropped_samples, 0);
    reopen(fixture);
    assert_same_samples(query(fixture, ALICE, 0, UINT64_MAX, HISTORY_TIMED), fixture->expected, COMPARE_TIMES);
}

STORE_TEST(what_is_removed_is_written_again)
{
    uint64_t time_ns = begin(fixture);
    AUTO_FREE char *log_path = xasprintf("%s-wal", fixture->path);
    const char *paths[] = {fixture->path, log_path, fixture->folder};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        assert_int_equal(remove_tree(paths[i]), 0);
        time_ns = feed(fixture, &vm, time_ns, 3);
        assert_int_equal(access(paths[i], F_OK), 0);
    }
    struct store *second;
    assert_int_equal(store_open(&second, &fixture->options, NULL), -EBUSY);
    assert_whole_after_a_restart(fixture);
}

STORE_TEST(a_folder_that_cannot_be_made_is_reported_and_costs_nothing)
{
    uint64_t time_ns = begin(fixture);
    assert_int_equal(remove_tree(fixture->folder), 0);
    close(creat(fixture->folder, 0600));
    feed(fixture, &vm, time_ns, 20);
    struct history_status status = status_of(fixture, ALICE);
    assert_int_equal(status.state, HISTORY_FAILED);
    assert_non_null(strstr(status.error.message, "was removed"));
    assert_int_equal(count_samples(fixture, ALICE, 0, UINT64_MAX), 4000);

    assert_int_equal(unlink(fixture->folder), 0);
    store_mend(fixture->store);
    assert_whole_after_a_restart(fixture);
}

STORE_TEST(a_store_that_took_the_place_is_left_to_its_daemon_and_then_kept_aside)
{
    uint64_t time_ns = begin(fixture);
    assert_int_equal(remove_tree(fixture->folder), 0);
    struct store *second;
    assert_int_equal(store_open(&second, &fixture->options, NULL), 0);
    time_ns = feed(fixture, &vm, time_ns, 1);
    assert_non_null(strstr(status_of(fixture, ALICE).error.message, "another st-spyd"));
    store_close(second);
    feed(fixture, &vm, time_ns, 1);
    assert_whole_after_a_restart(fixture);

    AUTO_FREE char *pattern = xasprintf("%s.other-*Z", fixture->path);
    glob_t found;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    globfree(&found);
}

STORE_TEST(an_idle_daemon_reports_and_heals_too)
{
    struct history *history;
    assert_int_equal(history_open(&history, &fixture->options, NULL), 0);
    assert_int_equal(history_start(history, NULL), 0);
    struct error error;
    assert_int_equal(history_check(history, &error), 0);
    assert_int_equal(remove_tree(fixture->folder), 0);
    close(creat(fixture->folder, 0600));
    struct history_status status;
    history_status(history, ALICE, &status);
    assert_true(history_check(history, &error) < 0);
    assert_non_null(strstr(error.message, "was removed"));

    /* Nothing but the thread's own timer heals it. */
    assert_int_equal(unlink(fixture->folder), 0);
    for (int tries = 0; tries < 600 && access(fixture->path, F_OK) < 0; tries++)
        usleep(100000);
    assert_int_equal(access(fixture->path, F_OK), 0);
    history_status(history, ALICE, &status);
    assert_int_equal(history_check(history, &error), 0);
    history_close(history);
}

int main(void)
{
    vm = workload_vm(1, ALICE, T0);
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(what_is_removed_is_written_again),
        WITH_FIXTURE(a_folder_that_cannot_be_made_is_reported_and_costs_nothing),
        WITH_FIXTURE(a_store_that_took_the_place_is_left_to_its_daemon_and_then_kept_aside),
        WITH_FIXTURE(an_idle_daemon_reports_and_heals_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
