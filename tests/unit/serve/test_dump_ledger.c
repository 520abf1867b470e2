/* What is made of dumps once they are read: their deadlocks and groups, their Processes' ids, and the gauge. */
#include "daemon/model/dump_ledger.h"
#include "daemon/model/dump_lists.h"
#include "daemon/model/process_ids.h"
#include "tests/unit/unit.h"
#include "util/clock.h"

#include <stdio.h>

enum {
    PAST = 0x1000,
    EDEN = 0x100000,
    OLD = 0x200000,
};

static struct dump dump_after(uint64_t scavenges, uint64_t full_gcs)
{
    struct cog_epoch epoch = {.scavenges = scavenges, .full_gcs = full_gcs};
    return (struct dump){.time_ns = NS_PER_S,
                         .has_locks = true,
                         .eras = cog_epoch_eras(&epoch, OLD),
                         .eden_start = EDEN,
                         .collections = scavenges + full_gcs};
}

static struct dumped_process *add(struct dump *dump, const char *name, uint64_t oop, const char *innermost)
{
    struct dumped_process process = {.name = text_table_index(&dump->names, name),
                                     .state = COG_WAITING,
                                     .first_frame = dump->frames.count,
                                     .smalltalk_count = 3,
                                     .oop = oop};
    const char *frames[] = {innermost, "[] in Pool>>grow", "[] in BlockClosure>>newProcess"};
    for (size_t i = 0; i < COUNT_OF(frames); i++)
        ARRAY_PUSH(&dump->frames, text_table_index(&dump->names, frames[i]));
    ARRAY_PUSH(&dump->processes, process);
    return &dump->processes.items[dump->processes.count - 1];
}

static struct dumped_process *add_waiter(struct dump *dump, uint32_t holder_index, bool is_deadlocked)
{
    struct dumped_process *process = add(dump, "", OLD + 8 * dump->processes.count, "Mutex>>critical:");
    process->wait = (struct cog_wait){COG_WAIT_MUTEX, .is_lock = true};
    process->holder = holder_index + 1;
    process->is_deadlocked = is_deadlocked;
    return process;
}

static void assert_lists(struct process_lists lists, const char *expected)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_append_text(&text, "=");
    ARRAY_FOREACH (list, &lists.all) {
        ARRAY_FOREACH (index, list)
            buffer_printf(&text, "%u ", *index);
        buffer_append_text(&text, "|");
    }
    assert_string_equal(text.data + 1, expected);
    process_lists_free(&lists);
}

TEST(only_confirmed_cycles_are_deadlocks_and_only_endless_waits_are_behind_them)
{
    struct dump dump = dump_after(0, 0);
    add_waiter(&dump, 4, false);
    add_waiter(&dump, 3, true);
    add_waiter(&dump, 1, true);
    add_waiter(&dump, 2, true);
    add_waiter(&dump, 1, false);
    add_waiter(&dump, 1, false)->wait.has_timeout = true;
    add_waiter(&dump, 5, false);
    add_waiter(&dump, 8, false);
    add_waiter(&dump, 7, false);
    add_waiter(&dump, 1, false);
    add_waiter(&dump, 0, true); /* its cycle is broken */
    struct process_lists deadlocks = dump_list_deadlocks(&dump);
    assert_lists(dump_list_behind(&dump, &deadlocks), "0 4 9 10 |");
    assert_lists(deadlocks, "1 3 2 |");
    assert_lists(dump_list_groups(&dump), "0 |1 |2 |3 |4 9 |5 |6 |7 |8 |10 |");
    dump_free(&dump);
}

