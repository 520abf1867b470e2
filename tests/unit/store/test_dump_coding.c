#include "daemon/store/dump_coding.h"
#include "tests/unit/unit.h"

/* As store version 1 wrote it: the first note, and a waiting Process "p" of priority 40 with the one frame "f". */
static const char released[] = "\x01\0p\0\x07\x28\x02\0\x01\0f";

static struct dump read_dump(const struct buffer *bytes)
{
    struct dump dump = {0};
    struct byte_reader reader = reader_of(bytes);
    assert_true(dump_read(&reader, &dump));
    assert_int_equal(dump.processes.count, 1);
    assert_int_equal(dump.processes.items[0].priority, 40);
    assert_string_equal(dump.names.texts.items[dump.frames.items[0]], "f");
    return dump;
}

TEST(a_released_dump_is_read_and_a_new_one_keeps_its_counts)
{
    AUTO_BUFFER struct buffer old_bytes = {0}, new_bytes = {0};
    buffer_append(&old_bytes, released, sizeof released);
    struct dump old = read_dump(&old_bytes);
    assert_int_equal(old.notes, DUMP_LACKS_PROCESSES);
    assert_int_equal(old.left_out.alive, 0);
    assert_true(dump_may_lack_more(&old));

    old.notes = DUMP_OUT_OF_TIME;
    old.left_out = (struct cog_process_count){19703, 2};
    dump_write(&old, &new_bytes);
    struct dump new = read_dump(&new_bytes);
    assert_int_equal(new.notes, DUMP_OUT_OF_TIME);
    assert_int_equal(new.left_out.alive, 19703);
    assert_int_equal(new.left_out.maybe_alive, 2);
    assert_false(dump_may_lack_more(&new));
    dump_free(&old);
    dump_free(&new);
}

TEST(a_released_dump_claims_nothing_of_locks_and_a_new_one_keeps_them)
{
    AUTO_BUFFER struct buffer old_bytes = {0}, new_bytes = {0}, damaged_bytes = {0};
    buffer_append(&old_bytes, released, sizeof released);
    struct dump old = read_dump(&old_bytes);
    struct dumped_process *process = old.processes.items;
    old.notes = 0;
    assert_true(!old.has_locks && dump_may_lack_deadlocks(&old));
    assert_true(process->id == 7 && process->hash == 7 && !process->holder && !process->wait.kind);

    old.has_locks = process->is_deadlocked = process->is_id_inferred = true;
    process->wait = (struct cog_wait){COG_WAIT_SOCKET, true, true};
    process->id = 99999999;
    process->holder = 1;
    dump_write(&old, &new_bytes);
    struct dump new = read_dump(&new_bytes);
    const struct dumped_process *kept = new.processes.items;
    assert_false(dump_may_lack_deadlocks(&new));
    assert_true(kept->id == 99999999 && kept->hash == 7 && kept->holder == 1);
    assert_true(kept->is_deadlocked && kept->is_id_inferred);
    assert_memory_equal(&kept->wait, &process->wait, sizeof kept->wait);

    process->holder = 2;
    dump_write(&old, &damaged_bytes);
    struct dump damaged = {0};
    struct byte_reader reader = reader_of(&damaged_bytes);
    assert_false(dump_read(&reader, &damaged));
    dump_free(&old);
    dump_free(&new);
    dump_free(&damaged);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_released_dump_is_read_and_a_new_one_keeps_its_counts),
        cmocka_unit_test(a_released_dump_claims_nothing_of_locks_and_a_new_one_keeps_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
