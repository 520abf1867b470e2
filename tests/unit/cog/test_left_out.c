/* Readings of the stand-in's heap, which lies in this process, by a reader who gives up after some steps. */
#include "cog/heap/census.h"
#include "cog/heap/processes.h"
#include "tests/standin/globals.h"
#include "tests/unit/cog/still_vm.h"
#include "tests/unit/unit.h"

#include <sys/uio.h>

/* Of the stand-in's five Processes, one has terminated. It, the suspended one and the running one are on no list. */
enum {
    LIVE_PROCESSES = 4,
    UNLISTED_PROCESSES = 3,
    ENOUGH_STEPS = 100,
};

static struct cog_build build;
static struct cog_target target;
static u64 last_process;

static struct {
    struct cog_reader reader;
    int steps_left;
    volatile uintptr_t *rising; /* a counter of the VM that rises at each step, or NULL */
    void (*on_read)(void);
} own;

static bool read_own(struct cog_memory *memory __attribute__((unused)), void *to, size_t size, u64 address)
{
    struct iovec local = {to, size}, remote = {(void *)address, size};
    if (own.on_read)
        own.on_read();
    return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == (ssize_t)size;
}

static bool may_go_on(struct cog_reader *reader __attribute__((unused)), bool should_pause __attribute__((unused)))
{
    if (own.rising)
        ++*own.rising;
    return own.steps_left-- > 0;
}

static struct cog_reader *reader_with(int steps, volatile uintptr_t *rising)
{
    static struct cog_memory memory = {read_own};
    own.reader = (struct cog_reader){{&build, 0, &memory}, may_go_on, false};
    own.steps_left = steps;
    own.rising = rising;
    own.on_read = NULL;
    return &own.reader;
}

static int create_vm(void **state __attribute__((unused)))
{
    last_process = still_vm_create();
#define NOTE_SYMBOL(name) cog_build_note_symbol(&build, #name, (struct cog_symbol){(uintptr_t)&name, sizeof name});
    VITAL_GLOBALS(NOTE_SYMBOL)
    OTHER_GLOBALS(NOTE_SYMBOL)
    cog_build_settle(&build);
    cog_build_target(&build, 0, &target);
    return 0;
}

TEST(a_reading_counts_what_it_lacks_wherever_it_is_cut_short)
{
    unsigned counted = 0, whole = 0;
    for (int steps = 0; steps < ENOUGH_STEPS; steps++) {
        struct cog_process_finder *finder = cog_process_finder_new();
        struct cog_processes *processes = cog_processes_new(reader_with(steps, NULL), finder, &target);
        cog_processes_read(processes);
        const struct cog_reading *reading = &processes->last;
        size_t sure = reading->all.count + reading->left_out.alive;
        assert_in_range(sure, 0, LIVE_PROCESSES);
        assert_in_range(reading->left_out.maybe_alive, 0, UNLISTED_PROCESSES);
        if (!(reading->lacks & COG_LACKS_COUNT))
            assert_in_range(sure + reading->left_out.maybe_alive, LIVE_PROCESSES, LIVE_PROCESSES + 1);
        if (!reading->lacks)
            assert_int_equal(reading->all.count, LIVE_PROCESSES);
        counted += reading->lacks == COG_LACKS_CALM && reading->left_out.alive;
        whole += !reading->lacks;
        cog_processes_free(processes);
        cog_process_finder_free(finder);
    }
    assert_true(counted > 0 && whole > 0);
}

TEST(a_later_try_that_is_cut_short_does_not_spoil_a_whole_reading)
{
    struct cog_process_finder *finder = cog_process_finder_new();
    struct cog_processes *processes = cog_processes_new(reader_with(ENOUGH_STEPS, NULL), finder, &target);
    cog_processes_read(processes);
    own.steps_left = 0;
    cog_processes_refresh(processes);
    assert_int_equal(processes->last.all.count + processes->last.left_out.alive, LIVE_PROCESSES);
    assert_true(processes->last.lacks & COG_LACKS_CALM);

    cog_processes_keep_fullest(processes);
    assert_int_equal(processes->last.lacks, 0);
    assert_int_equal(processes->last.all.count, LIVE_PROCESSES);
    const struct cog_process *waiter = &processes->last.all.items[1];
    assert_string_equal(processes->names.texts.items[processes->last.frames.items[waiter->first_frame].name],
                        "StandInSleeper>>await");
    cog_processes_free(processes);
    cog_process_finder_free(finder);
}