/* A damaged store may hold any holders and flags. */
TEST(whatever_the_holders_each_deadlock_is_a_cycle_and_none_is_listed_twice)
{
    uint64_t seed = 1, members = 0;
    for (int round = 0; round < 2000; round++) {
        struct dump dump = dump_after(0, 0);
        uint32_t count = 1 + next_random(&seed) % 12, listed = 0;
        for (uint32_t i = 0; i < count; i++)
            add_waiter(&dump, next_random(&seed) % (count + 1) - 1, next_random(&seed) % 4);
        struct process_lists deadlocks = dump_list_deadlocks(&dump), behind = dump_list_behind(&dump, &deadlocks);
        for (size_t each = 0; each < deadlocks.all.count; each++) {
            __auto_type cycle = &deadlocks.all.items[each];
            for (size_t i = 0; i < cycle->count; i++, members++) {
                const struct dumped_process *member = &dump.processes.items[cycle->items[i]];
                assert_true(member->is_deadlocked && member->holder == cycle->items[(i + 1) % cycle->count] + 1);
                assert_false(listed & 1U << cycle->items[i]);
                listed |= 1U << cycle->items[i];
            }
            ARRAY_FOREACH (index, &behind.all.items[each]) {
                assert_false(listed & 1U << *index);
                listed |= 1U << *index;
            }
        }
        process_lists_free(&deadlocks);
        process_lists_free(&behind);
        dump_free(&dump);
    }
    assert_true(members > 1000);
}

#define PROCESS(dump, index) ((dump).processes.items[index])

TEST(an_address_or_a_hash_proves_an_id_and_likeness_only_infers_it)
{
    struct process_ids ids = {0};
    struct dump first = dump_after(1, 0), second = dump_after(2, 0), third = dump_after(2, 1);
    add(&first, "", OLD, "A>>a");
    add(&first, "", OLD + 64, "A>>b");
    add(&first, "", PAST, "A>>c")->hash = 77;
    add(&first, "", PAST + 64, "A>>d");
    add(&first, "request", EDEN, "A>>e");
    process_ids_assign(&ids, &first);
    assert_int_equal(PROCESS(first, 2).id, 77);

    /* The old ones have swapped stacks, one has a new name and one a hash, and the request is another. */
    add(&second, "request", EDEN, "A>>e");
    add(&second, "", PAST + 128, "A>>f")->hash = 5;
    add(&second, "renamed", OLD + 128, "A>>g")->hash = 77;
    add(&second, "", OLD + 64, "A>>a");
    add(&second, "", OLD, "A>>b");
    process_ids_assign(&ids, &second);
    for (int i = 0; i < 5; i++) {
        assert_int_equal(PROCESS(second, i).id == PROCESS(first, 4 - i).id, i > 0);
        assert_int_equal(PROCESS(second, i).is_id_inferred, i == 1);
    }

    add(&third, "", OLD, "A>>a");
    add(&third, "", OLD + 8, "A>>h")->hash = 5;
    add(&third, "", PAST, "A>>b"); /* an old one cannot have become young */
    process_ids_assign(&ids, &third);
    assert_int_equal(PROCESS(third, 0).id, PROCESS(second, 3).id);
    assert_int_equal(PROCESS(third, 1).id, PROCESS(second, 1).id);
    assert_true(PROCESS(third, 0).is_id_inferred && PROCESS(third, 1).is_id_inferred);
    assert_int_not_equal(PROCESS(third, 2).id, PROCESS(second, 4).id);
    dump_free(&first);
    dump_free(&second);
    dump_free(&third);
    process_ids_clear(&ids);
}

TEST(ids_are_unique_and_outlast_a_dump_that_lacks_processes)
{
    struct process_ids ids = {0}, other_daemon = {0};
    struct dump whole = dump_after(1, 0), partial = dump_after(2, 0), again = dump_after(3, 0);
    for (uint64_t i = 0; i < COG_MAX_PROCESSES; i++) {
        add(&whole, "", OLD + 64 * i, "A>>a")->hash = i % 4;
        add(&again, "", OLD + 64 * i, "A>>a")->hash = i % 4;
    }
    partial.notes = DUMP_LACKS_COUNT;
    process_ids_assign(&ids, &whole);
    process_ids_assign(&ids, &partial);
    for (int round = 0; round < 2; round++) {
        process_ids_assign(round ? &other_daemon : &ids, &again);
        struct map seen = {0};
        for (size_t i = 0; i < COG_MAX_PROCESSES; i++) {
            assert_int_equal(PROCESS(again, i).id, PROCESS(whole, i).id);
            assert_true(PROCESS(again, i).id && !map_put(&seen, PROCESS(again, i).id, true));
        }
        map_free(&seen);
    }
    dump_free(&whole);
    dump_free(&partial);
    dump_free(&again);
    process_ids_clear(&ids);
    process_ids_clear(&other_daemon);
}

