#include "cog/bytecodes.h"
#include "tests/unit/cog/made_code.h"
#include "tests/unit/unit.h"

static const struct cog_code *current;

/* It keeps the code until the next call, since a selector points into it. */
static const struct cog_part *use(const struct cog_code *code)
{
    cog_code_release(current);
    current = code;
    return code ? code->parts : NULL;
}

static struct cog_instruction decode_at(const struct cog_code *code, u32 offset)
{
    struct cog_instruction instruction;
    assert_true(cog_decode(use(code), FIRST + offset, &instruction));
    assert_int_equal(instruction.pc, FIRST + offset);
    return instruction;
}

static void expect_send(const struct cog_code *code, const char *selector, u32 arguments, u32 pops, bool is_super)
{
    struct cog_instruction send = decode_at(code, 0);
    assert_int_equal(send.operation, COG_SEND);
    assert_string_equal(send.symbol, selector);
    assert_int_equal(send.argument_count, arguments);
    assert_int_equal(send.pops, pops);
    assert_int_equal(send.is_super, is_super);
    assert_int_equal(send.next_pc, FIRST + code->parts->size);
}

TEST(sends_have_their_selector_and_arguments)
{
    expect_send(MAKE_V3(208), "a", 0, 1, false);
    expect_send(MAKE_V3(225), "b:", 1, 2, false);
    expect_send(MAKE_V3(131, 3 << 5 | 1), "b:", 3, 4, false);
    expect_send(MAKE_V3(132, 1 << 5 | 9, 1), "b:", 9, 10, true);
    expect_send(MAKE_V3(133, 0), "a", 0, 1, true);
    expect_send(MAKE_V3(134, 2 << 6), "a", 2, 3, false);
    expect_send(MAKE_V3(193), "at:put:", 2, 3, false);
    expect_send(MAKE_SISTA(106), "\\\\", 1, 2, false);
    expect_send(MAKE_SISTA(145), "b:", 1, 2, false);
    expect_send(MAKE_SISTA(225, 1, 234, 1 << 3 | 2), "b:", 10, 11, false);
    expect_send(MAKE_SISTA(235, 0), "a", 0, 1, true);
    expect_send(MAKE_SISTA(225, 64, 235, 1 << 3 | 1), "b:", 1, 3, true);
}

static void expect_jump(const struct cog_code *code, u32 offset, enum cog_operation operation, u32 target)
{
    struct cog_instruction jump = decode_at(code, offset);
    assert_int_equal(jump.operation, operation);
    assert_int_equal(jump.target, FIRST + target);
}

TEST(jumps_have_their_targets)
{
    expect_jump(MAKE_V3(145, 112, 112, 120), 0, COG_JUMP, 3);
    expect_jump(MAKE_V3(152, 112, 120), 0, COG_JUMP_IF_FALSE, 2);
    expect_jump(MAKE_V3(168, 1, 112, 120), 0, COG_JUMP_IF_TRUE, 3);
    expect_jump(MAKE_V3(112, 135, 163, 252), 2, COG_JUMP, 0);
    expect_jump(MAKE_SISTA(184, 76, 88), 0, COG_JUMP_IF_TRUE, 2);
    expect_jump(MAKE_SISTA(239, 1, 76, 88), 0, COG_JUMP_IF_FALSE, 3);
    expect_jump(MAKE_SISTA(76, 216, 225, 255, 237, 250), 2, COG_JUMP, 0);
}

static void expect_access(const struct cog_code *code, enum cog_operation operation, enum cog_operand operand,
                          u32 index, u32 pops)
{
    struct cog_instruction access = decode_at(code, 0);
    assert_int_equal(access.operation, operation);
    assert_int_equal(access.operand, operand);
    assert_int_equal(access.index, index);
    assert_int_equal(access.pops, pops);
}

TEST(pushes_and_stores_have_their_variable)
{
    expect_access(MAKE_V3(67), COG_PUSH, COG_LITERAL_VARIABLE, 3, 0);
    expect_access(MAKE_V3(106), COG_STORE, COG_TEMPORARY, 2, 1);
    expect_access(MAKE_V3(129, 40), COG_STORE, COG_INSTANCE_VARIABLE, 40, 0);
    expect_access(MAKE_V3(142, 2, 0), COG_STORE, COG_SHARED_TEMPORARY, 2, 1);
    expect_access(MAKE_SISTA(224, 1, 226, 4), COG_PUSH, COG_INSTANCE_VARIABLE, 260, 0);
    expect_access(MAKE_SISTA(241, 2), COG_STORE, COG_LITERAL_VARIABLE, 2, 1);
    expect_access(MAKE_SISTA(243, 9), COG_STORE, COG_INSTANCE_VARIABLE, 9, 0);
    expect_access(MAKE_SISTA(231, 128 | 3), COG_MAKE_ARRAY, COG_TOP_OF_STACK, 3, 3);
}