TEST(damage_that_has_passed_is_not_remembered)
{
    struct cog_process_finder *finder = cog_process_finder_new();
    u64 *header = (u64 *)last_process, whole_header = *header;
    *header = 0;
    assert_true(cog_process_finder_update(finder, reader_with(ENOUGH_STEPS, NULL), COG_WITH_EDEN));
    assert_true(cog_scan_is_damaged(&finder->scan));
    assert_int_equal(cog_scan_damaged_bytes(&finder->scan), endOfMemory - last_process);

    *header = whole_header;
    cog_scan_retry_damage(&finder->scan);
    assert_true(cog_process_finder_update(finder, reader_with(ENOUGH_STEPS, NULL), COG_WITH_EDEN));
    assert_false(cog_scan_is_damaged(&finder->scan));
    assert_int_equal(cog_scan_damaged_bytes(&finder->scan), 0);
    cog_process_finder_free(finder);
}

static enum cog_census_outcome count(struct cog_reader *reader, bool is_frozen)
{
    struct cog_census census;
    reader->is_frozen = is_frozen;
    enum cog_census_outcome outcome = cog_census_take(&census, reader);
    cog_census_clear(&census);
    return outcome;
}

TEST(a_count_that_fails_gives_the_cause_that_it_met)
{
    assert_int_equal(count(reader_with(ENOUGH_STEPS, NULL), false), COG_CENSUS_TAKEN);
    assert_int_equal(count(reader_with(1, NULL), false), COG_CENSUS_UNFINISHED);
    assert_int_equal(count(reader_with(1, NULL), true), COG_CENSUS_UNFINISHED);
    assert_int_equal(count(reader_with(ENOUGH_STEPS, &statFullGCs), false), COG_CENSUS_MET_FULL_GC);
    gcMode = GC_MODE_SCAVENGE;
    assert_int_equal(count(reader_with(ENOUGH_STEPS, NULL), true), COG_CENSUS_FROZEN_IN_COLLECTION);
    gcMode = 0;
}

static void scavenge_and_collect_fully_once(void)
{
    statScavenges++;
    statFullGCs = own.steps_left < ENOUGH_STEPS / 2;
}

static void scavenge_and_then_only_collect_fully(void)
{
    if (own.steps_left < ENOUGH_STEPS / 2)
        statFullGCs++;
    else
        statScavenges += 100;
}

static enum cog_census_outcome count_during(void (*on_read)(void))
{
    struct cog_reader *reader = reader_with(ENOUGH_STEPS, NULL);
    own.on_read = on_read;
    statFullGCs = 0;
    return count(reader, false);
}

TEST(a_count_that_meets_both_kinds_of_collection_blames_the_one_that_held_it_up)
{
    assert_int_equal(count_during(scavenge_and_collect_fully_once), COG_CENSUS_MET_SCAVENGES);
    assert_int_equal(count_during(scavenge_and_then_only_collect_fully), COG_CENSUS_MET_FULL_GC);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reading_counts_what_it_lacks_wherever_it_is_cut_short),
        cmocka_unit_test(a_later_try_that_is_cut_short_does_not_spoil_a_whole_reading),
        cmocka_unit_test(damage_that_has_passed_is_not_remembered),
        cmocka_unit_test(a_count_that_fails_gives_the_cause_that_it_met),
        cmocka_unit_test(a_count_that_meets_both_kinds_of_collection_blames_the_one_that_held_it_up),
    };
    return cmocka_run_group_tests(tests, create_vm, NULL);
}
