#include "cog/map.h"
#include "tests/unit/cog/made_code.h"
#include "tests/unit/cog/made_machine.h"
#include "tests/unit/unit.h"
#include "util/memory.h"

static struct made_machine made, *const m = &made;
static struct cog_map *map;

static void map_part(struct cog_code *code, u32 part, const u8 *machine)
{
    cog_map_free(map);
    map = cog_map_new(code, part, machine, made.size, &made_layout);
    cog_code_release(code);
}

static void map_machine(struct cog_code *code)
{
    end_method(m);
    map_part(code, 0, made.bytes);
}

/* `bytecode` counts from the first. */
#define EXPECT(kind, offset, expected_block, bytecode)                                                                 \
    do {                                                                                                               \
        struct cog_spot spot = cog_map_find(map, kind, offset);                                                        \
        assert_int_equal(spot.block, expected_block);                                                                  \
        assert_int_equal(spot.pc, (u32)(bytecode) == COG_UNKNOWN ? COG_UNKNOWN : FIRST + (u32)(bytecode));             \
    } while (0)

TEST(a_return_address_is_its_send_and_the_prologue_the_first_pc)
{
    u32 entry = begin_method(m), frame = build_frame(m), checked = made.size;
    EMIT(m, LOAD_SELF);
    u32 first = call_mapped(m, SEND_ENTRY);
    for (int i = 0; i < 20; i++)
        EMIT(m, LOAD_SELF);
    u32 second = call_mapped(m, SEND_ENTRY);
    made.map[made.map_size++] = 1 << 5 | 1; /* to super */
    u32 leave = EMIT(m, LEAVE_FRAME), ret = EMIT(m, RETURN);
    map_machine(MAKE_V3(112, 208, 135, 112, 133, 0, 124)); /* self a. ^super a */

    EXPECT(COG_AT_MACHINE_CALL, first, 0, 1);
    EXPECT(COG_AT_MACHINE_CALL, second, 0, 4);
    EXPECT(COG_AT_MACHINE_CALL, checked, 0, 0);
    EXPECT(COG_AT_START, 0, 0, 0);
    EXPECT(COG_AT_MACHINE_PC, entry, 0, 0);
    EXPECT(COG_AT_MACHINE_PC, frame, 0, 0);
    EXPECT(COG_AT_MACHINE_PC, first, 0, 1);
    EXPECT(COG_AT_MACHINE_PC, first + 4, 0, 4);
    EXPECT(COG_AT_MACHINE_PC, leave, 0, 4);
    EXPECT(COG_AT_MACHINE_PC, ret, 0, 6);
    EXPECT(COG_AT_MACHINE_PC, ret + 1, 0, COG_UNKNOWN);
    EXPECT(COG_AT_MACHINE_PC, made.size, 0, COG_UNKNOWN);
}

TEST(an_arm_keeps_its_own_code_and_gets_no_other)
{
    begin_method(m);
    build_frame(m);
    EMIT(m, LOAD_TEMPORARY);
    u32 to_else = jump(m, BRANCH, 0);
    call_mapped(m, OTHER_ENTRY);
    EMIT(m, LOAD_SELF);
    u32 store = EMIT(m, STORE_TEMPORARY), to_end = jump(m, JUMP, 0), other = land(m, to_else);
    EMIT(m, LOAD_SELF);
    call_mapped(m, SEND_ENTRY);
    u32 end = land(m, to_end);
    EMIT(m, LEAVE_FRAME RETURN);
    map_machine(MAKE_V3(16, 154, 112, 104, 146, 112, 208, 135, 120)); /* t ifTrue: [t := self] ifFalse: [self a] */

    EXPECT(COG_AT_MACHINE_PC, store, 0, 3);
    EXPECT(COG_AT_MACHINE_PC, to_end, 0, 3);
    EXPECT(COG_AT_MACHINE_PC, to_end + 1, 0, 3);
    EXPECT(COG_AT_MACHINE_PC, other, 0, 1);
    EXPECT(COG_AT_MACHINE_PC, other + 4, 0, 6);
    EXPECT(COG_AT_MACHINE_PC, end, 0, 8);
    EXPECT(COG_AT_MACHINE_CALL, end, 0, 6);
}

