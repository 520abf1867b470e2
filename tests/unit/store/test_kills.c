/* A writer is killed at a random moment, 100 times, while it opens, flushes, merges or drops. */
#include "tests/unit/store/fixture.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum {
    KILLS = 100,
    KILLS_FOR_EACH_STORE = 25,
    FLUSH_SECONDS = 2,
};

struct progress {
    _Atomic uint32_t flushes;
};

static void write_until_killed(struct fixture *fixture, uint32_t round, struct progress *progress)
{
    alarm(60);
    if (store_open(&fixture->store, &fixture->options, NULL) < 0)
        _exit(1);
    struct vm_info vm = workload_vm(round, ALICE, T0 + round * HOUR_NS);
    for (uint64_t time_ns = vm.started_ns;;) {
        for (int i = 0; i < FLUSH_SECONDS * RATE_HZ; i++, time_ns += PERIOD_NS) {
            struct sample sample = workload_sample(fixture->workload, &vm, time_ns);
            intake_add_sample(fixture->store->intake, &sample);
        }
        if (!store_flush(fixture->store))
            _exit(1);
        progress->flushes++;
        while (store_shrink(fixture->store))
            continue;
    }
}

/* Waiting for a number of flushes first makes the amount written the same on a slow and a quick machine. */
static uint32_t run_and_kill(struct fixture *fixture, uint32_t round, uint32_t flushes, uint32_t delay_us)
{
    struct progress *progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(progress, MAP_FAILED);
    pid_t writer = fork();
    assert_true(writer >= 0);
    if (writer == 0)
        write_until_killed(fixture, round, progress);
    int status;
    while (progress->flushes < flushes) {
        assert_int_equal(waitpid(writer, &status, WNOHANG), 0);
        usleep(100);
    }
    usleep(delay_us);
    kill(writer, SIGKILL);
    assert_int_equal(waitpid(writer, &status, 0), writer);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    flushes = progress->flushes;
    munmap(progress, sizeof *progress);
    return flushes;
}

/* Returns how many samples of this round there are. */
static uint64_t check_round(struct fixture *fixture, uint32_t round, uint32_t flushes)
{
    const uint64_t flush_samples = (uint64_t)FLUSH_SECONDS * RATE_HZ;
    struct profile *profile;
    struct history_query range = {.from_ns = T0 + round * HOUR_NS, .to_ns = UINT64_MAX, .uid = ALICE};
    if (store_profile(fixture->store, &range, HISTORY_TOTALS, &profile, NULL) < 0) {
        assert_int_equal(flushes, 0);
        return 0;
    }
    uint64_t samples = total_weight(profile);
    profile_free(profile);
    /* The last flush may have been committed and not yet counted. */
    assert_in_range(samples, flushes * flush_samples, (flushes + 1) * flush_samples);
    assert_int_equal(samples % flush_samples, 0);
    return samples;
}

STORE_TEST(all_that_was_flushed_survives)
{
    fixture->options.max_bytes = HISTORY_MIN_BYTES;
    uint64_t seed = 3, written[KILLS] = {0};
    uint32_t rounds_with_windows = 0;
    for (uint32_t round = 0; round < KILLS; round++) {
        uint32_t first_round = round - round % KILLS_FOR_EACH_STORE;
        if (round == first_round)
            unlink(fixture->path);
        bool is_early = round % 5 == 0; /* while it makes or opens the store */
        uint32_t flushes =
            run_and_kill(fixture, round, is_early ? 0 : next_random(&seed) % 60, next_random(&seed) % 4000);

        reopen(fixture);
        written[round] = check_round(fixture, round, flushes);
        struct history_status status = status_of(fixture, ALICE);
        assert_int_equal(status.state, HISTORY_OK);
        uint64_t expected = 0;
        for (uint32_t earlier = first_round; earlier <= round; earlier++) {
            if (T0 + earlier * HOUR_NS >= status.oldest_ns)
                expected += written[earlier];
        }
        assert_int_equal(status.samples, expected);
        if (round == first_round + KILLS_FOR_EACH_STORE - 1) {
            assert_int_equal(count_samples(fixture, ALICE, 0, UINT64_MAX), expected);
            assert_int_equal(status_of(fixture, ALICE).state, HISTORY_OK);
        }
        rounds_with_windows += status.oldest_exact_ns > status.oldest_ns;
        close_store(fixture);
    }
    assert_true(rounds_with_windows > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {WITH_FIXTURE(all_that_was_flushed_survives)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
