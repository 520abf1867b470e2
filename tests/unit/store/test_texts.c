/* The lines and texts of methods: when they are stored, for whom, and when they go. */
#include "daemon/store/line_table.h"
#include "daemon/store/methods.h"
#include "daemon/store/stable_hash.h"
#include "tests/unit/store/fixture.h"
#include "tests/unit/symbolize/given_sources.h"

#include <malloc.h>
#include <stdio.h>
#include <sys/mount.h>

/* What the image's files hold for the methods that are read next. */
static const char *comment = "";
static enum cog_listing_fault fault;

static char *text_of(const struct cog_code *code, const char *with_comment)
{
    return xasprintf("%s\n\t\"%llx\"%s\n\t^self", code->selector, (unsigned long long)code->id, with_comment);
}

static bool list(const struct cog_code *code, struct cog_listing *listing)
{
    AUTO_FREE char *text = text_of(code, comment);
    *listing = fault ? (struct cog_listing){.fault = fault} : given_listing(text, 0);
    return true;
}

struct run {
    struct fixture *fixture;
    struct vm_info vm;
    struct given_sources *given;
    uint64_t time_ns;
};

static struct run start_run(struct fixture *fixture, uint32_t pid, uint32_t uid, uint64_t time_ns)
{
    comment = "";
    fault = COG_LISTED;
    if (!fixture->store)
        reopen(fixture);
    return (struct run){fixture, workload_vm(pid, uid, time_ns), given_sources_new(list), time_ns};
}

/* At pc 25, which is in line 2. */
static void sample_as(struct run *run, const char *shown, const char *name, u8 version, int count)
{
    struct cog_code *code = given_code(name, version);
    struct profile_frame frame = {.name = shown, .method = code->id, .bytecode_pc = 25};
    struct sample_frame sampled = {.serial = code->id + (shown != name), .frame = &frame, .code = code};
    for (; count > 0; count--, run->time_ns += PERIOD_NS) {
        struct sample sample = {&run->vm, &sampled, 1, run->time_ns, 1, .sources = run->given->sources};
        intake_add_sample(run->fixture->store->intake, &sample);
    }
    cog_code_release(code);
}

static void sample_in(struct run *run, const char *name, u8 version, int count)
{
    sample_as(run, name, name, version, count);
}

static bool read_and_flush(struct fixture *fixture)
{
    methods_await(intake_methods(fixture->store->intake), ALL_USERS, monotonic_ns() + MINUTE_NS);
    return store_flush(fixture->store);
}

static void end_vm(struct run *run)
{
    run->vm.ended_ns = run->time_ns;
    intake_note_vm(run->fixture->store->intake, &run->vm);
}

static void finish_run(struct run *run)
{
    end_vm(run);
    assert_true(read_and_flush(run->fixture));
    assert_false(methods_are_awaited(intake_methods(run->fixture->store->intake)));
    given_sources_free(run->given);
}

static void run_briefly(struct fixture *fixture, uint32_t pid, uint32_t uid, uint64_t time_ns, const char *with_comment)
{
    struct run run = start_run(fixture, pid, uid, time_ns);
    comment = with_comment;
    sample_in(&run, "A>>a", 0, 10);
    finish_run(&run);
}

static struct profile *lines_of(struct fixture *fixture, uint32_t uid)
{
    struct profile *profile;
    struct history_query all = {.to_ns = UINT64_MAX, .uid = uid, .details = DETAIL_ALL};
    assert_int_equal(store_profile(fixture->store, &all, HISTORY_TOTALS, &profile, NULL), 0);
    return profile;
}

static const struct profile_frame *frame_of(const struct profile *profile, const struct profile_sample *sample)
{
    return &profile->frames.items[profile->stacks.items[sample->stack].frame];
}

/* The samples that are shown in line 2 of exactly that text. */
static uint64_t count_in_text(struct fixture *fixture, uint32_t uid, const char *name, u8 version,
                              const char *with_comment)
{
    struct cog_code *code = given_code(name, version);
    AUTO_FREE char *text = text_of(code, with_comment);
    cog_code_release(code);
    struct profile *profile = lines_of(fixture, uid);
    uint64_t count = 0;
    ARRAY_FOREACH (sample, &profile->samples) {
        const struct profile_frame *frame = frame_of(profile, sample);
        const char *shown = profile_find_source(profile, frame->method)->text;
        count += frame->line == 2 && shown && strcmp(shown, text) == 0 ? sample->weight : 0;
    }
    profile_free(profile);
    return count;
}

