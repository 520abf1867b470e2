#include "tests/unit/store/fixture.h"

#include <errno.h>
#include <pthread.h>

/* Its one Process has a name of `size` random letters. */
static struct dump make_dump(uint64_t time_ns, size_t size)
{
    AUTO_FREE char *name = xcalloc(size + 1, 1);
    for (size_t i = 0; i < size; i++)
        name[i] = (char)('a' + hash_word(time_ns, i) % 26);
    struct dump dump = {.time_ns = time_ns};
    ARRAY_PUSH(&dump.processes, (struct dumped_process){.name = text_table_index(&dump.names, name)});
    return dump;
}

static int ask(struct fixture *fixture, const struct vm_info *vm, uint64_t time_ns, size_t size)
{
    struct dump dump = make_dump(time_ns, size);
    uint64_t locked_ns;
    struct packed_block block = store_pack_asked_dump(&dump);
    int result = store_add_asked_dump(fixture->store, vm, &block, &locked_ns, NULL);
    packed_block_free(&block);
    dump_free(&dump);
    return result;
}

static void add_periodic(struct fixture *fixture, const struct vm_info *vm, uint64_t time_ns, size_t size)
{
    struct dump dump = make_dump(time_ns, size);
    assert_true(store_add_dump(fixture->store, vm, &dump));
    dump_free(&dump);
}

static bool has_pid(const struct history_vm *vm, void *wanted)
{
    return vm->info.pid == ((const struct vm_info *)wanted)->pid;
}

/* Only the times are of use. They are 0 if there is no dump. */
static struct history_dump find(struct fixture *fixture, uint32_t viewer, struct vm_info *vm, uint64_t at_ns)
{
    struct history_query query = {.to_ns = UINT64_MAX, .uid = viewer, .accepts = has_pid, .context = vm};
    struct history_dump found;
    int result = store_dump(fixture->store, &query, at_ns, &found, NULL);
    assert_int_equal(result, found.dump.time_ns ? 0 : -ENOENT);
    uint64_t time_ns = found.dump.time_ns;
    dump_free(&found.dump);
    found.dump.time_ns = time_ns;
    return found;
}

static bool has_dump(struct fixture *fixture, struct vm_info *vm, uint64_t time_ns)
{
    return find(fixture, vm->uid, vm, time_ns).dump.time_ns == time_ns;
}

STORE_TEST(asked_and_periodic_dumps_are_one_series_in_the_order_of_time)
{
    struct vm_info vm = workload_vm(1, ALICE, T0);
    reopen(fixture);
    feed(fixture, &vm, T0, 1);
    add_periodic(fixture, &vm, T0 + 1 * MINUTE_NS, 10);
    assert_int_equal(ask(fixture, &vm, T0 + 3 * MINUTE_NS, 10), 0);
    assert_int_equal(ask(fixture, &vm, T0 + 2 * MINUTE_NS, 10), 0);
    add_periodic(fixture, &vm, T0 + 4 * MINUTE_NS, 10);
    assert_int_equal(ask(fixture, &vm, T0 + 5 * MINUTE_NS, 10), 0);
    reopen(fixture);
    for (uint64_t minute = 1; minute <= 5; minute++) {
        uint64_t time_ns = T0 + minute * MINUTE_NS;
        struct history_dump found = find(fixture, ALICE, &vm, time_ns + NS_PER_S);
        assert_int_equal(found.dump.time_ns, time_ns);
        assert_int_equal(found.previous_ns, minute > 1 ? time_ns - MINUTE_NS : 0);
        assert_int_equal(found.next_ns, minute < 5 ? time_ns + MINUTE_NS : 0);
    }
    assert_int_equal(find(fixture, BOB, &vm, T0 + HOUR_NS).dump.time_ns, 0);
}

STORE_TEST(a_loop_thins_only_itself)
{
    struct vm_info looped = workload_vm(1, ALICE, T0), own = workload_vm(2, ALICE, T0), bobs = workload_vm(3, BOB, T0);
    fixture->options.max_bytes = HISTORY_MIN_BYTES;
    reopen(fixture);
    struct vm_info *vms[] = {&looped, &own, &bobs};
    for (size_t i = 0; i < COUNT_OF(vms); i++) {
        feed(fixture, vms[i], T0, 5);
        add_periodic(fixture, vms[i], T0 + NS_PER_S, 1000);
        for (uint64_t minute = 1; minute <= 3; minute++)
            assert_int_equal(ask(fixture, vms[i], T0 + minute * MINUTE_NS, 1000), 0);
    }
    struct history_status before = status_of(fixture, ALL_USERS);

    /* Unthinned, these would fill the store twice. */
    for (uint64_t time_ns = T0 + HOUR_NS; time_ns < T0 + HOUR_NS + 1000 * PERIOD_NS; time_ns += PERIOD_NS) {
        assert_int_equal(ask(fixture, &looped, time_ns, 4000), 0);
        while (store_shrink(fixture->store))
            continue;
        assert_true(has_dump(fixture, &looped, time_ns));
    }
    struct history_status after = status_of(fixture, ALL_USERS);
    assert_in_range(after.used_bytes - before.used_bytes, HISTORY_MIN_BYTES / 32, HISTORY_MIN_BYTES / 16);
    assert_int_equal(after.samples, before.samples);
    assert_int_equal(after.oldest_exact_ns, before.oldest_exact_ns);
    for (size_t i = 0; i < COUNT_OF(vms); i++) {
        assert_true(has_dump(fixture, vms[i], T0 + NS_PER_S));
        for (uint64_t minute = 1; minute <= 3; minute++)
            assert_true(has_dump(fixture, vms[i], T0 + minute * MINUTE_NS));
    }
    assert_int_equal(ask(fixture, &looped, T0 + 2 * HOUR_NS, 200000), -E2BIG);
}

