#include "tests/unit/symbolize/given_sources.h"
#include "tests/unit/unit.h"
#include "util/clock.h"

static bool list_by_name(const struct cog_code *code, struct cog_listing *listing)
{
    if (strcmp(code->selector, "poison") == 0)
        return false;
    if (strcmp(code->selector, "denied") == 0)
        listing->fault = COG_FILE_IS_DENIED;
    else if (strcmp(code->selector, "silent") == 0)
        listing->fault = COG_HAS_NO_SOURCE;
    else
        *listing = given_listing("run\n\tself a.\n\tself b", 2);
    return true;
}

static struct method_source *want(struct given_sources *given, const char *name, u8 version)
{
    struct cog_code *code = given_code(name, version);
    struct method_source *source = sources_want(given->sources, code);
    cog_code_release(code);
    return source;
}

static void await_all(struct method_source *const *wanted, size_t count)
{
    sources_await(wanted, count, monotonic_ns() + 60 * NS_PER_S);
}

static void release_all(struct method_source *const *wanted, size_t count)
{
    for (size_t i = 0; i < count; i++)
        method_source_release(wanted[i]);
}

static enum cog_listing_fault fault_of(const struct method_source *source)
{
    assert_non_null(method_source_listing(source));
    return method_source_listing(source)->fault;
}

TEST(a_version_is_read_once_and_with_the_others)
{
    struct given_sources *given = given_sources_new(list_by_name);
    struct method_source *wanted[] = {want(given, "A>>run", 1), want(given, "A>>run", 2), want(given, "A>>run", 1),
                                      NULL};
    assert_ptr_equal(wanted[0], wanted[2]);
    assert_int_not_equal(method_source_id(wanted[0]), method_source_id(wanted[1]));
    assert_null(method_source_listing(wanted[0]));
    await_all(wanted, COUNT_OF(wanted));
    assert_int_equal(fault_of(wanted[1]), COG_LISTED);
    release_all(wanted, COUNT_OF(wanted));

    struct method_source *again = want(given, "A>>run", 1);
    assert_int_equal(fault_of(again), COG_LISTED);
    method_source_release(again);
    given_sources_end(given);
    assert_int_equal(given->listed, 2);
    assert_int_equal(given->batches, 1);
    given_sources_free(given);
}

TEST(what_was_wanted_is_read_after_the_end_and_nothing_more)
{
    struct given_sources *given = given_sources_new(list_by_name);
    struct method_source *early = want(given, "A>>run", 1);
    given_sources_end(given);
    struct method_source *late = want(given, "A>>run", 2);
    assert_int_equal(fault_of(early), COG_LISTED);
    assert_int_equal(fault_of(late), COG_TEXT_WAS_NOT_READ);
    method_source_release(early);
    method_source_release(late);
    given_sources_free(given);
}

TEST(a_method_that_fails_its_parser_costs_no_other_its_text)
{
    struct given_sources *given = given_sources_new(list_by_name);
    struct method_source *wanted[] = {want(given, "A>>poison", 1), want(given, "A>>run", 1)};
    await_all(wanted, COUNT_OF(wanted));
    assert_int_equal(fault_of(wanted[0]), COG_TEXT_WAS_NOT_READ);
    assert_int_equal(fault_of(wanted[1]), COG_LISTED);
    release_all(wanted, COUNT_OF(wanted));
    given_sources_free(given);
}

TEST(a_parser_that_always_fails_is_not_started_for_each_method)
{
    struct given_sources *given = given_sources_new(list_by_name);
    struct method_source *wanted[50];
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        wanted[i] = want(given, "A>>poison", i);
    await_all(wanted, COUNT_OF(wanted));
    assert_int_equal(fault_of(wanted[49]), COG_TEXT_WAS_NOT_READ);
    assert_int_equal(given->batches, 3);
    release_all(wanted, COUNT_OF(wanted));
    given_sources_free(given);
}

TEST(only_a_fault_that_may_pass_is_read_again)
{
    struct given_sources *given = given_sources_new(list_by_name);
    struct method_source *wanted[] = {want(given, "A>>silent", 1), want(given, "A>>denied", 1), NULL, NULL};
    await_all(wanted, COUNT_OF(wanted));
    usleep(1100 * 1000);
    wanted[2] = want(given, "A>>silent", 1);
    wanted[3] = want(given, "A>>denied", 1);
    assert_ptr_equal(wanted[2], wanted[0]);
    assert_null(method_source_listing(wanted[3]));
    assert_int_equal(fault_of(wanted[1]), COG_FILE_IS_DENIED);
    release_all(wanted, COUNT_OF(wanted));
    given_sources_free(given);
}

