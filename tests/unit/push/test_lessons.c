#include "daemon/push/lessons.h"
#include "daemon/push/parts.h"
#include "tests/unit/unit.h"

TEST(a_lesson_holds_for_one_vm_and_for_a_while)
{
    struct lessons lessons = {0};
    struct lesson lesson = lessons_find(&lessons, "a", 0);
    lesson.max_stacks = 1;
    lessons_keep(&lessons, &lesson, 5);
    assert_int_equal(lessons_find(&lessons, "b", 5).max_stacks, PART_MAX_STACKS);
    assert_int_equal(lessons_find(&lessons, "a", LESSON_NS).max_stacks, 1);
    assert_int_equal(lessons_find(&lessons, "b", LESSON_NS + 5).max_stacks, PART_MAX_STACKS);
    assert_int_equal(lessons.all.count, 0);
    lessons_free(&lessons);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_lesson_holds_for_one_vm_and_for_a_while)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
