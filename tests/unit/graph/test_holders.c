/* Holders in a heap that changes at chosen points of the reading. */
#include "tests/unit/graph/made_heap.h"
#include "tests/unit/unit.h"
#include "util/buffer.h"

enum {
    APART = 40000, /* words, so that two objects are not read at once */
};

static u64 first, second, leaf;
static int reads;

static void append_path(struct buffer *text, const struct cog_holders *holders, const struct cog_step *step)
{
    const struct cog_step *path[COG_MAX_STEPS + 1];
    size_t depth = 0;
    for (; step; step = step->parent ? &holders->steps.items[step->parent - 1] : NULL)
        path[depth++] = step;
    while (depth--)
        buffer_printf(text, "%s%s", holders->names.texts.items[path[depth]->name], depth ? " > " : "\n");
}

/* `expected` has a line for each path that ends at a Leaf. */
static struct cog_holder_facts check_paths(const char *expected)
{
    struct cog_holders holders = made_ask("Leaf");
    AUTO_BUFFER struct buffer text = {0};
    buffer_append_text(&text, "");
    ARRAY_FOREACH (step, &holders.steps) {
        if (step->own.instances)
            append_path(&text, &holders, step);
    }
    struct cog_holder_facts facts = holders.facts;
    cog_holders_clear(&holders);
    assert_string_equal(text.data, expected);
    return facts;
}

static int begin(void **state __attribute__((unused)))
{
    made_heap_create();
    reads = 0;
    return 0;
}

static bool covers(u64 address, size_t size, u64 oop)
{
    return oop - address < size;
}

static u64 new_leaf(enum cog_space space)
{
    return made_object(space, MADE_LEAF, 0);
}

TEST(paths_go_through_every_space_and_from_frames)
{
    u64 young = made_node(COG_PAST_SPACE, made.nil, made_node(COG_EDEN, new_leaf(COG_OLD_SPACE), made.nil));
    made_global("Mixed", made_node(COG_OLD_SPACE, young, made.nil));
    *made.temporary = new_leaf(COG_EDEN);
    made_node(COG_PERM_SPACE, made.nil, new_leaf(COG_OLD_SPACE));
    new_leaf(COG_EDEN);
    struct cog_holder_facts facts = check_paths("Smalltalk.Mixed > Node.left > Node.right > Node.left\n"
                                                "Process main > Node>>run\n"
                                                "[perm space] > Node.right\n");
    assert_int_equal(facts.live.instances, 3);
    assert_int_equal(facts.unreachable.bytes, 16);
}

static void move_on_between_the_two(u64 address, size_t size)
{
    if (covers(address, size, second)) {
        made_store(first, 0, made.nil);
        made_store(second, 0, leaf);
    }
}

TEST(two_links_that_were_never_there_at_once_make_no_path)
{
    first = made_node(COG_OLD_SPACE, made.nil, made.nil);
    made_object(COG_OLD_SPACE, MADE_BYTES, APART);
    second = made_node(COG_OLD_SPACE, made.nil, made.nil);
    leaf = new_leaf(COG_OLD_SPACE);
    made_store(first, 0, second);
    made_global("Near", first);
    made_global("Far", made_node(COG_OLD_SPACE, made.nil, made_node(COG_OLD_SPACE, made.nil, second)));
    made.on_read = move_on_between_the_two;
    check_paths("Smalltalk.Far > Node.right > Node.right > Node.left\n");
}

/* The Leaf goes to the other slot at every read of its holder. */
static void hand_over(u64 address, size_t size)
{
    if (covers(address, size, first)) {
        made_store(first, reads % 2, leaf);
        made_store(first, ++reads % 2, made.nil);
    }
}

TEST(an_object_whose_link_changed_is_doubted_and_not_called_unreachable)
{
    made_object(COG_OLD_SPACE, MADE_BYTES, APART);
    first = made_node(COG_OLD_SPACE, made.nil, made.nil);
    leaf = new_leaf(COG_OLD_SPACE);
    made_object(COG_OLD_SPACE, MADE_BYTES, APART);
    made_global("Juggler", first);
    made.on_read = hand_over;
    struct cog_holder_facts facts = check_paths("[changed while read]\n");
    assert_int_equal(facts.doubted.instances, 1);
    assert_int_equal(facts.unreachable.instances, 0);

    /* The next reading has the Node in its moment, where one changed link may stand in a path. */
    made.has_time_to_spare = true;
    struct cog_holders holders = made_ask("Leaf");
    assert_int_equal(holders.facts.doubted.instances, 0);
    assert_string_equal(holders.names.texts.items[holders.steps.items[0].name], "Smalltalk.Juggler");
    cog_holders_clear(&holders);
}