/* The samples that have that line, or else their pc, and no text for that reason. */
static uint64_t count_without_text(struct fixture *fixture, uint32_t line, const char *reason)
{
    struct profile *profile = lines_of(fixture, ALICE);
    uint64_t count = 0;
    ARRAY_FOREACH (sample, &profile->samples) {
        const struct profile_frame *frame = frame_of(profile, sample);
        const struct profile_source *source = profile_find_source(profile, frame->method);
        bool is_placed = frame->line == line && frame->bytecode_pc == (line ? 0 : 25);
        count += is_placed && !source->text && strstr(source->reason, reason) ? sample->weight : 0;
    }
    profile_free(profile);
    return count;
}

static uint64_t ask(struct fixture *fixture, const char *sql)
{
    return database_run(&fixture->store->database, sql, SQL_NO_VALUES);
}

static void assert_nothing_is_left(struct fixture *fixture)
{
    assert_int_equal(ask(fixture, "SELECT (SELECT count(*) FROM lines) + (SELECT count(*) FROM texts) +"
                                  " (SELECT count(*) FROM text_batches) + (SELECT count(*) FROM text_uses)"),
                     0);
    assert_int_equal(status_of(fixture, ALICE).used_bytes, 0);
}

STORE_TEST(each_version_has_its_own_text_after_a_restart)
{
    struct run run = start_run(fixture, 1, ALICE, T0);
    sample_in(&run, "A>>a", 1, 30);
    sample_in(&run, "A>>a", 2, 70);
    finish_run(&run);
    reopen(fixture);
    assert_int_equal(count_in_text(fixture, ALICE, "A>>a", 1, ""), 30);
    assert_int_equal(count_in_text(fixture, ALICE, "A>>a", 2, ""), 70);
}

STORE_TEST(a_method_keeps_its_text_when_its_class_is_renamed)
{
    struct run run = start_run(fixture, 1, ALICE, T0);
    sample_in(&run, "A>>a", 0, 30);
    sample_as(&run, "Renamed>>a", "A>>a", 0, 70);
    finish_run(&run);
    reopen(fixture);
    assert_int_equal(count_in_text(fixture, ALICE, "A>>a", 0, ""), 100);
}

STORE_TEST(callers_do_not_dilute_the_share_that_lacks_lines)
{
    struct run run = start_run(fixture, 1, ALICE, T0);
    fault = COG_FILE_IS_MISSING;
    struct cog_code *code = given_code("A>>a", 0);
    struct profile_frame caller = {.name = "B>>b"}, callee = {.name = "A>>a", .method = code->id, .bytecode_pc = 25};
    struct sample_frame frames[] = {{.serial = 1, .frame = &caller}, {.serial = 2, .frame = &callee, .code = code}};
    intake_add_sample(fixture->store->intake,
                      &(struct sample){&run.vm, frames, 2, T0, 1, .sources = run.given->sources});
    cog_code_release(code);
    run.time_ns += PERIOD_NS;
    finish_run(&run);
    struct profile *profile = lines_of(fixture, ALICE);
    assert_true(has_note(profile, "100.0% of the innermost Smalltalk frames have no line, because the file with its"));
    profile_free(profile);
}

STORE_TEST(a_listing_that_comes_after_its_vm_was_written_off_is_still_stored)
{
    struct run run = start_run(fixture, 1, ALICE, T0);
    sample_in(&run, "A>>a", 0, 10);
    end_vm(&run);
    assert_true(store_flush(fixture->store));
    assert_true(methods_are_awaited(intake_methods(fixture->store->intake)));
    assert_int_equal(count_without_text(fixture, 0, "has not been read"), 10);
    struct profile *profile = lines_of(fixture, ALICE);
    assert_true(has_note(
        profile, "100.0% of the innermost Smalltalk frames have no line, because its source has not been read"));
    profile_free(profile);

    merge_all(fixture, LEVEL_MINUTES);
    given_sources_end(run.given);
    assert_true(store_flush(fixture->store));
    given_sources_free(run.given);
    assert_int_equal(count_in_text(fixture, ALICE, "A>>a", 0, ""), 10);
}