STORE_TEST(small_dumps_are_limited_by_their_number)
{
    struct vm_info vm = workload_vm(1, ALICE, T0);
    reopen(fixture);
    feed(fixture, &vm, T0, 1);
    for (uint64_t second = 1; second <= 300; second++)
        assert_int_equal(ask(fixture, &vm, T0 + second * NS_PER_S, 1), 0);
    int count = 0;
    for (uint64_t time_ns = T0 + NS_PER_S; time_ns; time_ns = find(fixture, ALICE, &vm, time_ns).next_ns)
        count++;
    assert_int_equal(count, 256);
}

STORE_TEST(an_asked_dump_outlasts_later_periodic_ones_and_goes_when_nothing_else_is_left)
{
    struct vm_info vm = workload_vm(1, ALICE, T0);
    fixture->options.max_bytes = HISTORY_MIN_BYTES;
    reopen(fixture);
    feed(fixture, &vm, T0, 1);
    assert_int_equal(ask(fixture, &vm, T0 + NS_PER_S, 1000), 0);
    for (uint64_t minute = 1; minute <= 200; minute++) {
        add_periodic(fixture, &vm, T0 + minute * MINUTE_NS, 20000);
        while (store_shrink(fixture->store))
            continue;
    }
    assert_false(has_dump(fixture, &vm, T0 + MINUTE_NS));
    assert_true(has_dump(fixture, &vm, T0 + NS_PER_S));

    while (store_free_one(fixture->store))
        continue;
    assert_false(has_dump(fixture, &vm, T0 + NS_PER_S));
}

/* While a test holds this, the disk stalls. */
static pthread_mutex_t disk = PTHREAD_MUTEX_INITIALIZER;

static int wait_for_disk(void *context, sqlite3 *connection, const char *name, int pages)
{
    (void)context, (void)connection, (void)name, (void)pages;
    pthread_mutex_lock(&disk);
    pthread_mutex_unlock(&disk);
    return SQLITE_OK;
}

static sqlite3 *last_connection;

static int note_connection(sqlite3 *connection, char **message, const struct sqlite3_api_routines *routines)
{
    (void)message, (void)routines;
    last_connection = connection;
    return SQLITE_OK;
}

static int ask_history(struct history *history, const struct vm_info *vm, uint64_t time_ns)
{
    struct dump dump = make_dump(time_ns, 10);
    int result = history_add_asked_dump(history, vm->uid, vm, &dump, NULL);
    dump_free(&dump);
    return result;
}

STORE_TEST(a_stalled_disk_holds_up_no_asker)
{
    struct history *history;
    sqlite3_auto_extension((void (*)(void))note_connection);
    assert_int_equal(history_open(&history, &fixture->options, NULL), 0);
    sqlite3_reset_auto_extension();
    sqlite3_wal_hook(last_connection, wait_for_disk, NULL);
    assert_int_equal(history_start(history, NULL), 0);
    uint64_t now_ns = unix_ns() / NS_PER_S * NS_PER_S;
    struct vm_info vm = workload_vm(1, ALICE, now_ns - MINUTE_NS);
    history_sink(history)->on_vm(history_sink(history), &vm);
    assert_int_equal(ask_history(history, &vm, now_ns - 3 * NS_PER_S), 0);

    pthread_mutex_lock(&disk);
    int begun = ask_history(history, &vm, now_ns - 2 * NS_PER_S), queued = ask_history(history, &vm, now_ns - NS_PER_S);
    pthread_mutex_unlock(&disk);
    history_close(history);
    assert_int_equal(begun, -EINPROGRESS);
    assert_int_equal(queued, -ETIMEDOUT);
    reopen(fixture);
    assert_true(has_dump(fixture, &vm, now_ns - 2 * NS_PER_S));
    assert_false(has_dump(fixture, &vm, now_ns - NS_PER_S));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(asked_and_periodic_dumps_are_one_series_in_the_order_of_time),
        WITH_FIXTURE(a_stalled_disk_holds_up_no_asker),
        WITH_FIXTURE(a_loop_thins_only_itself),
        WITH_FIXTURE(small_dumps_are_limited_by_their_number),
        WITH_FIXTURE(an_asked_dump_outlasts_later_periodic_ones_and_goes_when_nothing_else_is_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