/* In each pass over old space, the first link is taken off before it is read. */
static void dequeue(u64 address, size_t size)
{
    if (!covers(address, size, second))
        return;
    u64 head = *made_word(slot_address(first, 0));
    made_store(first, 0, *made_word(slot_address(head, 0)));
    made_store(head, 0, made.nil);
}

TEST(a_linked_queue_that_is_being_emptied_is_named_by_its_holder)
{
    made_object(COG_OLD_SPACE, MADE_BYTES, APART);
    second = made_node(COG_OLD_SPACE, made.nil, made.nil);
    made_object(COG_OLD_SPACE, MADE_BYTES, APART);
    u64 head = made_node(COG_OLD_SPACE, made.nil, new_leaf(COG_OLD_SPACE));
    for (int i = 0; i < 50; i++)
        head = made_node(COG_OLD_SPACE, head, made.nil);
    made_global("Queue", first = made_node(COG_EDEN, head, made.nil));
    made.on_read = dequeue;
    check_paths("[changed while read] > Node.left > … Node.left > Node.right\n");
    made.has_time_to_spare = true;
    check_paths("Smalltalk.Queue > Node.left > … Node.left > Node.right\n");
}

static void switch_processes(u64 address, size_t size)
{
    made.globals[COG_PROCESS_SWITCHES] += covers(address, size, leaf) && reads-- > 0;
}

TEST(a_moment_with_a_process_switch_is_taken_again_or_noted)
{
    *made.temporary = leaf = new_leaf(COG_EDEN);
    made.on_read = switch_processes;
    reads = 5;
    assert_false(check_paths("Process main > Node>>run\n").has_switched);
    reads = INT32_MAX;
    assert_true(check_paths("Process main > Node>>run\n").has_switched);
}

static void collect_fully(u64 address, size_t size)
{
    if (covers(address, size, first) && reads-- > 0) {
        made.globals[COG_FULL_GCS]++;
        made_store(first, 0, made.nil);
        made_store(first, 1, leaf);
    }
}

TEST(a_full_collection_has_the_reading_taken_again_or_is_given_as_the_reason)
{
    leaf = new_leaf(COG_OLD_SPACE);
    first = made_node(COG_OLD_SPACE, leaf, made.nil);
    made_global("Kept", first);
    made.on_read = collect_fully;
    reads = 3;
    assert_int_equal(check_paths("Smalltalk.Kept > Node.right\n").elapsed_ns, 3);
    reads = INT32_MAX;
    made.steps_left = 1000;
    assert_int_equal(check_paths("").outcome, COG_HOLDERS_MET_FULL_GC);
}

static void scavenge_when_read(u64 address, size_t size)
{
    /* The reading waits for a scavenge by looking at their count, and gets one at the 16th look in a row. */
    bool is_look = address == made.start + COG_SCAVENGES * WORD && size == WORD;
    reads = is_look ? reads + 1 : 0;
    made.globals[COG_SCAVENGES] += covers(address, size, first) || reads == 16;
}

TEST(young_objects_that_cannot_be_copied_are_left_out_unless_they_may_hold_much)
{
    first = made_node(COG_PAST_SPACE, made.nil, made.nil);
    made_global("Young", first);
    made_global("Old", new_leaf(COG_OLD_SPACE));
    made.on_read = scavenge_when_read;
    made.steps_left = INT32_MAX;
    assert_true(check_paths("Smalltalk.Old\n").has_only_old);
    made_store(first, 0, new_leaf(COG_OLD_SPACE));
    assert_int_equal(check_paths("").outcome, COG_HOLDERS_MET_SCAVENGES);
}

