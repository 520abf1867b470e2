#include "tests/unit/unit.h"

#include "daemon/record/process_label.h"
#include "daemon/record/top_table.h"
#include "util/buffer.h"

#include <inttypes.h>
#include <stdio.h>

static struct accounts *accounts;

static struct top_table *new_table(uint32_t window)
{
    return top_table_new(window, account_of(accounts, 1000));
}

static enum frame_kind kind_of(const char *name)
{
    if (strstr(name, ">>"))
        return FRAME_SMALLTALK;
    if (strstr(name, "scavenge"))
        return FRAME_GC;
    return strcmp(name, "[truncated]") == 0 || strcmp(name, "[lost]") == 0 ? FRAME_MISSING : FRAME_VM;
}

static void add(struct profile *profile, const char *process, const char *folded, uint64_t weight)
{
    AUTO_FREE char *names = xstrdup(folded);
    uint32_t stack = PROFILE_EMPTY_STACK;
    for (char *rest = names; rest;) {
        const char *name = strsep(&rest, ";");
        struct profile_frame frame = {.name = name, .kind = kind_of(name)};
        stack = profile_stack_id(profile, stack, profile_frame_id(profile, &frame));
    }
    struct profile_track track = {
        .vm_id = "vm", .thread_name = "thread", .process_name = process, .priority = process ? 40 : 0};
    profile_add_sample(profile, &(struct profile_sample){.weight = weight,
                                                         .stack = stack,
                                                         .track = profile_track_id(profile, &track),
                                                         .flags = strcmp(folded, "[lost]") == 0 ? SAMPLE_LOST : 0});
}

static void add_slice_of(struct top_table *table, const char *folded, uint64_t weight)
{
    struct profile *profile = profile_new(PROFILE_CPU, 100);
    add(profile, "p", folded, weight);
    top_table_add_slice(table, profile, 1000);
    profile_free(profile);
}

/* Each row is NAME OWN/TOTAL. */
static void assert_view(const struct top_table *table, enum top_view view, size_t limit, const char *expected)
{
    size_t count;
    AUTO_FREE const struct top_row **rows = top_table_rows(table, view, limit, &count);
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < count; i++)
        buffer_printf(&text, "%s%s %" PRIu64 "/%" PRIu64, i ? ", " : "", rows[i]->name, rows[i]->amounts.own,
                      rows[i]->amounts.total);
    assert_string_equal(text.data, expected);
}

TEST(each_view_charges_own_and_total_time)
{
    struct profile *profile = profile_new(PROFILE_CPU, 100);
    add(profile, "p", "A>>main;B>>fib;B>>fib;[] in B>>fib;B>>fib", 50);
    add(profile, "p", "A>>main;A class>>new;primitiveNew", 20);
    add(profile, "q", "[truncated];A class>>new;[scavenge];scavengeLoop", 10);
    add(profile, NULL, "heartbeat;nanosleep", 4);
    add(profile, NULL, "[lost]", 3);
    struct top_table *table = new_table(1);
    top_table_add_slice(table, profile, 1000);
    profile_free(profile);

    assert_view(table, TOP_METHODS, 99,
                "B>>fib 50/50, A class>>new 20/30, [scavenge] 10/10, nanosleep 4/4, [lost] 3/3, A>>main 0/70, "
                "[] in B>>fib 0/50, [truncated] 0/10");
    assert_view(table, TOP_METHODS, 1, "B>>fib 50/50, A>>main 0/70");
    assert_view(table, TOP_CLASSES, 99, "B 50/50, A class 30/30, A 0/70");
    assert_view(table, TOP_PROCESSES, 99, "p 70/70, thread 7/7, q 0/10");
    assert_view(table, TOP_VMS, 99, " 77/87");
    struct top_totals totals = top_table_totals(table);
    assert_int_equal(totals.gc, 10);
    assert_int_equal(totals.counts.taken, 84);
    assert_int_equal(totals.counts.lost, 3);
    top_table_free(table);
}

TEST(a_window_forgets_and_no_window_does_not)
{
    struct top_table *tables[] = {new_table(2), new_table(0)};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        add_slice_of(tables[i], "A>>main;A>>old", 1);
        add_slice_of(tables[i], "A>>main;A>>new", 2);
        add_slice_of(tables[i], "A>>main;A>>new", 4);
    }
    assert_view(tables[0], TOP_METHODS, 99, "A>>new 6/6, A>>main 0/6");
    assert_view(tables[1], TOP_METHODS, 99, "A>>new 6/6, A>>old 1/1, A>>main 0/7");
    assert_int_equal(top_table_totals(tables[0]).covered_ns, 2000);
    assert_int_equal(top_table_totals(tables[1]).covered_ns, 3000);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        top_table_free(tables[i]);
}

#define FORKED "[] in BlockClosure>>newProcess;"

