#include "daemon/host/jobs.h"
#include "tests/unit/unit.h"

#include <semaphore.h>
#include <unistd.h>

enum {
    STUCK_JOBS = 40
};

static sem_t released;
static _Atomic int started, finished;

static void stall(struct job *job __attribute__((unused)))
{
    started++;
    sem_wait(&released);
    finished++;
}

static void finish(struct job *job __attribute__((unused)))
{
    finished++;
}

/* The test's own time limit ends a wait that never does. */
static void wait_for(struct jobs *jobs, const _Atomic int *count, int goal)
{
    for (; *count < goal; usleep(1000))
        jobs_check(jobs);
}

TEST(one_users_stuck_jobs_hold_up_only_their_own)
{
    struct accounts *accounts = accounts_new();
    struct jobs *jobs = jobs_new();
    struct job stuck[STUCK_JOBS], others = {.run = finish, .account = account_of(accounts, 2)};
    for (int i = 0; i < STUCK_JOBS; i++) {
        stuck[i] = (struct job){.run = stall, .account = account_of(accounts, 1)};
        jobs_submit(jobs, &stuck[i]);
    }
    wait_for(jobs, &started, 16);
    assert_false(jobs_check(jobs));

    jobs_submit(jobs, &others);
    wait_for(jobs, &finished, 1);
    assert_int_equal(started, 16);

    for (int i = 0; i < STUCK_JOBS; i++)
        sem_post(&released);
    assert_true(jobs_free(jobs));
    assert_int_equal(finished, STUCK_JOBS + 1);
    assert_int_equal(account_used(account_of(accounts, 1), RESOURCE_JOB_THREADS), 0);
    accounts_free(accounts);
}

struct numbered_job {
    struct job job;
    _Atomic int place;
};

static void note_place(struct job *job)
{
    ((struct numbered_job *)job)->place = finished++;
}

TEST(urgent_jobs_go_first_and_keep_their_order)
{
    struct accounts *accounts = accounts_new();
    accounts_edit_limit(accounts, RESOURCE_JOB_THREADS)->per_user = 1;
    struct jobs *jobs = jobs_new();
    struct job stuck = {.run = stall, .account = account_of(accounts, 1)};
    started = finished = 0;
    jobs_submit(jobs, &stuck);
    wait_for(jobs, &started, 1);

    struct numbered_job waiting[4];
    for (int i = 0; i < 4; i++) {
        waiting[i].job = (struct job){.run = note_place, .account = stuck.account, .is_urgent = i % 2};
        jobs_submit(jobs, &waiting[i].job);
    }
    sem_post(&released);
    assert_true(jobs_free(jobs));
    const int expected_places[] = {3, 1, 4, 2};
    for (int i = 0; i < 4; i++)
        assert_int_equal(waiting[i].place, expected_places[i]);
    accounts_free(accounts);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(one_users_stuck_jobs_hold_up_only_their_own),
                                       cmocka_unit_test(urgent_jobs_go_first_and_keep_their_order)};
    sem_init(&released, 0, 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
