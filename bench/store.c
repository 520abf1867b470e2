/* Fills a store with generated samples, and times what an operator would ask of it.
 * Usage: bench-store FOLDER [MINUTES [VMS]]   The folder must be empty. It exits with 1 if a target is missed. */
#include "daemon/store/store.h"
#include "daemon/store/methods.h"
#include "profile/format.h"
#include "tests/unit/store/workload.h"
#include "tests/unit/symbolize/given_sources.h"
#include "util/clock.h"
#include "util/map.h"

#include <malloc.h>
#include <sys/resource.h>

#define HOUR_NS (3600 * NS_PER_S)
#define START_NS (1700002800 * NS_PER_S)

enum {
    RATE_HZ = 99,
    FLUSH_SAMPLES = 8 * RATE_HZ,
    BATCH_SAMPLES = 24, /* of one VM, between two readings of the clock */
    METHODS = 4000,
    REPEAT_FLUSHES = 25,
    MAX_DEPTH = 512,
    DAY_MINUTES = 24 * 60,
    PAGE_POINTS = 900,
    TIMELINE_RUNS = 20,
};

struct setting {
    const char *name;
    bool repeats; /* the same 200 s over and over, which keeps the call tree within its limit */
    uint64_t minutes, vm_count;
};

static void check(int result, const struct error *error)
{
    if (result < 0) {
        log_error("%s", error->message);
        exit(1);
    }
}

static double seconds_since(uint64_t start_ns, clockid_t clock)
{
    return (double)(clock_ns(clock) - start_ns) / NS_PER_S;
}

/* Returns the CPU seconds that the store took, without those of the generator. */
static double record_batch(struct store *store, struct workload *workload, const struct vm_info *vm, uint64_t first)
{
    static struct {
        struct sample sample;
        struct sample_frame frames[MAX_DEPTH];
        struct profile_frame details[MAX_DEPTH];
    } batch[BATCH_SAMPLES];
    for (size_t i = 0; i < BATCH_SAMPLES; i++) {
        struct sample *sample = &batch[i].sample;
        *sample = workload_sample(workload, vm, START_NS + (first + i) * NS_PER_S / RATE_HZ);
        for (uint32_t level = 0; level < sample->frame_count; level++) {
            batch[i].frames[level] = sample->frames[level];
            batch[i].details[level] = *sample->frames[level].frame;
            batch[i].frames[level].frame = &batch[i].details[level];
        }
        sample->frames = batch[i].frames;
    }
    uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    bool is_urgent = false;
    for (size_t i = 0; i < BATCH_SAMPLES; i++)
        is_urgent = intake_add_sample(store->intake, &batch[i].sample);
    if (is_urgent)
        store_flush(store);
    return seconds_since(start_ns, CLOCK_THREAD_CPUTIME_ID);
}

/* One reading a second, in which every counter has moved. */
static void record_counters(struct store *store, struct vm_info *vm, uint64_t second)
{
    vm->counters =
        (struct counter_reading){.time_ns = START_NS + second * NS_PER_S, .known = (1u << COUNTER_COUNT) - 1};
    for (int i = 0; i < COUNTER_COUNT; i++)
        vm->counters.values[i] = second * 1000 + hash_word(second, i) % 1000;
    intake_add_counters(store->intake, vm);
}

static struct workload *new_workload(struct given_sources *given)
{
    struct workload *workload = workload_new(1, METHODS);
    workload_add_details(workload, given->sources);
    return workload;
}

static void fill(struct store *store, const struct setting *setting, struct given_sources *given)
{
    struct workload *workload = new_workload(given);
    uint64_t count = setting->minutes * 60 * RATE_HZ;
    double sink_s = 0, flush_s = 0;
    size_t heap_before = mallinfo2().uordblks, most_heap = 0;
    for (uint64_t first = 0; first < count; first += BATCH_SAMPLES) {
        for (uint32_t pid = 1; pid <= setting->vm_count; pid++) {
            struct vm_info vm = workload_vm(pid, 0, START_NS);
            sink_s += record_batch(store, workload, &vm, first);
            if (first % RATE_HZ < BATCH_SAMPLES)
                record_counters(store, &vm, first / RATE_HZ);
        }
        uint64_t done = first + BATCH_SAMPLES;
        if (done % FLUSH_SAMPLES)
            continue;
        methods_await(intake_methods(store->intake), ALL_USERS, monotonic_ns() + 60 * NS_PER_S);
        uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        store_flush(store);
        store_expire(store, START_NS + first * NS_PER_S / RATE_HZ - store->retention_ns);
        while (store_shrink(store))
            continue;
        flush_s += seconds_since(start_ns, CLOCK_THREAD_CPUTIME_ID);
        struct mallinfo2 heap = mallinfo2();
        most_heap = heap.uordblks + heap.hblkhd > most_heap ? heap.uordblks + heap.hblkhd : most_heap;
        if (setting->repeats && done / FLUSH_SAMPLES % REPEAT_FLUSHES == 0) {
            workload_free(workload);
            workload = new_workload(given);
        }
    }
    workload_free(workload);

    struct history_status status;
    store_status(store, ALL_USERS, 0, &status);
    if (status.dropped_samples)
        printf("%llu samples were dropped\n", (unsigned long long)status.dropped_samples);
    double samples = (double)status.samples;
    printf("%s stacks: %.0f samples, %.2f bytes each; CPU for each: %.2f us in the sink, %.2f us to write; heap %.1f "
           "MiB\n",
           setting->name, samples, (double)status.file_bytes / samples, 1e6 * sink_s / samples, 1e6 * flush_s / samples,
           (double)(most_heap - heap_before) / (1 << 20));
}