TEST(processes_with_no_name_get_a_row_for_each_origin_or_hash)
{
    struct profile *profile = profile_new(PROFILE_WALL, 100);
    add(profile, "", FORKED "[] in A>>start;A>>await;[waiting]", 40);
    add(profile, "", FORKED "[] in A>>start;A>>await;[waiting]", 40);
    add(profile, "", FORKED "[] in A>>start;A>>work;[running]", 1);
    add(profile, "", FORKED "BlockClosure>>valueWithArguments:;[] in B>>start;[runnable]", 30);
    add(profile, "", "[truncated];[] in B>>start;B>>deep;[running]", 3);
    add(profile, "", FORKED "ProcessorScheduler>>terminateActive;[running]", 2);
    add(profile, "", "[truncated];C>>deep;[running]", 10);
    add(profile, "", FORKED "[] in C>>start;[running]", 10);
    uint32_t hashed = profile_track_id(profile, &(struct profile_track){.process_id = 7, .priority = 40});
    profile->samples.items[6].track = profile->samples.items[7].track = hashed;
    ARRAY_FOREACH (sample, &profile->samples)
        sample->time_ns = 1;
    struct top_table *table = new_table(2);
    top_table_add_slice(table, profile, 1000);
    profile_free(profile);

    size_t count;
    AUTO_FREE const struct top_row **rows = top_table_rows(table, TOP_PROCESSES, 99, &count);
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < count; i++) {
        struct profile_track track = {.process_id = rows[i]->process_id, .priority = rows[i]->priority};
        AUTO_FREE char *label = process_label(&track, rows[i]->origin);
        buffer_printf(&text, "%s: %" PRIu64 "\n", label, rows[i]->amounts.total);
    }
    assert_string_equal(text.data, "Process (priority 40) from [] in A>>start: 81\n"
                                   "Process (priority 40) from [] in B>>start: 30\n"
                                   "Process #7 (priority 40) from [] in C>>start: 20\n"
                                   "Process (priority 40): 5\n");
    assert_int_equal(rows[0]->at_once, 2);
    assert_int_equal(rows[0]->amounts.by_state[COG_WAITING], 80);
    assert_int_equal(rows[0]->amounts.by_state[COG_RUNNING], 1);
    assert_view(table, TOP_METHODS, 1, "A>>await 80/80, [] in BlockClosure>>newProcess 0/123");

    top_table_skip_slice(table);
    assert_int_equal(top_table_row_count(table, TOP_PROCESSES), 4);
    top_table_skip_slice(table);
    assert_int_equal(top_table_row_count(table, TOP_PROCESSES), 0);
    top_table_free(table);
    assert_int_equal(account_used(account_of(accounts, 1000), RESOURCE_RECORDED_BYTES), 0);
}

TEST(a_dump_numbers_the_processes_that_are_alike)
{
    static const char *const origins[] = {"[] in A>>start", "[] in B>>start", "[] in A>>start"};
    static const char *const expected[] = {"Process (priority 40) from [] in A>>start, 1 of 2 alike",
                                           "Process (priority 40) from [] in B>>start",
                                           "Process (priority 40) from [] in A>>start, 2 of 2 alike"};
    struct dump dump = {0};
    for (uint32_t i = 0; i < COUNT_OF(origins); i++) {
        ARRAY_PUSH(&dump.frames, text_table_index(&dump.names, origins[i]));
        ARRAY_PUSH(&dump.frames, text_table_index(&dump.names, "[] in BlockClosure>>newProcess"));
        ARRAY_PUSH(&dump.processes, (struct dumped_process){.name = text_table_index(&dump.names, ""),
                                                            .priority = 40,
                                                            .first_frame = 2 * i,
                                                            .smalltalk_count = 2});
    }
    struct dump_labels *labels = dump_labels_new(&dump);
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        AUTO_FREE char *label = dump_labels_next(labels, &dump.processes.items[i]);
        assert_string_equal(label, expected[i]);
    }
    dump_labels_free(labels);
    dump_free(&dump);
}

static void add_distinct_methods(struct top_table *table, int count)
{
    struct profile *profile = profile_new(PROFILE_CPU, 100);
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *name = xasprintf("A>>m%d", i);
        add(profile, "p", name, 1);
    }
    top_table_add_slice(table, profile, 1000);
    profile_free(profile);
}

TEST(endless_names_share_a_row)
{
    struct top_table *table = new_table(1);
    add_distinct_methods(table, TOP_MAX_ROWS + 7);
    assert_view(table, TOP_METHODS, 1, TOP_OTHER_NAME " 7/7");
    add_slice_of(table, "A>>next", 1);
    assert_view(table, TOP_METHODS, 99, "A>>next 1/1");
    top_table_free(table);
}

TEST(a_table_is_charged_and_takes_few_names_without_room)
{
    struct account *account = account_of(accounts, 1000);
    struct top_table *table = new_table(1);
    add_slice_of(table, "A>>old", 1);
    uint64_t held = account_used(account, RESOURCE_RECORDED_BYTES);
    assert_true(held > 0);
    add_slice_of(table, "A>>old", 1);
    assert_int_equal(account_used(account, RESOURCE_RECORDED_BYTES), held);

    struct charge rest = {account, RESOURCE_RECORDED_BYTES, 0};
    charge_set(&rest, account_limit(account, RESOURCE_RECORDED_BYTES)->per_user);
    add_slice_of(table, "A>>new", 2);
    assert_view(table, TOP_METHODS, 99, "A>>new 2/2");
    add_distinct_methods(table, TOP_ASSURED_ROWS + 7);
    assert_view(table, TOP_METHODS, 1, TOP_OTHER_NAME " 7/7");
    charge_set(&rest, 0);
    top_table_free(table);
    assert_int_equal(account_used(account, RESOURCE_RECORDED_BYTES), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_view_charges_own_and_total_time),
        cmocka_unit_test(a_window_forgets_and_no_window_does_not),
        cmocka_unit_test(processes_with_no_name_get_a_row_for_each_origin_or_hash),
        cmocka_unit_test(a_dump_numbers_the_processes_that_are_alike),
        cmocka_unit_test(endless_names_share_a_row),
        cmocka_unit_test(a_table_is_charged_and_takes_few_names_without_room),
    };
    accounts = accounts_new();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    accounts_free(accounts);
    return failures;
}
