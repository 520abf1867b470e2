#include "daemon/store/encoder.h"
#include "daemon/store/merge.h"
#include "tests/unit/store/fixture.h"

#include <stdio.h>

enum {
    FRAME_COUNT = 24,
    RELEASED_SAMPLES = 240,
};

/* version-1.sql holds these samples twice: exact for Alice, and in minute windows for Bob. So this must not change. */
static struct sample released_sample(const struct vm_info *vm, uint64_t *seed, uint32_t index)
{
    static char names[FRAME_COUNT][16];
    static struct profile_frame frames[FRAME_COUNT];
    static struct sample_frame stack[40];
    for (uint32_t i = 0; i < FRAME_COUNT; i++) {
        snprintf(names[i], sizeof names[i], "Class>>m%u", i);
        frames[i] = (struct profile_frame){.name = names[i], .kind = i % FRAME_MISSING};
    }
    frames[1] =
        (struct profile_frame){"f", "/lib/l.so", "f.c", "Receiver", 0x1234, 5, 6, FRAME_LIBRARY, .inlined = true};
    uint32_t depth = 1 + next_random(seed) % COUNT_OF(stack), frame = 0;
    for (uint32_t level = 0; level < depth; level++) {
        stack[level] = (struct sample_frame){.serial = frame, .frame = &frames[frame]};
        frame = (frame == 2 || next_random(seed) % 16 == 0 ? next_random(seed) : frame + 1) % FRAME_COUNT;
    }
    struct profile_track track = {vm->id, vm->image, "main", index % 9 ? NULL : "worker", vm->pid, 7, index % 2, 40, 0};
    return (struct sample){
        vm, stack, depth, T0 + NS_PER_S / 2 * index, index % 11 ? 1 : 3, track, index / 50, .flags = index % 4};
}

static void assert_reads_released_samples(struct fixture *fixture, uint32_t pid, uint32_t uid, enum compared compared)
{
    struct vm_info vm = workload_vm(pid, uid, T0);
    profile_free(fixture->expected);
    fixture->expected = profile_new(PROFILE_CPU, RATE_HZ);
    uint64_t seed = 1;
    for (uint32_t i = 0; i < RELEASED_SAMPLES; i++) {
        struct sample sample = released_sample(&vm, &seed, i);
        add_to_profile(fixture->expected, &sample);
    }
    assert_same_samples(query(fixture, uid, T0, T0 + HOUR_NS, HISTORY_TIMED), fixture->expected, compared);
}

static void load_released_store(const struct fixture *fixture)
{
    AUTO_BUFFER struct buffer sql = read_file(RELEASED_STORE);
    run_sql(fixture->path, sql.data);
}

STORE_TEST(the_released_format_is_still_read_and_written)
{
    load_released_store(fixture);
    reopen(fixture);
    assert_reads_released_samples(fixture, 1, ALICE, COMPARE_TIMES);
    assert_reads_released_samples(fixture, 2, BOB, COMPARE_STACKS);
    struct vm_info vm = workload_vm(1, ALICE, T0);
    feed(fixture, &vm, T0 + HOUR_NS, 1);
    assert_int_equal(count_samples(fixture, ALICE, T0 + HOUR_NS, UINT64_MAX), 100);
}

STORE_TEST(a_released_store_gains_each_new_vm_s_family_and_dialect)
{
    load_released_store(fixture);
    reopen(fixture);
    struct vm_info vm = workload_vm(3, ALICE, T0 + HOUR_NS);
    strcpy(vm.vm_family, "Pharo");
    strcpy(vm.dialect, "Cuis");
    feed(fixture, &vm, T0 + HOUR_NS, 1);
    reopen(fixture);

    AUTO_FREE struct history_vm *vms = NULL;
    size_t count;
    assert_int_equal(
        store_vms(fixture->store, &(struct history_query){.to_ns = UINT64_MAX, .uid = ALICE}, &vms, &count, NULL), 0);
    assert_int_equal(count, 2);
    assert_string_equal(vms[0].info.vm_family, "");
    assert_string_equal(vms[0].info.dialect, "");
    assert_string_equal(vms[1].info.vm_family, "Pharo");
    assert_string_equal(vms[1].info.dialect, "Cuis");
}

STORE_TEST(additions_of_a_later_release_are_passed_over_and_expire)
{
    load_released_store(fixture);
    run_sql(fixture->path, "ALTER TABLE vms ADD COLUMN later TEXT; CREATE TABLE later (x);"
                           "INSERT INTO segments SELECT 99, 9, vm, uid, 2, 1, start_ns, end_ns, 0, 5000, NULL"
                           " FROM segments WHERE uid = 1000;"
                           "INSERT INTO blocks VALUES (99, 0, 0, 0, 0, NULL, NULL, randomblob(5000))");
    reopen(fixture);
    assert_reads_released_samples(fixture, 1, ALICE, COMPARE_TIMES);
    assert_int_equal(status_of(fixture, ALICE).state, HISTORY_OK);
    store_expire(fixture->store, T0 + HOUR_NS + fixture->options.retention_ns);
    assert_int_equal(database_run(&fixture->store->database, "SELECT count(*) FROM blocks", SQL_NO_VALUES), 0);
}

/* The bytes are changed before they are packed, so that the checksum does not stop them. The sanitizers judge too. */
TEST(garbled_blocks_are_read_within_bounds)
{
    struct block_packer *packer = block_packer_new();
    struct vm_info vm = workload_vm(1, ALICE, T0);
    uint64_t seed = 5, damaged = 0;
    for (int round = 0; round < 1000; round++) {
        struct encoder *encoder = encoder_new(NS_PER_MS);
        encoder_keep_details(encoder, NULL);
        for (uint32_t i = 0; i < 20; i++) {
            struct sample sample = released_sample(&vm, &seed, i);
            encoder_add(encoder, &sample);
        }
        struct block block = encoder_cut(encoder);
        encoder_free(encoder);
        size_t column = next_random(&seed) % (COLUMN_COUNT + 1);
        struct buffer *bytes = column < COLUMN_COUNT ? &block.columns[column] : &block.names;
        if (round % 10)
            bytes->data[next_random(&seed) % bytes->size] = (char)next_random(&seed);
        else
            bytes->size = next_random(&seed) % bytes->size;

        AUTO_BUFFER struct buffer recent_names = {0};
        struct packed_block packed;
        block_pack(packer, &block, &recent_names, &packed);
        struct packed_blocks blocks = {0};
        struct merged_segment merged;
        ARRAY_PUSH(&blocks.all, packed);
        bool is_sound = merge_segment(&blocks, LEVEL_MINUTES, &merged);
        assert_true(round % 10 || !is_sound);
        damaged += !is_sound;
        block_free(&block);
        packed_blocks_free(&blocks);
        merged_segment_free(&merged);
    }
    assert_true(damaged > 300);
    block_packer_free(packer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(the_released_format_is_still_read_and_written),
        WITH_FIXTURE(a_released_store_gains_each_new_vm_s_family_and_dialect),
        WITH_FIXTURE(additions_of_a_later_release_are_passed_over_and_expire),
        cmocka_unit_test(garbled_blocks_are_read_within_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