TEST(a_return_in_the_middle_keeps_its_code)
{
    begin_method(m);
    build_frame(m);
    u32 over = jump(m, BRANCH, 0);
    call_mapped(m, OTHER_ENTRY);
    EMIT(m, LEAVE_FRAME);
    u32 ret = EMIT(m, RETURN), rest = land(m, over);
    EMIT(m, LOAD_SELF);
    call_mapped(m, SEND_ENTRY);
    EMIT(m, LEAVE_FRAME RETURN);
    map_machine(MAKE_SISTA(64, 192, 91, 76, 128, 92)); /* t ifTrue: [^nil]. ^self a */

    EXPECT(COG_AT_MACHINE_PC, ret, 0, 2);
    EXPECT(COG_AT_MACHINE_PC, rest + 4, 0, 4);
}

TEST(a_loop_gives_no_time_to_what_surrounds_it)
{
    begin_method(m);
    build_frame(m);
    u32 head = call_mapped(m, SEND_ENTRY);
    EMIT(m, LOAD_TEMPORARY);
    u32 out = jump(m, BRANCH, 0);
    call_mapped(m, OTHER_ENTRY);
    u32 back = jump(m, BRANCH, head), interrupted = call_mapped(m, OTHER_ENTRY);
    jump(m, JUMP, head);
    land(m, out);
    EMIT(m, LEAVE_FRAME RETURN);
    map_machine(MAKE_SISTA(76, 128, 216, 64, 195, 225, 255, 237, 250, 88)); /* self a. [t] whileTrue */

    EXPECT(COG_AT_MACHINE_PC, head, 0, 4);
    EXPECT(COG_AT_MACHINE_CALL, head, 0, 1);
    EXPECT(COG_AT_MACHINE_PC, back + 2, 0, 5);
    EXPECT(COG_AT_MACHINE_CALL, interrupted, 0, 5);
    EXPECT(COG_AT_MACHINE_PC, interrupted + 1, 0, 5);
}

/* `variable := t. ^self a`, and the same into a shared temporary, which no VM maps. */
static void check_store(struct cog_code *code, bool has_entry, u32 send)
{
    begin_method(m);
    build_frame(m);
    EMIT(m, STORE_VARIABLE);
    u32 test = EMIT(m, TEST_TAG), over = jump(m, BRANCH, 0);
    EMIT(m, CALL);
    u32 checked = land(m, over);
    if (has_entry)
        add_entry(m, OTHER_ENTRY);
    u32 sent = call_mapped(m, SEND_ENTRY);
    EMIT(m, LEAVE_FRAME RETURN);
    map_machine(code);
    EXPECT(COG_AT_MACHINE_PC, test, 0, 1);
    EXPECT(COG_AT_MACHINE_PC, checked - 1, 0, 1);
    EXPECT(COG_AT_MACHINE_CALL, sent, 0, send);
}

TEST(a_store_has_its_check_whether_or_not_the_vm_maps_it)
{
    check_store(MAKE_V3(16, 96, 112, 208, 124), true, 3);
    check_store(MAKE_V3(16, 96, 112, 208, 124), false, 3);
    check_store(MAKE_V3(16, 142, 0, 1, 112, 208, 124), false, 5);
}

static void check_uneven(struct cog_code *code)
{
    begin_method(m);
    build_frame(m);
    u32 first = call_mapped(m, SEND_ENTRY), second = call_mapped(m, SEND_ENTRY);
    EMIT(m, LEAVE_FRAME RETURN);
    map_machine(code);
    EXPECT(COG_AT_MACHINE_CALL, first, 0, COG_UNKNOWN);
    EXPECT(COG_AT_MACHINE_CALL, second, 0, COG_UNKNOWN);
    EXPECT(COG_AT_MACHINE_PC, second + 3, 0, COG_UNKNOWN);
}

TEST(a_map_that_does_not_fit_the_bytecodes_gives_no_pc)
{
    check_uneven(MAKE_V3(112, 208, 124));
    check_uneven(MAKE_V3(112, 208, 208, 208, 124));
    check_uneven(MAKE_V3(112, 208, 96, 120));
}

TEST(entries_serve_where_an_instruction_is_not_understood)
{
    u32 entry = begin_method(m);
    build_frame(m);
    EMIT(m, "\xC5\xF8\x77"); /* vzeroupper */
    u32 sent = call_mapped(m, SEND_ENTRY);
    EMIT(m, LEAVE_FRAME RETURN);
    map_machine(MAKE_V3(112, 208, 124));
    EXPECT(COG_AT_MACHINE_CALL, sent, 0, 1);
    EXPECT(COG_AT_MACHINE_PC, sent + 3, 0, COG_UNKNOWN);
    assert_false(cog_map_holds_receiver(map, entry));
}