static bool time_flamegraph(struct store *store, const char *name, struct history_query query, double limit_s)
{
    struct error error;
    struct profile *profile;
    FILE *out = tmpfile();
    if (!out)
        return false;
    uint64_t start_ns = monotonic_ns(), cpu_start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    check(store_profile(store, &query, HISTORY_TOTALS, &profile, &error), &error);
    double query_s = seconds_since(start_ns, CLOCK_MONOTONIC);
    check(format_write(format_by_name("flamegraph", NULL), profile, &(struct format_options){.details = query.details},
                       out, &error),
          &error);
    double total_s = seconds_since(start_ns, CLOCK_MONOTONIC);
    printf("  %s flamegraph: %.2f s (target %.0f s; the query %.2f s; CPU in all %.2f s); %zu nodes, %s\n", name,
           total_s, limit_s, query_s, seconds_since(cpu_start_ns, CLOCK_THREAD_CPUTIME_ID), profile->stacks.count,
           profile->labels.count ? "thinned" : "exact");
    fclose(out);
    profile_free(profile);
    return total_s < limit_s;
}

/* As the page asks for it. Its window ends at no round time, so both ends cut a segment. */
static void time_timeline(struct store *store, uint64_t end_ns, uint64_t hours)
{
    struct history_query query = {.to_ns = end_ns - 1500 * NS_PER_MS};
    query.from_ns = query.to_ns - hours * HOUR_NS;
    uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < TIMELINE_RUNS; i++) {
        struct error error;
        struct history_timeline timeline;
        check(store_timeline(store, &query, PAGE_POINTS, &timeline, &error), &error);
        history_timeline_free(&timeline);
    }
    printf("  timeline of %llu h: %.1f ms of CPU\n", (unsigned long long)hours,
           1e3 * seconds_since(start_ns, CLOCK_THREAD_CPUTIME_ID) / TIMELINE_RUNS);
}

static bool run(const char *folder, const struct setting *setting)
{
    struct error error;
    struct store *store;
    AUTO_FREE char *state_dir = xasprintf("%s/%s", folder, setting->name);
    if (access(state_dir, F_OK) == 0)
        check(error_set(&error, -1, "%s exists; name an empty folder", state_dir), &error);
    check(store_open(&store, &(struct history_options){state_dir, RATE_HZ, HOUR_NS * 24 * 7, 1 << 30, NULL}, &error),
          &error);
    struct given_sources *given = given_sources_new(workload_list);
    fill(store, setting, given);
    uint64_t middle_ns = START_NS + setting->minutes / 120 * HOUR_NS;
    struct history_query hour = {.from_ns = middle_ns, .to_ns = middle_ns + HOUR_NS};
    struct history_query all = {.from_ns = START_NS, .to_ns = START_NS + setting->minutes * 60 * NS_PER_S};
    bool has_passed = time_flamegraph(store, "an hour's", hour, 1);
    has_passed &= time_flamegraph(store, "the whole range's", all, 5);
    hour.details = all.details = DETAIL_ALL;
    has_passed &= time_flamegraph(store, "with all details, an hour's", hour, 3);
    has_passed &= time_flamegraph(store, "with all details, the whole range's", all, 30);
    static const uint64_t hours[] = {1, 6, 24, 168};
    for (size_t i = 0; i < COUNT_OF(hours); i++)
        time_timeline(store, START_NS + setting->minutes * 60 * NS_PER_S, hours[i]);
    store_close(store);
    given_sources_free(given);
    return has_passed;
}

int main(int argc, char **argv)
{
    uint64_t minutes = argc > 2 ? strtoull(argv[2], NULL, 10) : DAY_MINUTES,
             vm_count = argc > 3 ? strtoull(argv[3], NULL, 10) : 1;
    if (argc < 2 || argc > 4 || !minutes || !vm_count) {
        log_error("usage: bench-store FOLDER [MINUTES [VMS]]");
        return 2;
    }
    bool has_passed = run(argv[1], &(struct setting){"varied", false, minutes, vm_count});
    has_passed &= run(argv[1], &(struct setting){"repeating", true, minutes, vm_count});
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("peak resident memory, with the queries: %ld MiB\n", usage.ru_maxrss >> 10);
    /* The targets are for a day of one VM. */
    return has_passed || minutes != DAY_MINUTES || vm_count != 1 ? 0 : 1;
}
