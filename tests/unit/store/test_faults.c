#include "tests/unit/store/fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

static struct vm_info vm;

static size_t count_files(const struct fixture *fixture, const char *pattern, char **first)
{
    AUTO_FREE char *path = xasprintf("%s/%s", fixture->folder, pattern);
    glob_t found = {0};
    size_t count = glob(path, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    if (first && count)
        *first = xstrdup(found.gl_pathv[0]);
    globfree(&found);
    return count;
}

static void assert_file_holds(const char *path, const struct buffer *expected)
{
    AUTO_BUFFER struct buffer bytes = read_file(path);
    assert_int_equal(bytes.size, expected->size);
    assert_memory_equal(bytes.data, expected->data, bytes.size);
}

static void overwrite(const char *path, off_t offset, size_t size)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY);
    AUTO_FREE char *garbage = memset(xcalloc(size, 1), 0xa5, size);
    assert_int_equal(pwrite(fd, garbage, size, offset), size);
}

static void make_closed_store(struct fixture *fixture)
{
    reopen(fixture);
    feed(fixture, &vm, T0, 60);
    close_store(fixture);
}

STORE_TEST(only_the_daemons_user_can_read_the_files)
{
    AUTO_FREE char *folder = xasprintf("%s/new/state", fixture->folder);
    fixture->options.state_dir = folder;
    mode_t old_mask = umask(0);
    reopen(fixture);
    feed(fixture, &vm, T0, 1);
    umask(old_mask);
    assert_int_equal(count_files(fixture, "new/state/*", NULL), 2);
    static const char *const names[] = {".", "history.db", "history.db-wal"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct stat status;
        assert_int_equal(fstatat(fixture->store->file.folder.fd, names[i], &status, 0), 0);
        assert_int_equal(status.st_mode & 077, 0);
    }
}

static void assert_refused(const struct history_options *options, int code, const char *part)
{
    struct store *store;
    struct error error;
    assert_int_equal(store_open(&store, options, &error), code);
    assert_non_null(strstr(error.message, part));
}

STORE_TEST(a_second_daemon_and_wrong_options_are_refused)
{
    reopen(fixture);
    struct history_options options = fixture->options;
    assert_refused(&options, -EBUSY, "another st-spyd");
    options.state_dir = fixture->path;
    assert_refused(&options, -ENOTDIR, "--state-dir");
    options.max_bytes = 1000;
    assert_refused(&options, -EINVAL, "--max-store");
}

STORE_TEST(a_newer_store_is_refused_untouched)
{
    make_closed_store(fixture);
    run_sql(fixture->path, "PRAGMA user_version = 2");
    AUTO_BUFFER struct buffer before = read_file(fixture->path);
    assert_refused(&fixture->options, -EPROTONOSUPPORT, "version 2");
    assert_file_holds(fixture->path, &before);
    assert_int_equal(count_files(fixture, "*", NULL), 1);
}

STORE_TEST(so_is_one_whose_new_version_is_still_in_the_log)
{
    make_closed_store(fixture);
    struct database killed = {0};
    database_open(&killed, fixture->path);
    database_run_script(&killed, "PRAGMA user_version = 2");
    database_close(&killed);
    AUTO_FREE char *log_path = xasprintf("%s-wal", fixture->path);
    AUTO_BUFFER struct buffer before = read_file(fixture->path);
    AUTO_BUFFER struct buffer log = read_file(log_path);
    assert_refused(&fixture->options, -EPROTONOSUPPORT, "version 2");
    assert_file_holds(fixture->path, &before);
    assert_file_holds(log_path, &log);
}

static void assert_recovered(struct fixture *fixture, const struct buffer *damaged)
{
    struct history_status status = status_of(fixture, ALICE);
    assert_int_equal(status.state, HISTORY_RECOVERED);
    AUTO_FREE char *aside = NULL;
    assert_int_equal(count_files(fixture, "history.db.damaged-*Z", &aside), 1);
    assert_non_null(strstr(status.error.message, aside ?: "no file"));
    assert_file_holds(aside, damaged);
    feed(fixture, &vm, T0 + HOUR_NS, 2);
    assert_int_equal(count_samples(fixture, ALICE, 0, UINT64_MAX), 200);
    close_store(fixture);
    assert_int_equal(unlink(aside), 0);
    assert_int_equal(unlink(fixture->path), 0);
}