TEST(a_primitive_and_its_error_code_are_at_the_first_pc)
{
    begin_method(m);
    u32 primitive = EMIT(m, STORE_VARIABLE RETURN);
    build_frame(m);
    u32 sent = call_mapped(m, SEND_ENTRY);
    EMIT(m, LEAVE_FRAME RETURN);
    map_machine(MAKE_V3(139, 61, 0, 129, 64, 112, 208, 124));
    EXPECT(COG_AT_MACHINE_PC, primitive + 4, 0, 0);
    EXPECT(COG_AT_MACHINE_CALL, sent, 0, 6);
}

TEST(a_setter_has_its_stores_on_the_path_without_a_frame)
{
    begin_method(m);
    u32 slow = jump(m, BRANCH, 0), first = EMIT(m, STORE_VARIABLE), second = EMIT(m, STORE_VARIABLE),
        ret = EMIT(m, RETURN);
    land(m, slow);
    u32 frame = build_frame(m);
    call_mapped(m, OTHER_ENTRY);
    call_mapped(m, OTHER_ENTRY);
    EMIT(m, LEAVE_FRAME RETURN);
    map_machine(MAKE_V3(16, 96, 17, 97, 120));
    EXPECT(COG_AT_MACHINE_PC, first, 0, 1);
    EXPECT(COG_AT_MACHINE_PC, second, 0, 1);
    EXPECT(COG_AT_MACHINE_PC, ret, 0, 3);
    EXPECT(COG_AT_MACHINE_PC, frame + 1, 0, 0);
    assert_true(cog_map_holds_receiver(map, ret));
}

/* [^self a] value. ^[self] */
#define TWO_BLOCKS MAKE_V3(143, 0, 0, 3, 112, 208, 124, 201, 135, 143, 0, 0, 2, 112, 125, 124)

TEST(embedded_blocks_have_sections_of_their_own)
{
    begin_method(m);
    build_frame(m);
    u32 outer = call_mapped(m, SEND_ENTRY);
    EMIT(m, LEAVE_FRAME RETURN);
    u32 first = begin_block(m, FIRST + 4), frame = build_frame(m), checked = made.size;
    u32 inner = call_mapped(m, SEND_ENTRY), left = call_mapped(m, OTHER_ENTRY);
    u32 second = begin_block(m, FIRST + 13), entry = EMIT(m, LOAD_OUTER_CONTEXT LOAD_CONTEXTS_SELF),
        ret = EMIT(m, RETURN);
    u32 dispatch = begin_dispatch(m);
    jump(m, JUMP, entry);
    map_machine(TWO_BLOCKS);

    EXPECT(COG_AT_MACHINE_CALL, outer, 0, 7);
    EXPECT(COG_IN_MACHINE_BLOCK, first, 1, COG_UNKNOWN);
    EXPECT(COG_AT_MACHINE_PC, frame, 1, 4);
    EXPECT(COG_AT_MACHINE_CALL, checked, 1, 4);
    EXPECT(COG_AT_MACHINE_CALL, inner, 1, 5);
    EXPECT(COG_AT_MACHINE_CALL, left, 1, 6);
    EXPECT(COG_IN_MACHINE_BLOCK, second, 2, COG_UNKNOWN);
    EXPECT(COG_AT_MACHINE_PC, ret, 2, 14);
    EXPECT(COG_AT_MACHINE_PC, dispatch, COG_UNKNOWN, COG_UNKNOWN);
    EXPECT(COG_AT_UNKNOWN, 0, COG_UNKNOWN, COG_UNKNOWN);
    assert_false(cog_map_holds_receiver(map, entry));
    assert_true(cog_map_holds_receiver(map, ret));
}