STORE_TEST(a_query_and_the_daemons_stop_wait_for_the_listings)
{
    struct history *history;
    assert_int_equal(history_open(&history, &fixture->options, NULL), 0);
    struct given_sources *given = given_sources_new(workload_list);
    workload_add_details(fixture->workload, given->sources);
    struct vm_info vm = workload_vm(1, ALICE, unix_ns() - MINUTE_NS);
    struct profile *profile;
    for (int i = 0; i < 20; i++) {
        struct sample sample = workload_sample(fixture->workload, &vm, vm.started_ns + i * PERIOD_NS);
        history_sink(history)->on_sample(history_sink(history), &sample);
        if (i != 10)
            continue;
        struct history_query all = {.uid = ALICE, .details = DETAIL_LINE};
        assert_int_equal(history_profile(history, &all, HISTORY_TOTALS, &profile, NULL), 0);
        assert_true(profile->sources.count > 10);
        ARRAY_FOREACH (source, &profile->sources)
            assert_non_null(source->text);
        profile_free(profile);
    }
    history_close(history);
    given_sources_free(given);
    reopen(fixture);
    profile = lines_of(fixture, ALICE);
    assert_int_equal(total_weight(profile), 20);
    assert_int_equal(profile->labels.count, 0);
    profile_free(profile);
}

STORE_TEST(a_method_without_lines_keeps_its_reason)
{
    struct run run = start_run(fixture, 1, ALICE, T0);
    fault = COG_FILE_IS_DENIED;
    sample_in(&run, "A>>a", 0, 10);
    finish_run(&run);
    run_briefly(fixture, 2, ALICE, T0 + MINUTE_NS, "");
    reopen(fixture);
    assert_int_equal(count_without_text(fixture, 0, cog_listing_reason(COG_FILE_IS_DENIED)), 10);
    assert_int_equal(count_in_text(fixture, ALICE, "A>>a", 0, ""), 10);
}

STORE_TEST(a_reading_that_failed_is_replaced_by_a_later_one)
{
    struct run run = start_run(fixture, 1, ALICE, T0);
    fault = COG_TEXT_DOES_NOT_MATCH;
    sample_in(&run, "A>>a", 0, 10);
    assert_true(read_and_flush(fixture));
    assert_int_equal(count_without_text(fixture, 0, "does not match"), 10);
    fault = COG_LISTED;
    vm_sources_move(run.given->sources);
    sample_in(&run, "A>>a", 0, 10);
    finish_run(&run);
    assert_int_equal(count_in_text(fixture, ALICE, "A>>a", 0, ""), 20);
}

STORE_TEST(equal_code_never_gets_another_users_text_or_another_images)
{
    run_briefly(fixture, 1, ALICE, T0, " \"Alice's\"");
    run_briefly(fixture, 2, BOB, T0, " \"Bob's\"");
    run_briefly(fixture, 3, ALICE, T0, " \"her other image\"");
    static const uint32_t viewers[] = {ALICE, BOB, ALL_USERS};
    for (size_t i = 0; i < COUNT_OF(viewers); i++) {
        uint64_t hers = viewers[i] == BOB ? 0 : 10, his = viewers[i] == ALICE ? 0 : 10;
        assert_int_equal(count_in_text(fixture, viewers[i], "A>>a", 0, " \"Alice's\""), hers);
        assert_int_equal(count_in_text(fixture, viewers[i], "A>>a", 0, " \"her other image\""), hers);
        assert_int_equal(count_in_text(fixture, viewers[i], "A>>a", 0, " \"Bob's\""), his);
    }
}

STORE_TEST(an_equal_key_does_not_reach_another_users_text)
{
    run_briefly(fixture, 1, ALICE, T0, "");
    run_briefly(fixture, 2, BOB, T0, "");
    assert_int_equal(ask(fixture, "SELECT count(*) FROM texts"), 2);
    assert_int_equal(ask(fixture, "SELECT count(DISTINCT key) FROM texts"), 1);
    ask(fixture, "DELETE FROM text_batches WHERE uid = 1000");
    assert_int_equal(count_without_text(fixture, 2, "has not kept its text"), 10);
    assert_int_equal(count_in_text(fixture, ALL_USERS, "A>>a", 0, ""), 10);
}

STORE_TEST(a_text_is_stored_once_and_goes_with_the_last_sample_that_needs_it)
{
    run_briefly(fixture, 1, ALICE, T0, "");
    uint64_t text_bytes = ask(fixture, "SELECT bytes FROM usage WHERE uid = 1000 AND level = 101");
    assert_true(text_bytes > ask(fixture, "SELECT length(data) FROM text_batches"));
    reopen(fixture);
    run_briefly(fixture, 2, ALICE, T0 + HOUR_NS, "");
    assert_int_equal(ask(fixture, "SELECT bytes FROM usage WHERE uid = 1000 AND level = 101"), text_bytes);
    assert_int_equal(count_in_text(fixture, ALICE, "A>>a", 0, ""), 20);
    store_expire(fixture->store, T0 + MINUTE_NS);
    assert_int_equal(count_in_text(fixture, ALICE, "A>>a", 0, ""), 10);
    store_expire(fixture->store, T0 + 2 * HOUR_NS);
    assert_nothing_is_left(fixture);
}