static bool decodes(const struct cog_code *code)
{
    return cog_decode(use(code), FIRST, &(struct cog_instruction){0});
}

TEST(nothing_outside_the_part_is_reached)
{
    assert_false(decodes(MAKE_V3(132, 0)));
    assert_false(decodes(MAKE_V3(208 + MADE_LITERALS)));
    assert_false(decodes(MAKE_V3(147, 120)));
    assert_false(decodes(MAKE_V3(163, 250)));
    assert_false(decodes(MAKE_V3(126)));
    assert_false(decodes(MAKE_SISTA(224, 1)));
    assert_false(decodes(MAKE_SISTA(224, 1, 228, 0)));
    assert_false(decodes(MAKE_SISTA(225, 255, 250, 0, 251, 94)));
}

TEST(the_end_is_the_first_return_that_nothing_jumps_past)
{
    assert_int_equal(cog_part_end(use(MAKE_V3(120, 208, 208, 124, 252))), FIRST + 1);
    assert_int_equal(cog_part_end(use(MAKE_V3(112, 152, 121, 122, 120))), FIRST + 4);
    assert_int_equal(cog_part_end(use(MAKE_V3(143, 0, 0, 1, 120, 124, 120))), FIRST + 6);
    assert_int_equal(cog_part_end(use(MAKE_V3(139, 8, 1, 0, 0, 124, 252))), FIRST + 3);
    assert_int_equal(cog_part_end(use(MAKE_V3(139, 60, 0, 120, 252))), FIRST + 4);
    assert_int_equal(cog_part_end(use(MAKE_SISTA(76, 216, 225, 255, 237, 250, 0, 0))), FIRST + 6);
    assert_int_equal(cog_part_end(use(MAKE_V3(112, 208))), 0);
}

static void expect_block(const struct cog_block *block, u32 part, u32 start, u32 end, u32 outer)
{
    assert_int_equal(block->part, part);
    assert_int_equal(block->start_pc, FIRST + start);
    assert_int_equal(block->end_pc, FIRST + end);
    assert_int_equal(block->outer, outer);
}

TEST(embedded_blocks_come_before_those_within_them)
{
    /* [[nil]]. ^[:x | nil] */
    use(MAKE_V3(143, 0, 0, 7, 143, 0, 0, 2, 115, 125, 125, 135, 143, 1, 0, 2, 115, 125, 124));
    struct cog_blocks blocks = cog_list_blocks(current);
    assert_int_equal(blocks.count, 4);
    expect_block(&blocks.items[0], 0, 0, 19, 0);
    expect_block(&blocks.items[1], 0, 4, 11, 0);
    expect_block(&blocks.items[2], 0, 8, 10, 1);
    expect_block(&blocks.items[3], 0, 16, 18, 0);
    assert_int_equal(blocks.items[3].argument_count, 1);
    assert_int_equal(blocks.items[3].made_at, FIRST + 12);
    ARRAY_FREE(&blocks);
}

TEST(full_and_clean_blocks_are_in_the_order_of_their_pushes)
{
    const struct made_part parts[] = {
        {.is_sista = true, BYTECODES(249, 1, 0, 216, 32, 216, 32, 92), .literals = {{.part = 1}, {.part = 2}}},
        {.is_sista = true, BYTECODES(93)},
        {.is_sista = true, BYTECODES(249, 0, 0, 94), .literals = {{.part = 3}}},
        {.is_sista = true, BYTECODES(76, 94)},
    };
    use(make_code(parts, COUNT_OF(parts)));
    struct cog_blocks blocks = cog_list_blocks(current);
    assert_int_equal(blocks.count, 4);
    expect_block(&blocks.items[1], 2, 0, 4, 0);
    expect_block(&blocks.items[2], 3, 0, 2, 1);
    expect_block(&blocks.items[3], 1, 0, 1, 0);
    ARRAY_FREE(&blocks);
}

TEST(a_block_must_lie_within_its_outer_one)
{
    use(MAKE_V3(143, 0, 0, 5, 143, 0, 0, 2, 115, 125, 124));
    assert_int_equal(cog_list_blocks(current).count, 0);
    use(MAKE_V3(143, 0, 0, 1, 131, 0, 124));
    assert_int_equal(cog_list_blocks(current).count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sends_have_their_selector_and_arguments),
        cmocka_unit_test(jumps_have_their_targets),
        cmocka_unit_test(pushes_and_stores_have_their_variable),
        cmocka_unit_test(nothing_outside_the_part_is_reached),
        cmocka_unit_test(the_end_is_the_first_return_that_nothing_jumps_past),
        cmocka_unit_test(embedded_blocks_come_before_those_within_them),
        cmocka_unit_test(full_and_clean_blocks_are_in_the_order_of_their_pushes),
        cmocka_unit_test(a_block_must_lie_within_its_outer_one),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    use(NULL);
    return failures;
}
