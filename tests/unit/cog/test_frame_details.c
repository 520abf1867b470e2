/* The receivers, blocks and pcs that the decoder of names finds, in walks that are written by hand. */
#include "cog/names.h"
#include "tests/unit/cog/made_code.h"
#include "tests/unit/cog/made_machine.h"
#include "tests/unit/unit.h"

#include <string.h>

/* Class indices */
enum {
    SHAPE = 100,
    BIG,
    OTHER
};

/* self a. ^[self a] */
#define WITH_BLOCK MAKE_V3(112, 208, 135, 143, 0, 0, 3, 112, 208, 125, 124)
enum {
    SEND = FIRST + 1,
    BLOCK_START = FIRST + 7,
    SEND_IN_BLOCK = FIRST + 8
};

static struct cog_names *names;
static struct buffer items;

static void append_padded(const void *bytes, size_t size, size_t multiple)
{
    buffer_append(&items, bytes, size);
    while (items.size % multiple)
        buffer_append(&items, "", 1);
}

static void define_class(u32 index, const char *name, u8 flags)
{
    struct cog_definition definition = {COG_ITEM_DEFINES, COG_NAME_CLASS | flags, .class_name = strlen(name),
                                        .class_index = index};
    buffer_append(&items, &definition, sizeof definition);
    append_padded(name, strlen(name), sizeof(struct cog_item));
}

struct method {
    struct cog_definition head; /* but for its sizes */
    struct cog_code *code;      /* is released */
    const struct made_machine *machine;
};

/* Shape>>area */
static void define_method(struct method method)
{
    method.head.name |= COG_ITEM_DEFINES;
    method.head.class_index = SHAPE;
    method.head.class_name = strlen("Shape");
    method.head.selector = strlen("area");
    method.head.copy_size = method.code ? method.code->copy_size : 0;
    method.head.machine_size = method.machine ? method.machine->size : 0;
    buffer_append(&items, &method.head, sizeof method.head);
    append_padded("Shape", method.head.class_name, 2);
    append_padded("area", method.head.selector, 2);
    if (method.code)
        buffer_append(&items, method.code->copy, method.head.copy_size);
    append_padded(method.machine ? method.machine->bytes : (const u8 *)"", method.head.machine_size,
                  sizeof(struct cog_item));
    cog_code_release(method.code);
}

#define DEFINE(...) define_method((struct method){__VA_ARGS__})

struct frame {
    enum cog_role role;
    enum cog_position position;
    u32 offset, slot, receiver;
    enum cog_receiver_proof proof;
};

static void add_frame(struct frame frame)
{
    struct cog_item item = {frame.role << COG_ITEM_ROLE_SHIFT | frame.slot, frame.offset,
                            frame.receiver | frame.position << COG_POSITION_SHIFT | frame.proof << COG_PROOF_SHIFT};
    buffer_append(&items, &item, sizeof item);
}

#define ADD(...) add_frame((struct frame){__VA_ARGS__})

static const struct cog_frames *decode(bool has_all_lines)
{
    AUTO_BUFFER struct buffer walk = {0};
    struct cog_stack stack = {.item_bytes = items.size, .end = COG_END_COMPLETE, .has_all_lines = has_all_lines};
    buffer_append(&walk, &stack, sizeof stack);
    buffer_append(&walk, items.data, items.size);
    items.size = 0;
    const struct cog_frames *walked = cog_names_decode(names, &made_layout, walk.data, walk.size);
    assert_int_equal(walked->stack.end, COG_END_COMPLETE);
    return walked;
}

/* Ends the walk with that frame, and gives the first. */
#define ONLY(...) (ADD(__VA_ARGS__), decode(true)->frames[0])

static const char *shown(struct cog_frame frame)
{
    return frame.receiver ?: "its own";
}

#define EXPECT_RECEIVER(expected, ...) assert_string_equal(shown(ONLY(__VA_ARGS__)), expected)

#define EXPECT_SPOT(frame, expected_block, expected_pc)                                                                \
    do {                                                                                                               \
        struct cog_spot spot = (frame).spot;                                                                           \
        assert_int_equal(spot.block, expected_block);                                                                  \
        assert_int_equal(spot.pc, expected_pc);                                                                        \
    } while (0)

TEST(a_receiver_is_named_unless_it_is_of_the_methods_own_class)
{
    DEFINE(.head = {0});
    define_class(BIG, "Big", 0);
    EXPECT_RECEIVER("Big", .receiver = BIG);
    EXPECT_RECEIVER("its own", .receiver = SHAPE);
    define_class(OTHER, "Shape", COG_NAME_CLASS_SIDE);
    EXPECT_RECEIVER("Shape class", .receiver = OTHER);
    define_class(OTHER, "Object", COG_NAME_ANONYMOUS);
    EXPECT_RECEIVER("an Object", .receiver = OTHER);
    /* As while a class is being reshaped. */
    define_class(OTHER, "Shape", 0);
    EXPECT_RECEIVER("its own", .receiver = OTHER);
}