STORE_TEST(a_text_in_use_does_not_keep_its_batch_for_ever)
{
    struct run run = start_run(fixture, 1, ALICE, T0);
    sample_in(&run, "A>>a", 0, 10);
    sample_in(&run, "A>>removed", 0, 10);
    finish_run(&run);
    run_briefly(fixture, 2, ALICE, T0 + fixture->options.retention_ns / 4, "");
    store_expire(fixture->store, T0 + HOUR_NS);
    assert_int_equal(ask(fixture, "SELECT count(*) FROM texts"), 1);
    assert_int_equal(count_in_text(fixture, ALICE, "A>>a", 0, ""), 10);
}

static void sample_in_many(struct run *run, int first, int count)
{
    for (int i = first; i < first + count; i++) {
        char name[32];
        snprintf(name, sizeof name, "Rare>>m%d", i);
        sample_in(run, name, 0, 1);
    }
}

STORE_TEST(rare_methods_have_lines_at_once_and_texts_as_samples_pay_for_them)
{
    struct run run = start_run(fixture, 1, ALICE, T0);
    sample_in(&run, "A>>a", 0, 200);
    sample_in_many(&run, 0, 100);
    assert_true(read_and_flush(fixture));
    assert_int_equal(ask(fixture, "SELECT count(*) FROM texts"), 1);
    assert_int_equal(count_in_text(fixture, ALICE, "Rare>>m99", 0, ""), 1);
    finish_run(&run);
    assert_int_equal(count_in_text(fixture, ALICE, "A>>a", 0, ""), 200);
    assert_int_equal(count_without_text(fixture, 2, "has not kept its text"), 100);

    run = start_run(fixture, 2, ALICE, T0 + HOUR_NS);
    sample_in(&run, "A>>a", 0, 200);
    sample_in_many(&run, 0, 100);
    assert_true(read_and_flush(fixture));
    sample_in(&run, "A>>a", 0, 8400);
    assert_true(read_and_flush(fixture));
    assert_in_range(ask(fixture, "SELECT count(*) FROM texts"), 20, 80);
    sample_in(&run, "A>>a", 0, 3000);
    finish_run(&run);
    assert_int_equal(ask(fixture, "SELECT count(*) FROM texts"), 101);
    assert_int_equal(count_in_text(fixture, ALICE, "Rare>>m99", 0, ""), 2);
}

STORE_TEST(thinning_lets_go_of_the_lines_that_no_sample_needs)
{
    struct run run = start_run(fixture, 1, ALICE, T0);
    sample_in_many(&run, 0, 5000);
    finish_run(&run);
    uint64_t before = ask(fixture, "SELECT sum(length(data)) FROM lines");
    merge_all(fixture, LEVEL_COARSE);
    assert_in_range(ask(fixture, "SELECT sum(length(data)) FROM lines"), 1, before / 3);
    struct profile *profile = lines_of(fixture, ALICE);
    assert_int_equal(total_weight(profile), 5000);
    ARRAY_FOREACH (frame, &profile->frames)
        assert_int_equal(frame->line, 2);
    profile_free(profile);
}

STORE_TEST(endless_new_methods_stay_within_the_limit_and_within_memory)
{
    fixture->options.max_bytes = HISTORY_MIN_BYTES;
    run_briefly(fixture, 2, BOB, T0, "");
    struct run run = start_run(fixture, 1, ALICE, T0);
    char noise[12000] = "";
    uint64_t seed = 1;
    size_t early_heap = 0;
    comment = noise;
    for (int round = 0; round < 120; round++) {
        for (size_t i = 0; i + 1 < sizeof noise; i++)
            noise[i] = (char)('a' + next_random(&seed) % 26);
        sample_in_many(&run, 200 * round, 200);
        sample_in(&run, "A>>a", round, 500);
        assert_true(read_and_flush(fixture));
        assert_true(store_file_size(&fixture->store->file) <= HISTORY_MIN_BYTES);
        while (store_shrink(fixture->store))
            continue;
        /* The sources' own cache is not history's. */
        if (round == 60 || round == 119) {
            intake_end_segment(fixture->store->intake, 0);
            assert_true(read_and_flush(fixture));
            given_sources_free(run.given);
            run.given = given_sources_new(list);
            early_heap = early_heap ?: mallinfo2().uordblks;
        }
    }
    assert_true(mallinfo2().uordblks <= early_heap + (1 << 20));
    assert_true(status_of(fixture, ALICE).oldest_exact_ns > T0);
    assert_int_equal(count_in_text(fixture, ALICE, "A>>a", 119, noise), 500);
    assert_int_equal(count_in_text(fixture, BOB, "A>>a", 0, ""), 10);
    finish_run(&run);
}

