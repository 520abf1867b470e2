#include "tests/unit/store/fixture.h"

#include "daemon/store/segment_table.h"
#include "util/map.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>

int fixture_set_up(void **state)
{
    struct fixture *fixture = xcalloc(1, sizeof *fixture);
    fixture->folder = xasprintf("%s/st-spy-store-XXXXXX", access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp");
    if (!mkdtemp(fixture->folder))
        return -1;
    fixture->path = xasprintf("%s/history.db", fixture->folder);
    fixture->options = (struct history_options){fixture->folder, RATE_HZ, HOUR_NS * 24 * 7, 1 << 30, "site=test"};
    fixture->workload = workload_new(1, 1000);
    *state = fixture;
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
    (void)status, (void)type, (void)position;
    return remove(path);
}

int remove_tree(const char *path)
{
    return nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

int fixture_tear_down(void **state)
{
    struct fixture *fixture = *state;
    close_store(fixture);
    int result = remove_tree(fixture->folder);
    workload_free(fixture->workload);
    profile_free(fixture->expected);
    free(fixture->folder);
    free(fixture->path);
    free(fixture);
    return result;
}

void close_store(struct fixture *fixture)
{
    store_close(fixture->store);
    fixture->store = NULL;
}

void reopen(struct fixture *fixture)
{
    close_store(fixture);
    struct error error;
    if (store_open(&fixture->store, &fixture->options, &error) < 0)
        fail_msg("%s", error.message);
}

void add_to_profile(struct profile *profile, const struct sample *sample)
{
    uint32_t stack = PROFILE_EMPTY_STACK;
    for (uint32_t i = 0; i < sample->frame_count; i++)
        stack = profile_stack_id(profile, stack, profile_frame_id(profile, sample->frames[i].frame));
    profile_add_sample(profile,
                       &(struct profile_sample){sample->time_ns, sample->weight, stack,
                                                profile_track_id(profile, &sample->track), sample->cpu, sample->flags});
}

uint64_t feed(struct fixture *fixture, const struct vm_info *vm, uint64_t from_ns, uint32_t seconds)
{
    uint64_t time_ns = from_ns;
    for (uint32_t second = 1; second <= seconds; second++) {
        for (; time_ns < from_ns + second * NS_PER_S; time_ns += NS_PER_S / fixture->options.rate_hz) {
            struct sample sample = workload_sample(fixture->workload, vm, time_ns);
            intake_add_sample(fixture->store->intake, &sample);
            if (fixture->expected)
                add_to_profile(fixture->expected, &sample);
        }
        if (second % 8 == 0 || second == seconds) {
            store_flush(fixture->store);
            while (store_shrink(fixture->store))
                continue;
        }
    }
    return time_ns;
}

void merge_all(struct fixture *fixture, enum segment_level level)
{
    struct database *database = store_lock(fixture->store, NULL);
    struct segments segments;
    segment_table_select(database, &(struct history_query){.to_ns = UINT64_MAX, .uid = ALICE}, &segments);
    ARRAY_FOREACH (segment, &segments.all) {
        struct packed_blocks blocks;
        struct merged_segment merged;
        segment_table_load(database, segment->row, UINT64_MAX, &blocks);
        assert_true(merge_segment(&blocks, level, &merged));
        segment_table_replace(database, segment->row, level, &merged);
        packed_blocks_free(&blocks);
        merged_segment_free(&merged);
    }
    ARRAY_FREE(&segments.all);
    assert_int_equal(store_unlock(fixture->store, NULL), 0);
}

struct profile *query(struct fixture *fixture, uint32_t uid, uint64_t from_ns, uint64_t to_ns,
                      enum history_detail detail)
{
    struct profile *profile = NULL;
    struct error error;
    struct history_query range = {.from_ns = from_ns, .to_ns = to_ns, .uid = uid};
    if (store_profile(fixture->store, &range, detail, &profile, &error) < 0)
        fail_msg("%s", error.message);
    return profile;
}

uint64_t total_weight(const struct profile *profile)
{
    uint64_t total = 0;
    ARRAY_FOREACH (sample, &profile->samples)
        total += sample->weight;
    return total;
}

uint64_t count_samples(struct fixture *fixture, uint32_t uid, uint64_t from_ns, uint64_t to_ns)
{
    struct profile *profile = query(fixture, uid, from_ns, to_ns, HISTORY_TOTALS);
    uint64_t total = total_weight(profile);
    profile_free(profile);
    return total;
}

struct history_status status_of(struct fixture *fixture, uint32_t uid)
{
    struct history_status status;
    store_status(fixture->store, uid, 0, &status);
    return status;
}

bool has_note(const struct profile *profile, const char *part)
{
    ARRAY_FOREACH (label, &profile->labels) {
        if (strcmp(label->key, HISTORY_NOTE) == 0 && strstr(label->value, part))
            return true;
    }
    return false;
}

/* Copies `source` into `common`, where equal things get equal ids, and adds its weights to `weights`. */
static void add_weights(struct map *weights, struct profile *common, const struct profile *source,
                        enum compared compared, int sign)
{
    AUTO_FREE uint32_t *frames = xcalloc(source->frames.count + 1, sizeof *frames);
    AUTO_FREE uint32_t *stacks = xcalloc(source->stacks.count, sizeof *stacks);
    for (size_t i = 0; i < source->frames.count; i++)
        frames[i] = profile_frame_id(common, &source->frames.items[i]);
    for (size_t i = 1; i < source->stacks.count; i++)
        stacks[i] =
            profile_stack_id(common, stacks[source->stacks.items[i].parent], frames[source->stacks.items[i].frame]);
    ARRAY_FOREACH (sample, &source->samples) {
        uint64_t identity[] = {stacks[sample->stack], profile_track_id(common, &source->tracks.items[sample->track]),
                               sample->flags, compared >= COMPARE_CPUS ? sample->cpu : 0,
                               compared >= COMPARE_TIMES ? sample->time_ns : 0};
        uint64_t key = hash_bytes(0, identity, sizeof identity);
        map_put(weights, key, map_get(weights, key) + sign * sample->weight);
    }
}

void assert_same_samples(struct profile *actual, const struct profile *expected, enum compared compared)
{
    assert_true(total_weight(expected) > 0);
    assert_int_equal(total_weight(actual), total_weight(expected));
    struct profile *common = profile_new_like(expected);
    struct map differences = {0};
    add_weights(&differences, common, expected, compared, 1);
    add_weights(&differences, common, actual, compared, -1);
    assert_int_equal(differences.count, 0);
    map_free(&differences);
    profile_free(common);
    profile_free(actual);
}

void mount_disk(const struct fixture *fixture, size_t bytes)
{
    AUTO_FREE char *options = xasprintf("size=%zu", bytes);
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("tmpfs", fixture->folder, "tmpfs", 0, options) < 0) {
        print_message("SKIPPED: mounting a small tmpfs needs root: %s\n", strerror(errno));
        skip();
    }
}

char *fill_disk(const struct fixture *fixture)
{
    char *path = xasprintf("%s/filler", fixture->folder);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
    static const char page[4096];
    while (write(fd, page, sizeof page) > 0)
        continue;
    assert_int_equal(errno, ENOSPC);
    return path;
}

void run_sql(const char *path, const char *sql)
{
    sqlite3 *connection;
    assert_int_equal(sqlite3_open(path, &connection), SQLITE_OK);
    if (sqlite3_exec(connection, sql, NULL, NULL, NULL) != SQLITE_OK)
        fail_msg("%s", sqlite3_errmsg(connection));
    sqlite3_close(connection);
}

struct buffer read_file(const char *path)
{
    struct buffer bytes = {0};
    AUTO_CLOSE int fd = open(path, O_RDONLY);
    assert_int_equal(buffer_read(&bytes, fd, 64 << 20), 0);
    return bytes;
}