TEST(a_class_that_was_not_defined_is_unknown)
{
    DEFINE(.head = {0});
    define_class(BIG, "Big", 0);
    EXPECT_RECEIVER("?", .receiver = 0);
    EXPECT_RECEIVER("?", .receiver = OTHER);
    EXPECT_RECEIVER("?", .receiver = BIG + COG_CLASS_SLOTS);
}

TEST(a_class_that_loses_its_slot_keeps_its_name_and_number_in_earlier_frames)
{
    DEFINE(.head = {0});
    define_class(BIG, "Big", 0);
    ADD(.receiver = BIG);
    define_class(BIG, "Big", 0);
    ADD(.receiver = BIG);
    define_class(BIG + COG_CLASS_SLOTS, "Small", 0);
    ADD(.receiver = BIG + COG_CLASS_SLOTS);
    ADD(.receiver = BIG);
    const struct cog_frame *frames = decode(false)->frames;
    const char *expected[] = {"Big", "Big", "Small", "?"};
    for (size_t i = 0; i < 4; i++) {
        assert_string_equal(frames[i].receiver, expected[i]);
        for (size_t other = 0; other < i; other++)
            assert_int_equal(frames[i].receiver_number == frames[other].receiver_number, i == 1);
    }
}

TEST(a_receiver_on_the_stack_may_be_a_result_unless_it_is_of_the_methods_own_class)
{
    DEFINE(.head = {0});
    define_class(BIG, "Big", 0);
    EXPECT_RECEIVER("?", .receiver = BIG, .proof = COG_RECEIVER_ON_STACK);
    EXPECT_RECEIVER("its own", .receiver = SHAPE, .proof = COG_RECEIVER_ON_STACK);
}

TEST(a_receiver_in_its_register_counts_only_where_the_machine_code_keeps_it_there)
{
    static struct made_machine machine;
    begin_method(&machine);
    u32 before = EMIT(&machine, LOAD_VARIABLE), after = EMIT(&machine, RETURN);
    end_method(&machine);
    DEFINE({.copy = 1}, MAKE_V3(0, 124), .machine = &machine);
    DEFINE(.head = {.name = 1});
    define_class(BIG, "Big", 0);
    EXPECT_RECEIVER("Big", .offset = before, .receiver = BIG, .proof = COG_RECEIVER_IN_REGISTER);
    EXPECT_RECEIVER("?", .offset = after, .receiver = BIG, .proof = COG_RECEIVER_IN_REGISTER);
    EXPECT_RECEIVER("?", .offset = after, .receiver = SHAPE, .proof = COG_RECEIVER_IN_REGISTER);
    EXPECT_RECEIVER("?", .slot = 1, .offset = before, .receiver = BIG, .proof = COG_RECEIVER_IN_REGISTER);
}

TEST(only_the_innermost_frame_and_the_leaves_get_a_pc_unless_all_lines_are_wanted)
{
    DEFINE({.copy = 1}, .code = WITH_BLOCK);
    for (int has_all_lines = 0; has_all_lines <= 1; has_all_lines++) {
        ADD(COG_ROLE_NEW_METHOD_LEAF, .position = COG_AT_START);
        ADD(COG_ROLE_FRAME, COG_AT_BYTECODE, .offset = SEND);
        ADD(COG_ROLE_BLOCK, COG_AFTER_BYTECODE, .offset = SEND_IN_BLOCK + 1);
        ADD(COG_ROLE_FRAME, COG_AFTER_BYTECODE, .offset = SEND + 1);
        const struct cog_frames *walked = decode(has_all_lines);
        EXPECT_SPOT(walked->new_method_leaf, 0, FIRST);
        EXPECT_SPOT(walked->frames[0], 0, SEND);
        EXPECT_SPOT(walked->frames[1], 1, has_all_lines ? SEND_IN_BLOCK : 0);
        EXPECT_SPOT(walked->frames[2], 0, has_all_lines ? SEND : 0);
        assert_string_equal(walked->frames[1].code->name, "Shape>>area");
        assert_string_equal(walked->frames[1].code->selector, "area");
        assert_int_equal(walked->frames[2].code != NULL, has_all_lines);
    }
}

TEST(a_place_that_is_not_sure_is_unknown)
{
    DEFINE({.copy = 1}, .code = WITH_BLOCK);
    EXPECT_SPOT(ONLY(COG_ROLE_FRAME, .position = COG_AT_UNKNOWN), 0, COG_UNKNOWN);
    EXPECT_SPOT(ONLY(COG_ROLE_BLOCK, .position = COG_AT_UNKNOWN), COG_UNKNOWN, COG_UNKNOWN);
    EXPECT_SPOT(ONLY(COG_ROLE_BLOCK, COG_IN_BYTECODE_BLOCK, .offset = BLOCK_START), 1, COG_UNKNOWN);
    EXPECT_SPOT(ONLY(COG_ROLE_FRAME, COG_AT_BYTECODE, .offset = FIRST + 100), 0, COG_UNKNOWN);
    /* The frame and its pc disagree on whether it is a block's. */
    EXPECT_SPOT(ONLY(COG_ROLE_FRAME, COG_AT_BYTECODE, .offset = SEND_IN_BLOCK), 0, COG_UNKNOWN);
    EXPECT_SPOT(ONLY(COG_ROLE_BLOCK, COG_AT_BYTECODE, .offset = SEND), COG_UNKNOWN, COG_UNKNOWN);
}

