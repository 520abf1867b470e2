/* A store in a folder of its own, and ways to fill it and to compare what comes back. */
#pragma once

#include "daemon/store/merge.h"
#include "daemon/store/store.h"
#include "tests/unit/store/workload.h"
#include "tests/unit/unit.h"
#include "util/clock.h"

#define MINUTE_NS (60 * NS_PER_S)
#define HOUR_NS (3600 * NS_PER_S)
#define T0 (1700002800 * NS_PER_S) /* on the hour, and long ago */
#define PERIOD_NS (10 * NS_PER_MS)

enum {
    RATE_HZ = 100,
    ALICE = 1000,
    BOB = 1001,
};

struct fixture {
    char *folder, *path;
    struct history_options options;
    struct store *store;
    struct workload *workload;
    struct profile *expected; /* if it is set, feed() adds its samples here too */
};

int fixture_set_up(void **state);
int fixture_tear_down(void **state);

#define STORE_TEST(name)                                                                                               \
    static void name##_body(struct fixture *fixture);                                                                  \
    static void name(void **state)                                                                                     \
    {                                                                                                                  \
        name##_body(*state);                                                                                           \
    }                                                                                                                  \
    static void name##_body(struct fixture *fixture)
#define WITH_FIXTURE(name) cmocka_unit_test_setup_teardown(name, fixture_set_up, fixture_tear_down)

/* Closes the store if it is open, and opens it with the fixture's options. */
void reopen(struct fixture *fixture);
void close_store(struct fixture *fixture);

/* Records a busy VM, and flushes and shrinks as the daemon would. Returns the time at which it ends. */
uint64_t feed(struct fixture *fixture, const struct vm_info *vm, uint64_t from_ns, uint32_t seconds);

/* Merges all of Alice's samples into that level. */
void merge_all(struct fixture *fixture, enum segment_level level);

struct profile *query(struct fixture *fixture, uint32_t uid, uint64_t from_ns, uint64_t to_ns,
                      enum history_detail detail);
uint64_t count_samples(struct fixture *fixture, uint32_t uid, uint64_t from_ns, uint64_t to_ns);
struct history_status status_of(struct fixture *fixture, uint32_t uid);

void add_to_profile(struct profile *profile, const struct sample *sample);
uint64_t total_weight(const struct profile *profile);
bool has_note(const struct profile *profile, const char *part);

enum compared {
    COMPARE_STACKS, /* with tracks and flags */
    COMPARE_CPUS,
    COMPARE_TIMES,
};

/* Each level of `compared` includes those before it. Frees `actual`. */
void assert_same_samples(struct profile *actual, const struct profile *expected, enum compared compared);

/* Puts a disk over the folder, for this process alone, or skips the test. Unmount it before the test ends. */
void mount_disk(const struct fixture *fixture, size_t bytes);
/* Takes all the free room. Returns the path of the file that does, to free(). */
char *fill_disk(const struct fixture *fixture);

int remove_tree(const char *path);
void run_sql(const char *path, const char *sql);
struct buffer read_file(const char *path);
