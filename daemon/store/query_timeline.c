/* The timeline. Where a range holds much, buckets of a minute or more are made from one row for each segment, so a
 * week is quick. */
#include "daemon/host/clock.h"
#include "daemon/model/counters/figures.h"
#include "daemon/store/counter_table.h"
#include "daemon/store/store.h"

#include <errno.h>

#define MINUTE_NS (60 * NS_PER_S)
#define DAY_NS (86400 * NS_PER_S)

/* Up to this much time in segments, of all VMs together, a range is read by the second. */
#define MAX_DETAILED_NS (4 * 60 * MINUTE_NS)

struct vm_load {
    int64_t row;
    double cpu_seconds;
};

/* Where the buckets lie in steady time. One in a time that the wall clock skipped is empty. */
struct axis {
    const struct clock_map *clock;
    uint32_t count;
    uint64_t *edges_ns; /* count + 1 */
    bool is_detailed;
};

/* The buckets of one or more VMs while they are being filled. */
struct tally {
    struct history_bucket *buckets;
    struct spans known[COUNTER_COUNT];
};

/* Where a segment goes. Those that want it in the same detail share one decoding. */
struct use {
    const struct axis *axis;
    struct tally *tally;
};

/* The first bucket that ends after that time, or `count`. */
static uint32_t bucket_from(const struct axis *axis, uint64_t time_ns)
{
    uint32_t low = 0;
    for (uint32_t high = axis->count; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (axis->edges_ns[middle + 1] > time_ns)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static struct span part_in(const struct axis *axis, uint32_t index, struct span span)
{
    return span_overlap(span, (struct span){axis->edges_ns[index], axis->edges_ns[index + 1]});
}

/* Whether the bucket exists, and starts before the span ends. */
static bool reaches(const struct axis *axis, uint32_t index, struct span span)
{
    return index < axis->count && axis->edges_ns[index] < span.end_ns;
}

static struct span span_of(const struct segment *segment)
{
    return (struct span){segment->span.start_ns, segment->span.end_ns};
}

static struct span extent_of(const struct axis *axis)
{
    return (struct span){axis->edges_ns[0], axis->edges_ns[axis->count]};
}

static bool is_detail_affordable(const struct axis *axis, const struct segments *segments)
{
    uint64_t sum_ns = 0;
    ARRAY_FOREACH (segment, &segments->all)
        sum_ns += segment->level == LEVEL_EXACT ? span_length(span_overlap(span_of(segment), extent_of(axis))) : 0;
    ARRAY_FOREACH (segment, &segments->counters)
        sum_ns += segment->level == LEVEL_EXACT ? span_length(span_overlap(span_of(segment), extent_of(axis))) : 0;
    return sum_ns <= MAX_DETAILED_NS;
}

/* The ends of the axis need not be round, so a segment that they cut is always read by the second. */
static bool is_read_by_minute(const struct axis *axis, const struct segment *segment)
{
    bool is_cut = span_length(span_overlap(span_of(segment), extent_of(axis))) < span_length(span_of(segment));
    return segment->level != LEVEL_EXACT || (!axis->is_detailed && !is_cut);
}

static uint64_t buckets_needed(const struct history_query *query, uint64_t bucket_ns)
{
    return (query->to_ns - 1) / bucket_ns - query->from_ns / bucket_ns + 1;
}

static uint64_t choose_bucket(const struct history_query *query, uint32_t max_buckets)
{
    static const uint32_t round_seconds[] = {1,   2,   5,    10,   15,   30,    60,    120,  300,
                                             600, 900, 1800, 3600, 7200, 10800, 21600, 43200};
    for (size_t i = 0; i < COUNT_OF(round_seconds); i++) {
        if (buckets_needed(query, round_seconds[i] * NS_PER_S) <= max_buckets)
            return round_seconds[i] * NS_PER_S;
    }
    uint64_t bucket_ns = DAY_NS;
    while (buckets_needed(query, bucket_ns) > max_buckets)
        bucket_ns *= 2;
    return bucket_ns;
}

static int compare_loads(const void *left, const void *right)
{
    double a = ((const struct vm_load *)left)->cpu_seconds, b = ((const struct vm_load *)right)->cpu_seconds;
    return (a < b) - (a > b);
}

static void add_series(struct history_timeline *timeline, const struct vm_info *vm)
{
    struct history_series series = {.pid = vm->pid, .buckets = xcalloc(timeline->bucket_count, sizeof *series.buckets)};
    memcpy(series.vm_id, vm->id, sizeof series.vm_id);
    memcpy(series.image, vm->image, sizeof series.image);
    ARRAY_PUSH(&timeline->series, series);
}

/* Gives a series to each of the busiest VMs, and one to all the others. `series_by_vm` gets their indexes + 1. */
static void make_series(struct database *database, const struct segments *segments, struct history_timeline *timeline,
                        struct map *series_by_vm)
{
    ARRAY(struct vm_load) loads = {0};
    ARRAY_RESERVE(&loads, segments->vm_count + 1);
    ARRAY_FOREACH (segment, &segments->all) {
        if (!map_get(series_by_vm, segment->vm)) {
            ARRAY_PUSH(&loads, (struct vm_load){.row = segment->vm});
            map_put(series_by_vm, segment->vm, loads.count);
        }
        loads.items[map_get(series_by_vm, segment->vm) - 1].cpu_seconds +=
            (double)segment->span.samples / segment->rate_hz;
    }
    ARRAY_FOREACH (segment, &segments->counters) {
        if (!map_get(series_by_vm, segment->vm)) {
            ARRAY_PUSH(&loads, (struct vm_load){.row = segment->vm});
            map_put(series_by_vm, segment->vm, loads.count);
        }
    }
    qsort(loads.items, loads.count, sizeof *loads.items, compare_loads);
    for (size_t i = 0; i < loads.count; i++) {
        if (i <= HISTORY_MAX_SERIES) {
            struct history_vm vm = {0};
            if (i < HISTORY_MAX_SERIES)
                vm_table_read(database, loads.items[i].row, &vm);
            add_series(timeline, &vm.info);
        }
        map_put(series_by_vm, loads.items[i].row, timeline->series.count);
    }
    ARRAY_FREE(&loads);
}

/* If an activity slot is wider than a bucket, its samples are spread evenly over the part of it that the segment
 * covers. */
static void add_slot(const struct axis *axis, struct history_bucket *buckets, const struct segment *segment,
                     const struct activity_slot *slot, uint64_t slot_ns)
{
    struct span span =
        span_overlap((struct span){slot->index * slot_ns, (slot->index + 1) * slot_ns}, span_of(segment));
    if (!span_length(span))
        return;
    for (uint32_t index = bucket_from(axis, span.start_ns); reaches(axis, index, span); index++) {
        double seconds_a_sample =
            (double)span_length(part_in(axis, index, span)) / (double)span_length(span) / segment->rate_hz;
        buckets[index].cpu_seconds += seconds_a_sample * (double)slot->samples;
        buckets[index].gc_seconds += seconds_a_sample * (double)slot->gc_samples;
    }
}

/* The first use's axis spans those of the others. */
static void add_samples(struct database *database, const struct segment *segment, const struct use *uses, size_t count)
{
    struct activity activity = {0};
    uint64_t slot_ns = is_read_by_minute(uses->axis, segment) ? MINUTE_NS : NS_PER_S;
    /* A second that an end of the axis cuts may have samples in the block beyond that end. */
    struct span extent = extent_of(uses->axis);
    if (slot_ns == MINUTE_NS)
        segment_table_load_minutes(database, segment->row, &activity);
    else
        segment_table_load_seconds(database, segment->row, extent.start_ns - extent.start_ns % NS_PER_S,
                                   extent.end_ns + NS_PER_S, &activity);
    for (const struct use *use = uses; use < uses + count; use++) {
        ARRAY_FOREACH (slot, &activity.slots)
            add_slot(use->axis, use->tally->buckets, segment, slot, slot_ns);
    }
    ARRAY_FREE(&activity.slots);
}

static void add_figures(const struct use *use, struct span span, const struct counter_figures *figures)
{
    for (uint32_t index = bucket_from(use->axis, span.start_ns); reaches(use->axis, index, span); index++) {
        double seconds = (double)span_length(part_in(use->axis, index, span)) / NS_PER_S;
        for (int counter = 0; counter < COUNTER_COUNT; counter++)
            use->tally->buckets[index].integrals[counter] += figures->values[counter] * seconds;
    }
}

static void add_counters(struct database *database, const struct segment *segment, const struct use *uses, size_t count)
{
    struct readings readings = {0};
    counter_table_load(database, segment, is_read_by_minute(uses->axis, segment), &readings);
    struct span known[COUNTER_COUNT] = {0};
    for (size_t i = 1; i < readings.all.count; i++) {
        const struct counter_reading *before = &readings.all.items[i - 1], *after = before + 1;
        struct counter_figures figures = counter_figures_between(before, after);
        struct span span = {before->time_ns, after->time_ns};
        for (int counter = 0; counter < COUNTER_COUNT; counter++) {
            if (figures.known >> counter & 1)
                known[counter] = (struct span){known[counter].start_ns ?: span.start_ns, span.end_ns};
        }
        for (const struct use *use = uses; use < uses + count; use++)
            add_figures(use, span, &figures);
    }
    for (const struct use *use = uses; use < uses + count; use++) {
        for (int counter = 0; counter < COUNTER_COUNT; counter++)
            spans_add(&use->tally->known[counter], known[counter]);
    }
    ARRAY_FREE(&readings.all);
}

static void add_dumps(struct database *database, const struct axis *axis, struct tally *tally,
                      const struct segment *segment)
{
    AUTO_ROWS sqlite3_stmt *rows = database_query(
        database, "SELECT start_ns FROM blocks WHERE segment = ? ORDER BY sequence", SQL_VALUES(SQL_INT(segment->row)));
    while (database_next(database, rows)) {
        uint64_t time_ns = column_number(rows, 0), index = bucket_from(axis, time_ns);
        uint64_t dump_ns = clock_map_to_unix(axis->clock, time_ns);
        if (time_ns >= axis->edges_ns[0] && index < axis->count && dump_ns > tally->buckets[index].dump_ns)
            tally->buckets[index].dump_ns = dump_ns;
    }
}

static bool has_counters(const struct history_series *series, uint32_t bucket_count)
{
    for (uint32_t i = 0; i < bucket_count; i++) {
        for (int counter = 0; counter < COUNTER_COUNT; counter++) {
            if (series->buckets[i].known_s[counter] > 0)
                return true;
        }
    }
    return false;
}

static double total_of(const struct history_series *series, uint32_t bucket_count)
{
    double total = 0;
    for (uint32_t i = 0; i < bucket_count; i++)
        total += series->buckets[i].cpu_seconds;
    return total;
}

/* Sorts the series again and drops empty ones: make_series() ranked them by whole segments, which reach past the
 * range. */
static void order_series(struct history_timeline *timeline)
{
    struct vm_load loads[HISTORY_MAX_SERIES + 1];
    size_t count = timeline->series.count;
    for (size_t i = 0; i < count; i++)
        loads[i] = (struct vm_load){(int64_t)i, total_of(&timeline->series.items[i], timeline->bucket_count)};
    qsort(loads, count < HISTORY_MAX_SERIES ? count : HISTORY_MAX_SERIES, sizeof *loads, compare_loads);

    AUTO_FREE struct history_series *unordered = timeline->series.items;
    memset(&timeline->series, 0, sizeof timeline->series);
    for (size_t i = 0; i < count; i++) {
        if (loads[i].cpu_seconds > 0 || has_counters(&unordered[loads[i].row], timeline->bucket_count))
            ARRAY_PUSH(&timeline->series, unordered[loads[i].row]);
        else
            free(unordered[loads[i].row].buckets);
    }
}

static void join_tally(const struct axis *axis, struct tally *sum, const struct tally *added)
{
    for (uint32_t i = 0; i < axis->count; i++) {
        sum->buckets[i].cpu_seconds += added->buckets[i].cpu_seconds;
        sum->buckets[i].gc_seconds += added->buckets[i].gc_seconds;
        for (int counter = 0; counter < COUNTER_COUNT; counter++)
            sum->buckets[i].integrals[counter] += added->buckets[i].integrals[counter];
    }
    for (int counter = 0; counter < COUNTER_COUNT; counter++) {
        ARRAY_FOREACH (span, &added->known[counter].all)
            spans_add(&sum->known[counter], *span);
    }
}

/* A moment counts once, however many VMs ran. So a mean sums the VMs that ran side by side, and averages those that ran
 * one after another. */
static void finish_tally(const struct axis *axis, struct tally *tally)
{
    for (int counter = 0; counter < COUNTER_COUNT; counter++) {
        spans_tidy(&tally->known[counter]);
        ARRAY_FOREACH (span, &tally->known[counter].all) {
            for (uint32_t index = bucket_from(axis, span->start_ns); reaches(axis, index, *span); index++)
                tally->buckets[index].known_s[counter] += (float)span_length(part_in(axis, index, *span)) / NS_PER_S;
        }
        spans_free(&tally->known[counter]);
    }
}

static void add_segment(struct database *database, const struct segment *segment, __typeof__(add_samples) *add,
                        struct use buckets, struct use range)
{
    bool is_in_range = span_length(span_overlap(span_of(segment), extent_of(range.axis))) > 0;
    bool is_shared = is_in_range && is_read_by_minute(buckets.axis, segment) == is_read_by_minute(range.axis, segment);
    add(database, segment, (struct use[]){buckets, range}, is_shared ? 2 : 1);
    if (is_in_range && !is_shared)
        add(database, segment, &range, 1);
}

/* Each segment goes into the range, and into the tally whose index + 1 `tally_by_vm` has for its VM. */
static int add_segments(struct store *store, uint64_t *generation, const struct axis *axis,
                        const struct segments *segments, struct tally *tallies, const struct map *tally_by_vm,
                        struct use range, struct error *error)
{
    const struct {
        const struct segment *segments;
        size_t count;
        __typeof__(add_samples) *add; /* NULL for dumps, of which the range has no need */
    } kinds[] = {{segments->all.items, segments->all.count, add_samples},
                 {segments->counters.items, segments->counters.count, add_counters},
                 {segments->dumps.items, segments->dumps.count, NULL}};
    int result = 0;
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        for (size_t i = 0; result == 0 && i < kinds[kind].count; i++) {
            const struct segment *segment = &kinds[kind].segments[i];
            size_t place = map_get(tally_by_vm, segment->vm);
            if (!place || !span_length(span_overlap(span_of(segment), extent_of(axis))))
                continue;
            struct database *database = store_lock(store, generation);
            if (kinds[kind].add)
                add_segment(database, segment, kinds[kind].add, (struct use){axis, &tallies[place - 1]}, range);
            else
                add_dumps(database, axis, &tallies[place - 1], segment);
            result = store_unlock(store, error);
        }
    }
    return result;
}

static int fill_timeline(struct store *store, uint64_t *generation, const struct axis *axis, const struct axis *range,
                         const struct segments *segments, struct history_timeline *timeline, struct error *error)
{
    struct map series_by_vm = {0};
    make_series(store_lock(store, generation), segments, timeline, &series_by_vm);
    int result = store_unlock(store, error);
    AUTO_FREE struct tally *tallies = xcalloc(timeline->series.count + 1, sizeof *tallies);
    for (size_t i = 0; i < timeline->series.count; i++)
        tallies[i].buckets = timeline->series.items[i].buckets;
    struct tally in_range = {.buckets = &timeline->range};
    result = result
                 ?: add_segments(store, generation, axis, segments, tallies, &series_by_vm,
                                 (struct use){range, &in_range}, error);
    finish_tally(range, &in_range);
    map_free(&series_by_vm);

    struct tally sums = {.buckets = timeline->sums = xcalloc(axis->count, sizeof *timeline->sums)};
    for (size_t i = 0; i < timeline->series.count; i++) {
        join_tally(axis, &sums, &tallies[i]);
        finish_tally(axis, &tallies[i]);
    }
    finish_tally(axis, &sums);
    order_series(timeline);
    return result;
}

/* As in a profile, what is past the retention is left out, even while it is still on disk. */
static uint64_t edge_at(const struct clock_map *clock, uint64_t unix_ns, uint64_t cutoff_ns)
{
    return later_of(clock_map_from_unix(clock, unix_ns), cutoff_ns);
}

int store_timeline(struct store *store, const struct history_query *query, uint32_t max_buckets,
                   struct history_timeline *timeline, struct error *error)
{
    *timeline = (struct history_timeline){0};
    if (max_buckets < 2 || max_buckets > HISTORY_MAX_BUCKETS)
        return error_set(error, -EINVAL, "a timeline has from 2 to %d buckets", HISTORY_MAX_BUCKETS);
    if (query->from_ns >= query->to_ns || query->to_ns > INT64_MAX)
        return error_set(error, -EINVAL, "the range must end after it starts, and before the year 2262");
    timeline->bucket_ns = choose_bucket(query, max_buckets);
    timeline->bucket_count = buckets_needed(query, timeline->bucket_ns);
    timeline->start_ns = query->from_ns - query->from_ns % timeline->bucket_ns;
    AUTO_FREE struct clock_state *clock = clock_copy();
    uint64_t cutoff_ns = watch_cutoff_ns(&store->watch);
    AUTO_FREE uint64_t *edges_ns = xcalloc(timeline->bucket_count + 1, sizeof *edges_ns);
    for (uint32_t i = 0; i <= timeline->bucket_count; i++)
        edges_ns[i] = edge_at(&clock->map, timeline->start_ns + i * timeline->bucket_ns, cutoff_ns);
    uint64_t ends_ns[] = {edge_at(&clock->map, query->from_ns, cutoff_ns),
                          edge_at(&clock->map, query->to_ns, cutoff_ns)};
    struct axis buckets = {&clock->map, timeline->bucket_count, edges_ns, false};
    struct axis range = {&clock->map, 1, ends_ns, false};

    struct history_query whole_buckets = *query;
    whole_buckets.from_ns = edges_ns[0];
    whole_buckets.to_ns = edges_ns[buckets.count];
    uint64_t generation = 0;
    struct segments segments;
    segment_table_select(store_lock(store, &generation), &whole_buckets, &segments);
    int result = store_unlock(store, error);
    buckets.is_detailed = timeline->bucket_ns < MINUTE_NS || is_detail_affordable(&buckets, &segments);
    range.is_detailed = is_detail_affordable(&range, &segments);
    result = result ?: fill_timeline(store, &generation, &buckets, &range, &segments, timeline, error);
    segments_free(&segments);

    whole_buckets.from_ns = timeline->start_ns;
    whole_buckets.to_ns = timeline->start_ns + timeline->bucket_count * timeline->bucket_ns;
    result = result ?: store_gaps(store, &whole_buckets, &timeline->gaps, error);
    if (result < 0)
        history_timeline_free(timeline);
    return result;
}

void history_timeline_free(struct history_timeline *timeline)
{
    ARRAY_FOREACH (series, &timeline->series)
        free(series->buckets);
    ARRAY_FREE(&timeline->series);
    free(timeline->sums);
    timeline->sums = NULL;
    gaps_free(&timeline->gaps);
}
