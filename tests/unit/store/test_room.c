/* The store's files keep within --max-store, and within the room that their disk has. */
#include "tests/unit/store/fixture.h"

#include <fcntl.h>
#include <sys/mount.h>

enum {
    MIB = 1 << 20,
    NAME_LENGTH = 450,
};

static struct vm_info vm;
static uint64_t peak_bytes;

/* SQLite calls this after each commit, when the files are at their largest. It replaces the automatic checkpoint. */
static int note_size(void *store, sqlite3 *connection, const char *name, int log_pages)
{
    const struct store_file *file = &((struct store *)store)->file;
    peak_bytes = later_of(peak_bytes, store_file_size(file));
    if (log_pages >= 32)
        sqlite3_wal_checkpoint(connection, name);
    peak_bytes = later_of(peak_bytes, store_file_size(file));
    return SQLITE_OK;
}

/* Each sample is of a Process with a new random name, which neither compression nor merging makes much smaller. */
static uint64_t flood(struct fixture *fixture, uint32_t vm_count, uint64_t time_ns, int samples)
{
    static uint64_t seed = 1;
    for (int i = 0; i < samples; i++, time_ns += NS_PER_MS) {
        char name[NAME_LENGTH + 1] = "";
        for (int at = 0; at < NAME_LENGTH; at++)
            name[at] = (char)('a' + next_random(&seed) % 26);
        struct vm_info one = workload_vm(1 + i % vm_count, ALICE, T0);
        struct sample sample = workload_sample(fixture->workload, &one, time_ns);
        sample.track.process_name = name;
        intake_add_sample(fixture->store->intake, &sample);
    }
    assert_true(store_flush(fixture->store));
    while (store_shrink(fixture->store))
        continue;
    return time_ns;
}

static void assert_all_is_kept_up_to(struct fixture *fixture, uint64_t end_ns, uint64_t last_ns, uint64_t samples)
{
    struct history_status status = status_of(fixture, ALICE);
    assert_int_equal(status.state, HISTORY_OK);
    assert_int_equal(status.dropped_samples, 0);
    assert_int_equal(count_samples(fixture, ALICE, end_ns - last_ns, end_ns), samples);
}

static void unmount(struct fixture *fixture)
{
    close_store(fixture);
    assert_int_equal(umount(fixture->folder), 0);
}

STORE_TEST(a_flood_of_names_keeps_the_files_within_the_limit_at_every_commit)
{
    fixture->options.max_bytes = MIB;
    uint64_t time_ns = T0;
    for (uint32_t vm_count = 1; vm_count <= 100; vm_count *= 10) {
        reopen(fixture);
        sqlite3_wal_hook(fixture->store->database.connection, note_size, fixture->store);
        for (int round = 0; round < 8; round++)
            time_ns = flood(fixture, vm_count, time_ns, round % 2 ? 5000 : 300);
        print_message("%u VMs: %.2f of the limit\n", vm_count, (double)peak_bytes / MIB);
        assert_in_range(peak_bytes, MIB * 3 / 4, MIB);
        assert_int_equal(status_of(fixture, ALICE).dropped_samples, 0);
        assert_true(status_of(fixture, ALICE).samples > 500);
    }
}

STORE_TEST(a_small_disk_of_its_own_is_a_limit)
{
    for (size_t bytes = MIB / 2; bytes <= 2 * MIB; bytes *= 4) {
        mount_disk(fixture, bytes);
        reopen(fixture);
        uint64_t time_ns = T0;
        for (int round = 0; round < 6; round++)
            time_ns = flood(fixture, 1, time_ns, 3000);
        time_ns = feed(fixture, &vm, time_ns, 600);
        assert_all_is_kept_up_to(fixture, time_ns, 8 * NS_PER_S, 800);
        struct history_status status = status_of(fixture, ALICE);
        assert_true(status.oldest_ns > T0);
        assert_in_range(status.file_bytes, bytes / 2, bytes);
        unmount(fixture);
    }
}