TEST(an_array_that_is_too_large_for_the_moment_is_read_without_its_young_objects)
{
    u64 slots = 200000, array = made_object(COG_OLD_SPACE, MADE_ARRAY, slots);
    made_store(array, 0, new_leaf(COG_OLD_SPACE));
    made_store(array, 1, new_leaf(COG_EDEN));
    made_global("Large", array);
    assert_int_equal(check_paths("Smalltalk.Large > Array[]\n").live.instances, 2);
    first = slot_address(array, slots / 2);
    made.on_read = scavenge_when_read;
    made.steps_left = INT32_MAX;
    struct cog_holder_facts facts = check_paths("Smalltalk.Large > Array[]\n");
    assert_true(facts.lacks_young);
    assert_int_equal(facts.unreachable.instances, 1);
}

TEST(a_link_to_an_object_that_was_made_too_late_is_noted)
{
    first = made_node(COG_EDEN, made.nil, made.nil);
    made_global("New", first);
    new_leaf(COG_OLD_SPACE);
    assert_false(check_paths("").lacks_young);
    made_store(first, 0, made.globals[COG_EDEN_END] + 4 * WORD);
    assert_true(check_paths("").lacks_young);
}

TEST(a_vm_that_is_stopped_in_a_collection_is_not_waited_for)
{
    made.globals[COG_GC_PHASE] = GC_PHASE_SCAVENGE;
    made.reader.is_frozen = true;
    made.steps_left = 10;
    assert_int_equal(check_paths("").outcome, COG_HOLDERS_FROZEN_IN_COLLECTION);
    assert_true(made.steps_left > 0);
}

static void count_read(u64 address __attribute__((unused)), size_t size __attribute__((unused)))
{
    reads++;
}

TEST(a_heap_past_the_limit_is_refused_before_it_is_read)
{
    made.globals[COG_OLD_BYTES] = (COG_MAX_GRAPH_GIB + 1ULL) << 30;
    made.on_read = count_read;
    assert_int_equal(check_paths("").limit, COG_PAST_BYTES);
    assert_int_equal(reads, 2);
}

TEST(a_heap_without_its_special_objects_is_not_called_unreachable)
{
    new_leaf(COG_OLD_SPACE);
    made.globals[COG_SPECIAL_OBJECTS] = 0;
    assert_int_equal(check_paths("").outcome, COG_HOLDERS_NO_ROOT);
}

TEST(a_tree_of_any_size_has_few_shapes)
{
    enum {
        NODES = 1 << 14
    };
    static u64 nodes[2 * NODES];
    for (size_t i = 2 * NODES - 1; i > 0; i--)
        nodes[i] = i >= NODES ? new_leaf(COG_OLD_SPACE) : made_node(COG_OLD_SPACE, nodes[2 * i], nodes[2 * i + 1]);
    made_global("Tree", nodes[1]);
    struct cog_holders holders = made_ask("Leaf");
    assert_int_equal(holders.facts.live.instances, NODES);
    assert_in_range(holders.steps.count, 1, 30);
    cog_holders_clear(&holders);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(paths_go_through_every_space_and_from_frames, begin),
        cmocka_unit_test_setup(two_links_that_were_never_there_at_once_make_no_path, begin),
        cmocka_unit_test_setup(an_object_whose_link_changed_is_doubted_and_not_called_unreachable, begin),
        cmocka_unit_test_setup(a_linked_queue_that_is_being_emptied_is_named_by_its_holder, begin),
        cmocka_unit_test_setup(a_moment_with_a_process_switch_is_taken_again_or_noted, begin),
        cmocka_unit_test_setup(a_full_collection_has_the_reading_taken_again_or_is_given_as_the_reason, begin),
        cmocka_unit_test_setup(young_objects_that_cannot_be_copied_are_left_out_unless_they_may_hold_much, begin),
        cmocka_unit_test_setup(an_array_that_is_too_large_for_the_moment_is_read_without_its_young_objects, begin),
        cmocka_unit_test_setup(a_link_to_an_object_that_was_made_too_late_is_noted, begin),
        cmocka_unit_test_setup(a_vm_that_is_stopped_in_a_collection_is_not_waited_for, begin),
        cmocka_unit_test_setup(a_heap_past_the_limit_is_refused_before_it_is_read, begin),
        cmocka_unit_test_setup(a_heap_without_its_special_objects_is_not_called_unreachable, begin),
        cmocka_unit_test_setup(a_tree_of_any_size_has_few_shapes, begin),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