STORE_TEST(listings_wait_with_their_samples_for_a_full_disk)
{
    mount_disk(fixture, 16 << 20);
    struct run run = start_run(fixture, 1, ALICE, T0);
    sample_in(&run, "A>>a", 0, 10);
    assert_true(store_flush(fixture->store));
    ask(fixture, "PRAGMA wal_checkpoint(TRUNCATE)");
    AUTO_FREE char *filler = fill_disk(fixture);
    given_sources_end(run.given);
    store_flush(fixture->store);
    assert_int_equal(status_of(fixture, ALICE).state, HISTORY_DISK_FULL);
    assert_int_equal(count_without_text(fixture, 0, "has not been read"), 10);
    assert_int_equal(unlink(filler), 0);
    finish_run(&run);
    assert_int_equal(count_in_text(fixture, ALICE, "A>>a", 0, ""), 10);
    close_store(fixture);
    assert_int_equal(umount(fixture->folder), 0);
}

STORE_TEST(the_listing_of_a_segment_that_has_gone_is_not_stored)
{
    struct run run = start_run(fixture, 1, ALICE, T0);
    sample_in(&run, "A>>a", 0, 10);
    end_vm(&run);
    assert_true(store_flush(fixture->store));
    store_expire(fixture->store, T0 + HOUR_NS);
    assert_true(read_and_flush(fixture));
    given_sources_free(run.given);
    assert_nothing_is_left(fixture);
}

STORE_TEST(damaged_texts_and_lines_are_told)
{
    run_briefly(fixture, 1, ALICE, T0, "");
    ask(fixture, "UPDATE text_batches SET data = substr(data, 1, length(data) - 5)");
    assert_int_equal(count_without_text(fixture, 2, "damaged"), 10);
    ask(fixture, "UPDATE lines SET data = substr(data, 2)");
    assert_int_equal(count_without_text(fixture, 0, "damaged"), 10);
    struct profile *profile = lines_of(fixture, ALICE);
    assert_true(has_note(profile, "lines of this range are damaged"));
    profile_free(profile);
}

/* They have the right checksum. The sanitizers judge too. */
TEST(random_rows_of_lines_are_read_within_bounds)
{
    uint64_t seed = 1, refused = 0;
    for (int round = 0; round < 2000; round++) {
        struct buffer data = {0};
        for (uint64_t size = 1 + next_random(&seed) % 200; size > 0; size--)
            buffer_append(&data, &(char){(char)next_random(&seed)}, 1);
        uint32_t checksum = stable_hash_folded(stable_hash(data.data, data.size));
        buffer_append(&data, &checksum, sizeof checksum);
        struct line_rows rows = {0};
        ARRAY_PUSH(&rows.all, data);
        struct line_records records;
        refused += !line_rows_read(&rows, &records);
        line_records_free(&records);
    }
    assert_in_range(refused, 100, 1900);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(each_version_has_its_own_text_after_a_restart),
        WITH_FIXTURE(a_method_keeps_its_text_when_its_class_is_renamed),
        WITH_FIXTURE(callers_do_not_dilute_the_share_that_lacks_lines),
        WITH_FIXTURE(a_listing_that_comes_after_its_vm_was_written_off_is_still_stored),
        WITH_FIXTURE(a_query_and_the_daemons_stop_wait_for_the_listings),
        WITH_FIXTURE(a_method_without_lines_keeps_its_reason),
        WITH_FIXTURE(a_reading_that_failed_is_replaced_by_a_later_one),
        WITH_FIXTURE(equal_code_never_gets_another_users_text_or_another_images),
        WITH_FIXTURE(an_equal_key_does_not_reach_another_users_text),
        WITH_FIXTURE(a_text_is_stored_once_and_goes_with_the_last_sample_that_needs_it),
        WITH_FIXTURE(a_text_in_use_does_not_keep_its_batch_for_ever),
        WITH_FIXTURE(rare_methods_have_lines_at_once_and_texts_as_samples_pay_for_them),
        WITH_FIXTURE(thinning_lets_go_of_the_lines_that_no_sample_needs),
        WITH_FIXTURE(endless_new_methods_stay_within_the_limit_and_within_memory),
        WITH_FIXTURE(the_listing_of_a_segment_that_has_gone_is_not_stored),
        WITH_FIXTURE(damaged_texts_and_lines_are_told),
        cmocka_unit_test(random_rows_of_lines_are_read_within_bounds),
        WITH_FIXTURE(listings_wait_with_their_samples_for_a_full_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
