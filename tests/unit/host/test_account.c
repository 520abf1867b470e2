#include "daemon/host/account.h"
#include "tests/unit/unit.h"

static uint64_t take_all(struct account *account, enum resource resource)
{
    while (account_take(account, resource, 0))
        continue;
    return account_used(account, resource);
}

TEST(however_many_take_all_they_can_the_next_gets_some)
{
    enum resource shared[] = {RESOURCE_EXECUTABLES, RESOURCE_PARSERS, RESOURCE_JOB_THREADS, RESOURCE_DESCRIPTORS};
    for (size_t i = 0; i < sizeof shared / sizeof *shared; i++) {
        struct accounts *accounts = accounts_new();
        const struct limit *limit = accounts_edit_limit(accounts, shared[i]);
        assert_in_range(take_all(account_of(accounts, 1), shared[i]), limit->total / 4, limit->total / 2 + 1);
        for (uint32_t uid = 2; uid < 100; uid++)
            assert_in_range(take_all(account_of(accounts, uid), shared[i]), 1, limit->total / 2);
        accounts_free(accounts);
    }
}

TEST(root_has_its_share_when_the_total_is_used_up)
{
    struct accounts *accounts = accounts_new();
    for (uint32_t uid = 1; uid <= 4; uid++)
        assert_int_equal(take_all(account_of(accounts, uid), RESOURCE_RECORDINGS), 64);
    assert_int_equal(take_all(account_of(accounts, 5), RESOURCE_RECORDINGS), 0);
    account_give_back(account_of(accounts, 1), RESOURCE_RECORDINGS);
    assert_int_equal(take_all(account_of(accounts, 5), RESOURCE_RECORDINGS), 1);
    assert_int_equal(take_all(account_of(accounts, 0), RESOURCE_RECORDINGS), 64);
    accounts_free(accounts);
}

TEST(a_charge_moves_whole)
{
    struct accounts *accounts = accounts_new();
    struct account *first = account_of(accounts, 1), *second = account_of(accounts, 2);
    struct charge charge = {first, RESOURCE_RECORDED_BYTES, 0};
    charge_set(&charge, 512 << 20);
    assert_false(account_has_room(first, RESOURCE_RECORDED_BYTES));
    charge_move(&charge, second);
    assert_int_equal(account_used(first, RESOURCE_RECORDED_BYTES), 0);
    assert_false(account_has_room(second, RESOURCE_RECORDED_BYTES));
    charge_set(&charge, 5);
    assert_int_equal(account_used(second, RESOURCE_RECORDED_BYTES), 5);
    accounts_free(accounts);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(however_many_take_all_they_can_the_next_gets_some),
        cmocka_unit_test(root_has_its_share_when_the_total_is_used_up),
        cmocka_unit_test(a_charge_moves_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