static void expect_no_copy(void)
{
    struct cog_frame frame = ONLY(COG_ROLE_BLOCK, COG_AT_BYTECODE, .offset = SEND_IN_BLOCK);
    assert_string_equal(frame.name, "[] in Shape>>area");
    assert_null(frame.code);
    EXPECT_SPOT(frame, COG_UNKNOWN, COG_UNKNOWN);
    EXPECT_SPOT(ONLY(COG_ROLE_FRAME, COG_AT_BYTECODE, .offset = SEND), 0, COG_UNKNOWN);
}

TEST(a_method_without_a_sound_copy_keeps_its_name)
{
    DEFINE(.head = {0});
    expect_no_copy();
    DEFINE(.head = {.copy = 1});
    expect_no_copy();
    DEFINE({.copy = 1}, .code = WITH_BLOCK);
    DEFINE({.copy = 1, .part = 1}, .code = WITH_BLOCK);
    expect_no_copy();
}

TEST(a_copy_outlasts_its_name)
{
    DEFINE({.copy = 5}, .code = WITH_BLOCK);
    u64 id = ONLY(.slot = 0).code_id;
    DEFINE(.head = {0});
    assert_null(ONLY(.slot = 0).code);

    /* The method has moved, and is named again in another slot. */
    DEFINE(.head = {.name = 1, .copy = 5});
    struct cog_frame frame = ONLY(COG_ROLE_BLOCK, COG_AT_BYTECODE, SEND_IN_BLOCK, .slot = 1);
    assert_int_equal(frame.code->id, id);
    EXPECT_SPOT(frame, 1, SEND_IN_BLOCK);
}

TEST(a_name_keeps_its_copy_when_another_takes_that_slot)
{
    DEFINE({.copy = 5}, .code = WITH_BLOCK);
    DEFINE({.name = 1, .copy = 5}, .code = MAKE_V3(120));
    ADD(COG_ROLE_BLOCK, COG_AT_BYTECODE, .offset = SEND_IN_BLOCK);
    ADD(.slot = 1);
    const struct cog_frame *frames = decode(true)->frames;
    EXPECT_SPOT(frames[0], 1, SEND_IN_BLOCK);
    assert_int_equal(frames[1].code->parts->size, 1);
}

TEST(a_serial_changes_with_the_code_and_an_old_copy_is_given_back)
{
    DEFINE({.copy = 1}, .code = WITH_BLOCK);
    struct cog_frame first = ONLY(.slot = 0);
    size_t held = cog_names_bytes(names);
    DEFINE({.copy = 1}, .code = WITH_BLOCK);
    assert_int_equal(ONLY(.slot = 0).serial, first.serial);

    DEFINE({.copy = 1}, .code = MAKE_V3(120));
    struct cog_frame changed = ONLY(.slot = 0);
    assert_true(changed.serial != first.serial && changed.code_id != first.code_id);

    DEFINE({.copy = 1}, .code = WITH_BLOCK);
    decode(true);
    assert_int_equal(ONLY(.slot = 0).code_id, first.code_id);
    assert_int_equal(cog_names_bytes(names), held);
}

static int set_up(void **state __attribute__((unused)))
{
    names = cog_names_new();
    return 0;
}

static int tear_down(void **state __attribute__((unused)))
{
    cog_names_free(names);
    buffer_free(&items);
    return 0;
}

#define WITH_NAMES(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_NAMES(a_receiver_is_named_unless_it_is_of_the_methods_own_class),
        WITH_NAMES(a_class_that_was_not_defined_is_unknown),
        WITH_NAMES(a_class_that_loses_its_slot_keeps_its_name_and_number_in_earlier_frames),
        WITH_NAMES(a_receiver_on_the_stack_may_be_a_result_unless_it_is_of_the_methods_own_class),
        WITH_NAMES(a_receiver_in_its_register_counts_only_where_the_machine_code_keeps_it_there),
        WITH_NAMES(only_the_innermost_frame_and_the_leaves_get_a_pc_unless_all_lines_are_wanted),
        WITH_NAMES(a_place_that_is_not_sure_is_unknown),
        WITH_NAMES(a_method_without_a_sound_copy_keeps_its_name),
        WITH_NAMES(a_copy_outlasts_its_name),
        WITH_NAMES(a_name_keeps_its_copy_when_another_takes_that_slot),
        WITH_NAMES(a_serial_changes_with_the_code_and_an_old_copy_is_given_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