STORE_TEST(a_damaged_store_is_set_aside_at_the_start)
{
    for (int kind = 0; kind < 5; kind++) {
        make_closed_store(fixture);
        if (kind == 0)
            overwrite(fixture->path, 0, 100);
        if (kind == 1)
            overwrite(fixture->path, 30000, 20000);
        if (kind == 2)
            assert_int_equal(truncate(fixture->path, 30000), 0);
        if (kind == 3)
            run_sql(fixture->path, "DROP TABLE segments");
        if (kind == 4)
            run_sql(fixture->path, "PRAGMA application_id = 5; PRAGMA user_version = 9");
        AUTO_BUFFER struct buffer damaged = read_file(fixture->path);
        reopen(fixture);
        assert_recovered(fixture, &damaged);
    }
}

STORE_TEST(damage_that_a_query_finds_sets_the_store_aside)
{
    reopen(fixture);
    feed(fixture, &vm, T0, 60);
    database_run_script(&fixture->store->database, "PRAGMA wal_checkpoint(TRUNCATE); PRAGMA shrink_memory");
    overwrite(fixture->path, 2048, 60000);
    AUTO_BUFFER struct buffer damaged = read_file(fixture->path);
    struct profile *profile;
    struct history_query all = {.to_ns = UINT64_MAX, .uid = ALICE};
    assert_int_equal(store_profile(fixture->store, &all, HISTORY_TOTALS, &profile, NULL), -EIO);
    assert_recovered(fixture, &damaged);
}

STORE_TEST(a_damaged_or_missing_block_is_left_out_with_the_rest_of_its_segment)
{
    static const char *const damages[] = {
        "UPDATE blocks SET data = CAST(substr(data, 1, 499) || X'0102' || substr(data, 502) AS BLOB) WHERE sequence = "
        "2",
        "DELETE FROM blocks WHERE sequence = 2",
    };
    for (size_t i = 0; i < COUNT_OF(damages); i++) {
        make_closed_store(fixture);
        run_sql(fixture->path, damages[i]);
        reopen(fixture);
        feed(fixture, &vm, T0 + HOUR_NS, 1);
        struct profile *profile = query(fixture, ALICE, 0, UINT64_MAX, HISTORY_TOTALS);
        assert_int_equal(total_weight(profile), 2 * 800 + 100);
        assert_true(has_note(profile, "damaged"));
        assert_int_equal(status_of(fixture, ALICE).state, HISTORY_DAMAGED);
        profile_free(profile);
        close_store(fixture);
        assert_int_equal(unlink(fixture->path), 0);
    }
}

static void assert_resumes(struct fixture *fixture, const char *filler)
{
    struct history_status status = status_of(fixture, ALICE);
    assert_int_equal(status.state, HISTORY_DISK_FULL);
    assert_non_null(strstr(status.error.message, "is full"));
    assert_int_equal(unlink(filler), 0);
    fixture->expected = profile_new(PROFILE_CPU, RATE_HZ);
    feed(fixture, &vm, T0 + HOUR_NS, 20);
    assert_int_equal(status_of(fixture, ALICE).state, HISTORY_OK);
    reopen(fixture);
    assert_same_samples(query(fixture, ALICE, T0 + HOUR_NS, UINT64_MAX, HISTORY_TIMED), fixture->expected,
                        COMPARE_TIMES);
    assert_int_equal(count_files(fixture, "*damaged*", NULL), 0);
    close_store(fixture);
    assert_int_equal(umount(fixture->folder), 0);
}

