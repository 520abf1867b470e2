#include "tests/unit/unit.h"

#include "daemon/serve/access.h"
#include "daemon/serve/tokens.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

TEST(other_sites_are_refused)
{
    static const struct {
        const char *host, *origin;
        bool on_socket, passes;
    } cases[] = {
        {"127.0.0.1:8710", NULL, false, true},
        {"[::1]:9000", "http://[::1]:9000", false, true},
        {"LocalHost.", NULL, false, true},
        {"shop-1:8710", "https://shop-1:8710", false, true},
        {"b.example", NULL, false, true},
        {"made-up", NULL, true, true},
        {"made-up", NULL, false, false},
        {"", NULL, false, false},
        {"evil.example:8710", "http://evil.example:8710", false, false},
        {"evil.example", NULL, true, false},
        {"localhost.evil.example", NULL, false, false},
        {"127.0.0.1.evil.example", NULL, false, false},
        {"localhost:8710", "http://localhost:8000", false, false},
        {"localhost:8710", "null", false, false},
        {"localhost", "http://evil.example", true, false},
        {NULL, "http://localhost", false, false},
    };
    const struct service service = {.host = "shop-1", .allowed_hosts = "a.example,b.example"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if ((access_check_site(&service, cases[i].host, cases[i].origin, cases[i].on_socket, NULL) == 0) !=
            cases[i].passes)
            fail_msg("case %zu", i);
    }
}

static char folder[64];
static struct tokens *tokens;

static int set_up(void **state __attribute__((unused)))
{
    snprintf(folder, sizeof folder, "/tmp/st-spy-tokens-XXXXXX");
    return mkdtemp(folder) ? tokens_open(&tokens, folder, NULL) : -1;
}

static int tear_down(void **state __attribute__((unused)))
{
    tokens_revoke(tokens, 0, NULL);
    tokens_revoke(tokens, 1, NULL);
    tokens_close(tokens);
    AUTO_FREE char *keys = xasprintf("%s/tokens", folder);
    return rmdir(keys) || rmdir(folder);
}

static char *mint(struct token_claims claims)
{
    char *token = NULL;
    assert_int_equal(tokens_mint(tokens, &claims, &token, NULL), 0);
    return token;
}

static bool passes(const char *token, uint64_t now_s)
{
    return tokens_verify(tokens, token, now_s, &(struct token_claims){0}, NULL) == 0;
}

TEST(a_token_carries_its_claims_until_it_expires)
{
    AUTO_FREE char *token = mint((struct token_claims){1, true, 500});
    AUTO_FREE char *lasting = mint((struct token_claims){1, false, 0});
    struct token_claims claims;
    assert_int_equal(tokens_verify(tokens, token, 499, &claims, NULL), 0);
    assert_int_equal(claims.uid, 1);
    assert_true(claims.read_only);
    assert_false(passes(token, 500));
    assert_true(passes(lasting, UINT64_MAX));
}

TEST(no_changed_or_cut_token_passes)
{
    /* Root has a key too, so that a changed uid finds one. */
    free(mint((struct token_claims){0}));
    AUTO_FREE char *token = mint((struct token_claims){1, true, 500});
    for (char *at = token; *at; at++) {
        char original = *at;
        for (int value = 0; value < 128; value++) {
            *at = (char)value;
            AUTO_FREE char *changed = xstrdup(token);
            assert_int_equal(passes(changed, 1), value == original);
        }
        *at = original;
    }
}

TEST(revoking_ends_one_users_tokens_for_good)
{
    AUTO_FREE char *kept = mint((struct token_claims){.uid = 0});
    AUTO_FREE char *revoked = mint((struct token_claims){.uid = 1});
    assert_int_equal(tokens_revoke(tokens, 1, NULL), 0);
    AUTO_FREE char *fresh = mint((struct token_claims){.uid = 1});
    assert_true(passes(kept, 1));
    assert_false(passes(revoked, 1));
    assert_true(passes(fresh, 1));
}

TEST(keys_that_others_can_reach_are_refused)
{
    AUTO_FREE char *keys = xasprintf("%s/tokens", folder);
    assert_int_equal(chmod(keys, 0750), 0);
    struct tokens *second;
    assert_int_equal(tokens_open(&second, folder, NULL), -EPERM);
}

#define CASE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(other_sites_are_refused),    CASE(a_token_carries_its_claims_until_it_expires),
        CASE(no_changed_or_cut_token_passes),         CASE(revoking_ends_one_users_tokens_for_good),
        CASE(keys_that_others_can_reach_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
