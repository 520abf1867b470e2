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

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_released_dump_is_read_and_a_new_one_keeps_its_counts)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