static bool has_unstored_gap(struct fixture *fixture, uint64_t to_ns)
{
    AUTO_GAPS struct gaps gaps;
    struct history_query range = {.from_ns = T0, .to_ns = to_ns, .uid = ALICE};
    assert_int_equal(store_gaps(fixture->store, &range, &gaps, NULL), 0);
    return gaps_last_end_ns(&gaps, GAP_UNSTORED) > 0;
}

STORE_TEST(a_full_disk_is_reported_and_outlived)
{
    mount_disk(fixture, 512 << 10);
    reopen(fixture);
    watch_step(&fixture->store->watch, T0);
    fixture->store->patience_ns = 0;
    uint64_t time_ns = feed(fixture, &vm, T0, 30);
    AUTO_FREE char *filler = fill_disk(fixture);
    time_ns = feed(fixture, &vm, time_ns, 90);
    struct history_status status = status_of(fixture, ALICE);
    assert_true(status.samples >= 3000 && status.dropped_samples > 0);
    assert_int_equal(status.samples + status.dropped_samples, 12000);
    assert_int_equal(count_samples(fixture, ALICE, 0, UINT64_MAX), status.samples);
    assert_int_equal(status_of(fixture, BOB).dropped_samples, 0);
    assert_false(has_unstored_gap(fixture, T0 + 30 * NS_PER_S));
    assert_true(has_unstored_gap(fixture, time_ns));

    reopen(fixture);
    assert_int_equal(count_samples(fixture, ALICE, 0, UINT64_MAX), status.samples);
    feed(fixture, &vm, time_ns, 60);
    assert_resumes(fixture, filler);
}

STORE_TEST(a_disk_that_is_full_for_a_moment_costs_no_sample)
{
    mount_disk(fixture, 1 << 20);
    reopen(fixture);
    watch_step(&fixture->store->watch, T0);
    fixture->expected = profile_new(PROFILE_CPU, RATE_HZ);
    uint64_t time_ns = feed(fixture, &vm, T0, 30);
    AUTO_FREE char *filler = fill_disk(fixture);
    time_ns = feed(fixture, &vm, time_ns, 90);
    assert_int_equal(status_of(fixture, ALICE).state, HISTORY_DISK_FULL);
    assert_true(has_unstored_gap(fixture, time_ns));

    assert_int_equal(unlink(filler), 0);
    feed(fixture, &vm, time_ns, 20);
    assert_int_equal(status_of(fixture, ALICE).dropped_samples, 0);
    reopen(fixture);
    assert_same_samples(query(fixture, ALICE, T0, UINT64_MAX, HISTORY_TIMED), fixture->expected, COMPARE_TIMES);
    close_store(fixture);
    assert_int_equal(umount(fixture->folder), 0);
}

STORE_TEST(a_disk_that_is_full_from_the_start_is_no_reason_to_stop)
{
    mount_disk(fixture, 512 << 10);
    AUTO_FREE char *filler = fill_disk(fixture);
    reopen(fixture);
    fixture->store->patience_ns = 0;
    feed(fixture, &vm, T0, 10);
    assert_int_equal(status_of(fixture, ALICE).dropped_samples, 1000);
    assert_resumes(fixture, filler);
}

int main(void)
{
    vm = workload_vm(1, ALICE, T0);
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(only_the_daemons_user_can_read_the_files),
        WITH_FIXTURE(a_second_daemon_and_wrong_options_are_refused),
        WITH_FIXTURE(a_newer_store_is_refused_untouched),
        WITH_FIXTURE(so_is_one_whose_new_version_is_still_in_the_log),
        WITH_FIXTURE(a_damaged_store_is_set_aside_at_the_start),
        WITH_FIXTURE(damage_that_a_query_finds_sets_the_store_aside),
        WITH_FIXTURE(a_damaged_or_missing_block_is_left_out_with_the_rest_of_its_segment),
        WITH_FIXTURE(a_full_disk_is_reported_and_outlived),
        WITH_FIXTURE(a_disk_that_is_full_for_a_moment_costs_no_sample),
        WITH_FIXTURE(a_disk_that_is_full_from_the_start_is_no_reason_to_stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