TEST(the_count_of_deadlocks_is_absent_unless_a_recent_dump_could_tell)
{
    struct dump_ledger *ledger = dump_ledger_new(60 * NS_PER_S);
    struct vm_info vm = {.id = "vm-1", .uid = 1000}, handed_over = {.id = "vm-1", .uid = 1001};
    struct dump unsure = dump_after(0, 0), stuck = dump_after(0, 0);
    unsure.notes = DUMP_UNCONFIRMED_CYCLE;
    add_waiter(&stuck, 0, true);
    add_waiter(&stuck, 0, false);

    assert_true(dump_ledger_enter(ledger, &vm, &unsure));
    assert_int_equal(dump_ledger_last_check(ledger, &vm, NS_PER_S).time_ns, 0);
    assert_false(dump_ledger_enter(ledger, &vm, &stuck));
    dump_ledger_enter(ledger, &vm, &unsure);
    dump_ledger_keep_only(ledger, &vm, 1, 2 * NS_PER_S);
    struct deadlock_check check = dump_ledger_last_check(ledger, &vm, 900 * NS_PER_S);
    assert_true(check.time_ns == NS_PER_S && check.deadlocks == 1 && check.stuck == 2);
    assert_int_equal(dump_ledger_last_check(ledger, &vm, 902 * NS_PER_S).time_ns, 0);
    assert_int_equal(dump_ledger_last_check(ledger, &handed_over, NS_PER_S).time_ns, 0);
    dump_ledger_keep_only(ledger, NULL, 0, 2 * NS_PER_S);
    assert_int_equal(dump_ledger_last_check(ledger, &vm, NS_PER_S).time_ns, 0);
    dump_free(&unsure);
    dump_free(&stuck);
    dump_ledger_free(ledger);
}

static bool keeps_ids(struct dump_ledger *ledger, uint32_t number, uint32_t payer, struct dump *dump)
{
    struct vm_info vm = {.payer = payer};
    snprintf(vm.id, sizeof vm.id, "vm-%u", number);
    dump_ledger_enter(ledger, &vm, dump);
    uint32_t id = dump->processes.items[0].id;
    dump_ledger_enter(ledger, &vm, dump);
    return dump->processes.items[0].id == id;
}

TEST(one_user_s_processes_take_no_room_from_another_s)
{
    struct dump_ledger *ledger = dump_ledger_new(0);
    struct dump dump = dump_after(0, 0);
    for (uint32_t i = 0; i < COG_MAX_PROCESSES; i++)
        add(&dump, "", OLD + 8 * i, "Semaphore>>wait")->priority = i;
    uint32_t vms = MAX_REMEMBERED_PROCESSES / COG_MAX_PROCESSES;
    for (uint32_t i = 0; i < vms; i++)
        assert_true(keeps_ids(ledger, i, 1000, &dump));
    assert_false(keeps_ids(ledger, vms, 1000, &dump));
    assert_true(keeps_ids(ledger, vms + 1, 1001, &dump));
    dump_free(&dump);
    dump_ledger_free(ledger);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_confirmed_cycles_are_deadlocks_and_only_endless_waits_are_behind_them),
        cmocka_unit_test(whatever_the_holders_each_deadlock_is_a_cycle_and_none_is_listed_twice),
        cmocka_unit_test(an_address_or_a_hash_proves_an_id_and_likeness_only_infers_it),
        cmocka_unit_test(ids_are_unique_and_outlast_a_dump_that_lacks_processes),
        cmocka_unit_test(the_count_of_deadlocks_is_absent_unless_a_recent_dump_could_tell),
        cmocka_unit_test(one_user_s_processes_take_no_room_from_another_s),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