STORE_TEST(a_disk_that_another_fills_costs_little_more_than_the_new_samples_take)
{
    mount_disk(fixture, 8 * MIB);
    reopen(fixture);
    uint64_t time_ns = T0;
    for (int round = 0; round < 40; round++)
        time_ns = flood(fixture, 1, time_ns, 200);
    uint64_t bytes = status_of(fixture, ALICE).used_bytes;
    assert_true(bytes > 2 * MIB);

    /* It takes whatever becomes free, again and again. */
    for (int round = 0; round < 30; round++) {
        free(fill_disk(fixture));
        time_ns = feed(fixture, &vm, time_ns, 4);
    }
    AUTO_FREE char *filler = fill_disk(fixture);
    assert_int_equal(unlink(filler), 0);
    fixture->store->failed_ns -= 8 * NS_PER_S; /* as at the next flush, when no VM runs */
    assert_true(store_flush(fixture->store));
    struct history_status status = status_of(fixture, ALICE);
    assert_int_equal(status.state, HISTORY_OK);
    assert_true(status.used_bytes > bytes * 3 / 4);
    time_ns = feed(fixture, &vm, time_ns, 8);
    assert_int_equal(count_samples(fixture, ALICE, time_ns - 8 * NS_PER_S, time_ns), 800);
    unmount(fixture);
}

STORE_TEST(a_removed_store_that_fills_its_disk_shrinks_until_it_can_be_put_back)
{
    mount_disk(fixture, 2 * MIB);
    reopen(fixture);
    uint64_t time_ns = flood(fixture, 1, flood(fixture, 1, T0, 5000), 5000);
    assert_int_equal(unlink(fixture->path), 0);
    store_mend(fixture->store);
    assert_non_null(strstr(status_of(fixture, ALICE).error.message, "no room"));
    time_ns = feed(fixture, &vm, time_ns, 16);
    assert_all_is_kept_up_to(fixture, time_ns, 16 * NS_PER_S, 1600);
    reopen(fixture);
    assert_true(status_of(fixture, ALICE).used_bytes > MIB / 2);
    unmount(fixture);
}

STORE_TEST(a_store_that_an_earlier_daemon_let_fill_its_disk_works_again)
{
    mount_disk(fixture, 2 * MIB);
    reopen(fixture);
    uint64_t time_ns = feed(fixture, &vm, flood(fixture, 1, flood(fixture, 1, T0, 5000), 5000), 8);
    close_store(fixture);
    /* The log takes the last room, and holds pages that the database has no room for. */
    struct database old = {0};
    database_open(&old, fixture->path);
    database_run_script(&old, "PRAGMA wal_autocheckpoint = 0; UPDATE segments SET level = 2;"
                              "ALTER TABLE vms DROP COLUMN dialect");
    while (!old.failure.code)
        database_run_script(&old,
                            "INSERT INTO blocks (segment, data) SELECT min(row), randomblob(20000) FROM segments");
    assert_int_equal(old.failure.code, SQLITE_FULL);
    database_close(&old);

    reopen(fixture);
    assert_all_is_kept_up_to(fixture, feed(fixture, &vm, time_ns, 16), 24 * NS_PER_S, 2400);
    assert_true(status_of(fixture, ALICE).used_bytes > MIB);
    assert_int_equal(access(fixture->path, F_OK), 0);
    unmount(fixture);
}

STORE_TEST(a_store_that_was_moved_to_a_smaller_disk_goes_on)
{
    reopen(fixture);
    uint64_t time_ns = flood(fixture, 1, T0, 4000);
    close_store(fixture);
    AUTO_BUFFER struct buffer bytes = read_file(fixture->path);
    mount_disk(fixture, 2 * MIB);
    AUTO_CLOSE int fd = creat(fixture->path, 0600);
    assert_int_equal(write(fd, bytes.data, bytes.size), bytes.size);
    close(take_fd(&fd));
    reopen(fixture);
    for (int round = 0; round < 5; round++)
        time_ns = flood(fixture, 1, time_ns, 1000);
    assert_all_is_kept_up_to(fixture, time_ns, NS_PER_S, 1000);
    unmount(fixture);
}

int main(void)
{
    vm = workload_vm(1, ALICE, T0);
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(a_flood_of_names_keeps_the_files_within_the_limit_at_every_commit),
        WITH_FIXTURE(a_small_disk_of_its_own_is_a_limit),
        WITH_FIXTURE(a_disk_that_another_fills_costs_little_more_than_the_new_samples_take),
        WITH_FIXTURE(a_removed_store_that_fills_its_disk_shrinks_until_it_can_be_put_back),
        WITH_FIXTURE(a_store_that_an_earlier_daemon_let_fill_its_disk_works_again),
        WITH_FIXTURE(a_store_that_was_moved_to_a_smaller_disk_goes_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
