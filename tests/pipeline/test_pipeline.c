/* Records that the ring once held go through the real engine, into recordings and into history. */
#include "tests/unit/unit.h"

#include "daemon/record/recordings.h"
#include "daemon/store/history.h"
#include "profile/format.h"
#include "tests/pipeline/player.h"
#include "tests/pipeline/tape.h"
#include "util/clock.h"

#include <fcntl.h>
#include <ftw.h>

static struct recording_source source = {.labels = "", .host = "here"};
static struct recordings *recordings;
static struct buffer expected; /* what the engine made of the records when they were new */

static int set_up(void **state)
{
    AUTO_FREE char *tape = xasprintf(TAPES "/%s.tape.gz", (char *)*state);
    AUTO_FREE char *folded = xasprintf(TAPES "/%s.folded", (char *)*state);
    AUTO_CLOSE int fd = open(folded, O_RDONLY | O_CLOEXEC);
    player_open(tape);
    source.accounts = accounts_new();
    recordings = recordings_new(&source, 60 * NS_PER_S);
    return buffer_read(&expected, fd, 1 << 20) < 0 ||
           engine_new(&source.engine, &(struct engine_options){.no_uprobes = true}, source.accounts, NULL, NULL) < 0 ||
           engine_start(source.engine, NULL) < 0;
}

static int tear_down(void **state __attribute__((unused)))
{
    recordings_free(recordings);
    engine_free(source.engine);
    player_close();
    accounts_free(source.accounts);
    buffer_free(&expected);
    return 0;
}

static struct recording *start(uint32_t rate_hz)
{
    struct recording *recording;
    struct target all = {.kind = TARGET_MATCHING, .caller.uid = getuid()};
    struct recording_options options = {.rate_hz = rate_hz};
    assert_int_equal(recordings_start(recordings, &recording, &all, &options, KEPT_BY_ID, NULL), 0);
    return recording;
}

static const struct profile *stop(struct recording *recording)
{
    recording_stop(recording, STOP_REQUEST);
    return recording_profile(recording);
}

static void assert_is_expected(const struct profile *profile)
{
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    struct format_options options = {.by = {.keys = {GROUP_PROCESS}, .count = 1}};
    assert_int_equal(format_write(format_by_name("raw", NULL), profile, &options, out, NULL), 0);
    fclose(out);
    assert_string_equal(text, expected.data);
}

/* So that a tape cannot be made anew from an engine that is already wrong. These follow from workload.st. */
TEST(the_expected_profile_has_the_calls_of_the_workload)
{
    static const char *const runs[] = {
        "Main>>main;Main>>count ",
        "Main>>main;Main>>ping:;Main>>pong:;Main>>ping:;Main>>pong:;",
        "Main>>allocate;Behavior>>new:;primitiveNewWithArg",
        "Main>>main;System class>>garbageCollect;[full GC];",
        "Process helper (priority 60);",
        "[] in Main>>help;Main>>count ",
        "_[k]",
    };
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        if (!strstr(expected.data, runs[i]))
            fail_msg("no stack has %s", runs[i]);
    }
}

TEST(records_that_come_one_by_one_give_the_known_profile)
{
    AUTO_RECORDING struct recording *recording = start(TAPE_RATE_HZ);
    player_play(1);
    assert_is_expected(stop(recording));
}

TEST(records_that_come_all_at_once_give_it_to_every_recording_at_its_own_rate)
{
    AUTO_RECORDING struct recording *first = start(TAPE_RATE_HZ);
    AUTO_RECORDING struct recording *slow = start(TAPE_RATE_HZ / 10);
    AUTO_RECORDING struct recording *second = start(TAPE_RATE_HZ);
    player_play(SIZE_MAX);
    assert_is_expected(stop(first));
    assert_is_expected(stop(second));
    /* Each of the VM's two threads is rounded by itself. */
    uint64_t tenth = profile_summarize(stop(first)).total / 10;
    assert_in_range(profile_summarize(stop(slow)).total, tenth - 1, tenth + 2);
}

static int remove_entry(const char *path, const struct stat *file __attribute__((unused)),
                        int kind __attribute__((unused)), struct FTW *walk __attribute__((unused)))
{
    return remove(path);
}

TEST(history_gives_the_known_profile_back)
{
    char folder[] = "/tmp/st-spy-pipeline-XXXXXX";
    struct history *history;
    struct history_options options = {mkdtemp(folder), TAPE_RATE_HZ, 3600 * NS_PER_S, 64 << 20, NULL};
    assert_int_equal(history_open(&history, &options, NULL), 0);
    engine_add_sink(source.engine, history_sink(history));
    player_play(64);
    engine_remove_sink(source.engine, history_sink(history));

    struct profile *profile;
    struct history_query query = {unix_ns() - 600 * NS_PER_S, unix_ns() + NS_PER_S, ALL_USERS, NULL, NULL, 0};
    assert_int_equal(history_profile(history, &query, HISTORY_TOTALS, &profile, NULL), 0);
    assert_is_expected(profile);
    profile_free(profile);
    history_close(history);
    assert_int_equal(nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}

#define CASE(test, tape)                                                                                               \
    {                                                                                                                  \
#test " (" tape ")", test, set_up, tear_down, tape                                                             \
    }
#define CASES(tape)                                                                                                    \
    CASE(the_expected_profile_has_the_calls_of_the_workload, tape),                                                    \
        CASE(records_that_come_one_by_one_give_the_known_profile, tape),                                               \
        CASE(records_that_come_all_at_once_give_it_to_every_recording_at_its_own_rate, tape),                          \
        CASE(history_gives_the_known_profile_back, tape)

int main(void)
{
    const struct CMUnitTest tests[] = {CASES("2023"), CASES("pharo-12")};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