TEST(endless_methods_stay_within_the_share_which_comes_back)
{
    enum {
        SHARE = 16 * 1024
    };
    struct given_sources *given = given_sources_new(list_by_name);
    *accounts_edit_limit(given->accounts, RESOURCE_SOURCE_BYTES) = (struct limit){.per_user = SHARE, .total = SHARE};
    struct account *account = account_of(given->accounts, 1000);
    struct method_source *wanted[200];
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        wanted[i] = want(given, "A>>run", i);
    assert_non_null(wanted[0]);
    assert_null(wanted[199]);
    await_all(wanted, COUNT_OF(wanted));
    assert_in_range(account_used(account, RESOURCE_SOURCE_BYTES), SHARE / 4, SHARE + 1024);
    release_all(wanted, COUNT_OF(wanted));
    for (int i = 0; i < 60000 && account_used(account, RESOURCE_SOURCE_BYTES); i++)
        usleep(1000);
    assert_int_equal(account_used(account, RESOURCE_SOURCE_BYTES), 0);
    given_sources_free(given);
}

TEST(a_user_who_owes_too_much_rest_waits)
{
    struct given_sources *given = given_sources_new(list_by_name);
    account_add_rest(account_of(given->accounts, 1000), 3600 * NS_PER_S);
    struct method_source *source = want(given, "A>>run", 1);
    sources_await(&source, 1, monotonic_ns() + 50 * NS_PER_MS);
    assert_null(method_source_listing(source));
    given_sources_end(given);
    assert_int_equal(fault_of(source), COG_TEXT_WAS_NOT_READ);
    assert_int_equal(given->batches, 0);
    method_source_release(source);
    given_sources_free(given);
}

TEST(a_frame_gets_its_line_or_keeps_its_pc)
{
    struct cog_listing listing = given_listing("run\n\tself a.\n\tself b", 2);
    struct profile *profile = profile_new(PROFILE_CPU, 99);
    struct profile_frame frame = {.method = 1, .block = 1, .bytecode_pc = 25};
    listing_place_frame(&listing, &frame, profile);
    assert_true(frame.line == 2 && frame.block == 2 && frame.bytecode_pc == 0);
    assert_string_equal(profile_find_source(profile, 1)->text, listing.text);

    frame = (struct profile_frame){.method = 1, .block = 2, .bytecode_pc = PROFILE_UNKNOWN};
    listing_place_frame(&listing, &frame, NULL);
    assert_true(frame.line == 0 && frame.block == 1 && frame.bytecode_pc == PROFILE_UNKNOWN);

    frame = (struct profile_frame){.method = 1, .block = PROFILE_UNKNOWN, .bytecode_pc = 25};
    listing_place_frame(&listing, &frame, NULL);
    assert_true(frame.line == 0 && frame.block == PROFILE_UNKNOWN);

    frame = (struct profile_frame){.method = 2, .block = 1, .bytecode_pc = 25};
    listing_place_frame(NULL, &frame, profile);
    assert_true(frame.line == 0 && frame.block == 1 && frame.bytecode_pc == 25);
    assert_string_equal(profile_find_source(profile, 2)->reason, cog_listing_reason(COG_TEXT_WAS_NOT_READ));
    profile_free(profile);
    cog_listing_clear(&listing);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_version_is_read_once_and_with_the_others),
        cmocka_unit_test(what_was_wanted_is_read_after_the_end_and_nothing_more),
        cmocka_unit_test(a_method_that_fails_its_parser_costs_no_other_its_text),
        cmocka_unit_test(a_parser_that_always_fails_is_not_started_for_each_method),
        cmocka_unit_test(only_a_fault_that_may_pass_is_read_again),
        cmocka_unit_test(endless_methods_stay_within_the_share_which_comes_back),
        cmocka_unit_test(a_user_who_owes_too_much_rest_waits),
        cmocka_unit_test(a_frame_gets_its_line_or_keeps_its_pc),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