TEST(an_interpreted_frame_is_at_the_instruction_around_or_before_its_pc)
{
    map_part(TWO_BLOCKS, 0, NULL);
    EXPECT(COG_AT_BYTECODE, FIRST + 3, 0, 0);
    EXPECT(COG_AT_BYTECODE, FIRST + 5, 1, 5);
    EXPECT(COG_AT_BYTECODE, FIRST + 15, 0, 15);
    EXPECT(COG_AT_BYTECODE, FIRST + 16, COG_UNKNOWN, COG_UNKNOWN);
    EXPECT(COG_AT_BYTECODE, FIRST - 1, COG_UNKNOWN, COG_UNKNOWN);
    EXPECT(COG_AFTER_BYTECODE, FIRST, 0, 0);
    EXPECT(COG_AFTER_BYTECODE, FIRST + 2, COG_UNKNOWN, COG_UNKNOWN);
    EXPECT(COG_AFTER_BYTECODE, FIRST + 4, 1, 4);
    EXPECT(COG_AFTER_BYTECODE, FIRST + 6, 1, 5);
    EXPECT(COG_AFTER_BYTECODE, FIRST + 7, 1, 6);
    EXPECT(COG_AFTER_BYTECODE, FIRST + 8, 0, 7);
    EXPECT(COG_IN_BYTECODE_BLOCK, FIRST + 13, 2, COG_UNKNOWN);
    EXPECT(COG_AT_MACHINE_PC, 60, COG_UNKNOWN, COG_UNKNOWN);
}

TEST(a_full_block_has_its_number_even_without_a_pc)
{
    const struct made_part parts[] = {
        {.is_sista = true, BYTECODES(249, 1, 0, 249, 0, 0, 92), .literals = {{.part = 1}, {.part = 2}, {.part = 3}}},
        {.is_sista = true,
         BYTECODES(64, 192, 88, 64, 195, 225, 255, 237, 250, 93)}, /* t ifTrue: [^self]. [t] whileTrue */
        {.is_sista = true, BYTECODES(93)},
        {.is_sista = true, BYTECODES(93)},
    };
    map_part(make_code(parts, COUNT_OF(parts)), 1, NULL);
    EXPECT(COG_AT_UNKNOWN, 0, 2, COG_UNKNOWN);
    EXPECT(COG_AT_START, 0, 2, 0);
    EXPECT(COG_AFTER_BYTECODE, FIRST + 3, 2, 3);
    map_part(make_code(parts, COUNT_OF(parts)), 3, NULL);
    EXPECT(COG_AT_START, 0, COG_UNKNOWN, COG_UNKNOWN);
}

TEST(the_receiver_is_held_on_each_path_until_it_may_be_overwritten)
{
    u32 entry = begin_method(m), fails = jump(m, BRANCH, 0), load = EMIT(m, LOAD_VARIABLE);
    u32 fails_late = jump(m, BRANCH, 0), answers = EMIT(m, RETURN), failed = land(m, fails);
    EMIT(m, TEST_TAG);
    u32 both = land(m, fails_late);
    build_frame(m);
    EMIT(m, LOAD_SELF);
    u32 reloaded = made.size, sent = call_mapped(m, SEND_ENTRY);
    EMIT(m, LEAVE_FRAME RETURN);
    map_machine(MAKE_V3(139, 60, 0, 112, 208, 124));

    assert_true(cog_map_holds_receiver(map, entry));
    assert_true(cog_map_holds_receiver(map, load));
    assert_true(cog_map_holds_receiver(map, failed));
    assert_true(cog_map_holds_receiver(map, reloaded));
    const u32 lost[] = {entry - 5, entry + 1, fails_late, answers, both, sent, made.size};
    for (size_t i = 0; i < COUNT_OF(lost); i++)
        assert_false(cog_map_holds_receiver(map, lost[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_return_address_is_its_send_and_the_prologue_the_first_pc),
        cmocka_unit_test(an_arm_keeps_its_own_code_and_gets_no_other),
        cmocka_unit_test(a_return_in_the_middle_keeps_its_code),
        cmocka_unit_test(a_loop_gives_no_time_to_what_surrounds_it),
        cmocka_unit_test(a_store_has_its_check_whether_or_not_the_vm_maps_it),
        cmocka_unit_test(a_map_that_does_not_fit_the_bytecodes_gives_no_pc),
        cmocka_unit_test(entries_serve_where_an_instruction_is_not_understood),
        cmocka_unit_test(a_primitive_and_its_error_code_are_at_the_first_pc),
        cmocka_unit_test(a_setter_has_its_stores_on_the_path_without_a_frame),
        cmocka_unit_test(embedded_blocks_have_sections_of_their_own),
        cmocka_unit_test(an_interpreted_frame_is_at_the_instruction_around_or_before_its_pc),
        cmocka_unit_test(a_full_block_has_its_number_even_without_a_pc),
        cmocka_unit_test(the_receiver_is_held_on_each_path_until_it_may_be_overwritten),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    cog_map_free(map);
    return failures;
}
