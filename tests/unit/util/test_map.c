#include "tests/unit/unit.h"
#include "util/map.h"

TEST(behaves_like_an_array_under_random_puts_and_removals)
{
    enum {
        KEYS = 500
    };
    uint64_t expected[KEYS] = {0}, seed = 1;
    struct map map = {0};
    for (int step = 0; step < 50000; step++) {
        uint64_t key = next_random(&seed) % KEYS, value = next_random(&seed) % 3;
        assert_int_equal(map_put(&map, key, value), expected[key]);
        expected[key] = value;
    }
    size_t present = 0, visited = 0;
    for (uint64_t key = 0; key < KEYS; key++) {
        assert_int_equal(map_get(&map, key), expected[key]);
        present += expected[key] != 0;
    }
    MAP_FOREACH (entry, &map)
        visited++;
    assert_int_equal(map.count, present);
    assert_int_equal(visited, present);
    map_free(&map);
    assert_int_equal(map_get(&map, 1), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(behaves_like_an_array_under_random_puts_and_removals)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
