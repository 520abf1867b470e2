#include "tests/unit/unit.h"

#include "daemon/options.h"
#include "util/clock.h"

#include <errno.h>
#include <sys/mman.h>

static struct options options;
static struct error error;

/* `flags` are split at spaces. Without `config`, there is no file. */
static int parse(const char *config, const char *flags)
{
    AUTO_CLOSE int fd = memfd_create("config", 0);
    assert_true(!config || write(fd, config, strlen(config)) >= 0);
    AUTO_FREE char *line =
        config ? xasprintf("st-spyd %s --config /dev/fd/%d", flags, fd) : xasprintf("st-spyd %s", flags);
    char *words[32], *rest;
    int count = 0;
    for (char *word = strtok_r(line, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        words[count++] = word;
    options_free(&options);
    return options_parse(&options, count, words, &error);
}

static void assert_refused(const char *config, const char *flags, const char *complaint)
{
    assert_int_equal(parse(config, flags), -EINVAL);
    if (!strstr(error.message, complaint))
        fail_msg("'%s' is not in '%s'", complaint, error.message);
}

static char *printed(void)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    options_print(&options, out);
    fclose(out);
    return text;
}

TEST(the_defaults_stay_on_loopback)
{
    assert_int_equal(parse(NULL, ""), 0);
    AUTO_FREE char *address = tcp_address_format(&options.address, NULL);
    assert_true(options.listens);
    assert_string_equal(address, "127.0.0.1:8710");
    assert_string_equal(options.socket, "/run/st-spy/st-spy.sock");
    assert_string_equal(options.state_dir, "/var/lib/st-spy");
    assert_int_equal(options.rate_hz, 99);
    assert_int_equal(options.retention_ns, NS_PER_S * 7 * 86400);
    assert_int_equal(options.max_store_bytes, 1 << 30);
}

TEST(beyond_loopback_needs_tls_or_a_waiver)
{
    assert_refused(NULL, "--listen 0.0.0.0:1", "--insecure-http");
    assert_refused(NULL, "--listen [::]:1", "--insecure-http");
    assert_refused("listen = 192.0.2.1:1", "", "--insecure-http");
    assert_refused(NULL, "--listen 0.0.0.0:1 --tls-cert a", "give both");
    static const char *const allowed[] = {"--listen 0.0.0.0:1 --insecure-http",
                                          "--listen 0.0.0.0:1 --tls-cert a --tls-key b",
                                          "--listen [::1]:1",
                                          "--listen :1",
                                          "--listen 127.9.9.9:1",
                                          "--listen=off"};
    for (size_t i = 0; i < COUNT_OF(allowed); i++)
        assert_int_equal(parse(NULL, allowed[i]), 0);
}

TEST(flags_override_the_file_and_add_to_its_labels)
{
    assert_int_equal(
        parse("rate = 49\nretention = 2h\nno-uprobes\nlabel = a=1", "--rate 19 --no-uprobes=false --label b=2"), 0);
    assert_int_equal(options.rate_hz, 19);
    assert_int_equal(options.retention_ns, 7200 * NS_PER_S);
    assert_false(options.engine.no_uprobes);
    assert_string_equal(options.labels.data, "a=1,b=2");
}

TEST(the_file_may_be_spelled_in_the_usual_ways)
{
    assert_int_equal(parse("state-dir = /a b#c\nlabel = k=v\nno-uprobes = true\nlisten = :9\n", ""), 0);
    assert_string_equal(options.state_dir, "/a b#c");
    AUTO_FREE char *expected = printed();
    const char *const spellings[] = {
        expected,
        "\xef\xbb\xbfstate-dir=/a b#c\r\n\r\nlabel=k=v\r\nno-uprobes\r\nlisten=9",
        "# comment\r; another\r  State_Dir:\t'/a b#c'  # why\rLABEL: \"k=v\"\rno_uprobes: Yes\rlisten : 9\r",
        "--state-dir /a b#c # why\n--label k=v\n--no-uprobes # why\n--listen :9\n",
        "state-dir\xc2\xa0=\xc2\xa0/a b#c \nlabel = k=v\t\nno-uprobes = on\nlisten = localhost:9\n",
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        assert_int_equal(parse(spellings[i], ""), 0);
        AUTO_FREE char *text = printed();
        assert_string_equal(text, expected);
    }
}

TEST(a_wrong_line_is_named)
{
    assert_refused("# one\r\n\r\nrat = 9", "", "line 3: there is no key 'rat'");
    assert_refused("rate = fast", "", "line 1: rate: 'fast'");
    assert_refused("rate = fast", "--rate 9", "line 1: rate");
    assert_refused("rate = 9\nrate = 8", "", "line 2: 'rate' is already set on line 1");
    assert_refused("rate =", "", "line 1: rate: needs a value");
    assert_refused("no-uprobes =", "", "line 1: no-uprobes");
    assert_refused("socket = \"/a", "", "line 1: the quote is not closed");
    assert_refused("socket = \"/a\" b", "", "line 1: there is more after");
    assert_refused("[daemon]", "", "line 1: this file has no sections");
    assert_refused("= 9", "", "line 1: the line has no key");
    assert_refused("config = other", "", "line 1: 'config' works only as a flag");
    assert_refused("max-store = 500", "", "give a unit");
    assert_refused("retention = 7", "", "give a unit");
}

TEST(a_wrong_flag_is_named)
{
    assert_refused(NULL, "--rat 9", "no flag '--rat'");
    assert_refused(NULL, "start", "no flag 'start'");
    assert_refused(NULL, "--socket --verbose", "--socket: needs a value");
    assert_refused(NULL, "--rate 10001", "from 1 to 10000");
    assert_refused(NULL, "--label a=1,b=2", "comma");
    assert_refused(NULL, "--label a", "KEY=VALUE");
    assert_refused(NULL, "--listen 127.0.0.1", "--listen:");
    assert_refused(NULL, "--allow-host a:80", "no scheme or port");
    assert_refused(NULL, "--config /nonexistent/st-spyd.conf", "cannot read the config file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_defaults_stay_on_loopback),
        cmocka_unit_test(beyond_loopback_needs_tls_or_a_waiver),
        cmocka_unit_test(flags_override_the_file_and_add_to_its_labels),
        cmocka_unit_test(the_file_may_be_spelled_in_the_usual_ways),
        cmocka_unit_test(a_wrong_line_is_named),
        cmocka_unit_test(a_wrong_flag_is_named),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    options_free(&options);
    return failures;
}
