/* From the walker's copy of a method to its parts. */
#include "tests/unit/cog/made_code.h"
#include "tests/unit/unit.h"
#include "util/memory.h"

#include <string.h>

#define MAKE(...)                                                                                                      \
    make_code((struct made_part[]){__VA_ARGS__}, sizeof((struct made_part[]){__VA_ARGS__}) / sizeof(struct made_part))
#define PART(...) ((struct made_part){BYTECODES(120), .literals = {__VA_ARGS__}})
#define PLAIN PART({0})

static bool is_accepted(struct cog_code *code)
{
    bool is_made = code != NULL;
    cog_code_release(code);
    return is_made;
}

static struct cog_code *make_nested(void)
{
    return MAKE({BYTECODES(1, 2, 3), .literals = {{"odd", 0}, {.part = 1}, {0}, {"a\nb:", 0}}},
                {BYTECODES(4, 5), .literals = {{.part = 2}, {"even", 0}}}, PLAIN);
}

TEST(a_copy_gives_each_part_its_bytes_and_literals)
{
    struct cog_code *code = make_nested();
    assert_string_equal(code->name, "Made>>run");
    assert_string_equal(code->selector, "run");
    assert_int_equal(code->part_count, 3);
    const struct cog_part *method = code->parts, *block = method + 1;
    assert_int_equal(method->first_pc, FIRST);
    assert_int_equal(method->literal_count, MADE_LITERALS);
    assert_int_equal(method->size, 3);
    assert_memory_equal(method->bytes, "\1\2\3", 3);
    assert_string_equal(method->literals[0].symbol, "odd");
    assert_int_equal(method->literals[1].part, 1);
    assert_true(!method->literals[2].symbol && !method->literals[2].part);
    assert_string_equal(method->literals[3].symbol, "a\\x0Ab:");
    assert_int_equal(block->size, 2);
    assert_memory_equal(block->bytes, "\4\5", 2);
    assert_int_equal(block->literals[0].part, 2);
    assert_string_equal(block->literals[1].symbol, "even");
    cog_code_release(code);
}

static u64 id_of(const char *name, const u8 *copy, size_t size)
{
    struct cog_code *code = cog_code_new(name, "run", copy, size);
    u64 id = code->id;
    cog_code_release(code);
    return id;
}

/* History keeps ids, so this one must never change. */
TEST(an_id_depends_on_the_name_and_the_copy_alone)
{
    u8 copy[] = {1, 0, 0, 0, 0, 0, 0, 0, 2, 0, 112, 124};
    u64 id = id_of("A>>run", copy, sizeof copy);
    assert_int_equal(id, 0xD74833A329A88DA2);
    assert_int_not_equal(id_of("B>>run", copy, sizeof copy), id);
    copy[10]++;
    assert_int_not_equal(id_of("A>>run", copy, sizeof copy), id);
}

TEST(a_copy_that_is_cut_anywhere_is_refused)
{
    struct cog_code *whole = make_nested();
    for (size_t size = 0; size <= whole->copy_size; size++) {
        /* A block of just that size, so that ASan sees a read past the end. */
        AUTO_FREE u8 *cut = memcpy(xcalloc(size ?: 1, 1), whole->copy, size);
        assert_int_equal(is_accepted(cog_code_new(whole->name, whole->selector, cut, size)), size == whole->copy_size);
    }
    cog_code_release(whole);
}

TEST(parts_must_form_a_tree)
{
    assert_true(is_accepted(MAKE(PART({.part = 2}, {.part = 1}), PLAIN, PLAIN)));
    assert_false(is_accepted(MAKE(PLAIN, PART({.part = 1}))));
    assert_false(is_accepted(MAKE(PLAIN, PART({.part = 2}), PART({.part = 1}))));
    assert_false(is_accepted(MAKE(PART({.part = 1}, {.part = 1}), PLAIN)));
    assert_false(is_accepted(MAKE(PART({.part = 1}, {.part = 2}), PART({.part = 2}), PLAIN)));
}

TEST(a_literal_cannot_name_a_part_that_is_not_there)
{
    assert_false(is_accepted(MAKE(PART({.part = 1}))));
    assert_false(is_accepted(MAKE(PART({.part = 1}), PART({.part = 2}))));
    assert_false(is_accepted(MAKE(PART({.part = COG_MAX_PARTS}), PLAIN)));
}

TEST(a_copy_has_only_so_many_parts_and_bytes)
{
    struct made_part parts[COG_MAX_PARTS + 1], plain = PLAIN;
    for (u32 i = 0; i <= COG_MAX_PARTS; i++) {
        parts[i] = plain;
        parts[i].literals[0].part = i + 1 < COG_MAX_PARTS ? i + 1 : 0;
    }
    assert_true(is_accepted(make_code(parts, COG_MAX_PARTS)));
    assert_false(is_accepted(make_code(parts, COG_MAX_PARTS + 1)));

    static const u8 bytes[COG_MAX_COPY];
    size_t most = COG_MAX_COPY - sizeof(struct cog_copied_part) - MADE_LITERALS * sizeof(u16);
    assert_true(is_accepted(MAKE({.bytes = bytes, .size = most})));
    assert_false(is_accepted(MAKE({.bytes = bytes, .size = most + 1})));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_gives_each_part_its_bytes_and_literals),
        cmocka_unit_test(an_id_depends_on_the_name_and_the_copy_alone),
        cmocka_unit_test(a_copy_that_is_cut_anywhere_is_refused),
        cmocka_unit_test(parts_must_form_a_tree),
        cmocka_unit_test(a_literal_cannot_name_a_part_that_is_not_there),
        cmocka_unit_test(a_copy_has_only_so_many_parts_and_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
