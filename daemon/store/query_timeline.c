/* The timeline. For CPU and counters, buckets of a minute or more need one row for each segment, so a week is quick. */
#include "daemon/host/clock.h"
#include "daemon/store/counter_table.h"
#include "daemon/store/store.h"

#include <errno.h>

#define MINUTE_NS (60 * NS_PER_S)
#define DAY_NS (86400 * NS_PER_S)

struct vm_load {
    int64_t row;
    double cpu_seconds;
};

/* Where the buckets lie in steady time. One in a time that the wall clock skipped is empty. */
struct axis {
    const struct clock_map *clock;
    uint64_t bucket_ns;
    uint32_t count;
    uint64_t *edges_ns; /* count + 1 */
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

/* The part of a span that lies in a bucket. It is empty if it does not end after it starts. */
static struct block_span part_in(const struct axis *axis, uint32_t index, uint64_t start_ns, uint64_t end_ns)
{
    uint64_t edge_ns = axis->edges_ns[index + 1];
    return (struct block_span){later_of(start_ns, axis->edges_ns[index]), end_ns < edge_ns ? end_ns : edge_ns, 0};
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
    uint64_t start_ns = slot->index * slot_ns, end_ns = start_ns + slot_ns;
    start_ns = start_ns > segment->span.start_ns ? start_ns : segment->span.start_ns;
    end_ns = end_ns < segment->span.end_ns ? end_ns : segment->span.end_ns;
    for (uint32_t index = bucket_from(axis, start_ns);
         start_ns < end_ns && index < axis->count && axis->edges_ns[index] < end_ns; index++) {
        struct block_span part = part_in(axis, index, start_ns, end_ns);
        double seconds_a_sample =
            (double)(part.end_ns - part.start_ns) / (double)(end_ns - start_ns) / segment->rate_hz;
        buckets[index].cpu_seconds += (float)(seconds_a_sample * (double)slot->samples);
        buckets[index].gc_seconds += (float)(seconds_a_sample * (double)slot->gc_samples);
    }
}

static void add_segment(struct database *database, const struct axis *axis, struct history_bucket *buckets,
                        const struct segment *segment)
{
    struct activity activity = {0};
    uint64_t slot_ns = axis->bucket_ns < MINUTE_NS && segment->level == LEVEL_EXACT ? NS_PER_S : MINUTE_NS;
    if (slot_ns == MINUTE_NS)
        segment_table_load_minutes(database, segment->row, &activity);
    else
        segment_table_load_seconds(database, segment->row, axis->edges_ns[0], axis->edges_ns[axis->count], &activity);
    ARRAY_FOREACH (slot, &activity.slots)
        add_slot(axis, buckets, segment, slot, slot_ns);
    ARRAY_FREE(&activity.slots);
}

static void add_interval(const struct axis *axis, struct history_bucket *buckets, const struct counter_reading *before,
                         const struct counter_reading *after)
{
    struct counter_figures figures = counter_figures_between(before, after);
    for (uint32_t index = bucket_from(axis, before->time_ns);
         index < axis->count && axis->edges_ns[index] < after->time_ns; index++) {
        struct block_span part = part_in(axis, index, before->time_ns, after->time_ns);
        if (part.start_ns < part.end_ns)
            counter_bucket_add(&buckets[index].counters, &figures,
                               (double)(part.start_ns - axis->edges_ns[index]) / NS_PER_S,
                               (double)(part.end_ns - axis->edges_ns[index]) / NS_PER_S);
    }
}

static void add_counters(struct database *database, const struct axis *axis, struct history_bucket *buckets,
                         const struct segment *segment)
{
    struct readings readings = {0};
    counter_table_load(database, segment, axis->bucket_ns >= MINUTE_NS, &readings);
    for (size_t i = 1; i < readings.all.count; i++)
        add_interval(axis, buckets, &readings.all.items[i - 1], &readings.all.items[i]);
    ARRAY_FREE(&readings.all);
}

static void add_dumps(struct database *database, const struct axis *axis, struct history_bucket *buckets,
                      const struct segment *segment)
{
    AUTO_ROWS sqlite3_stmt *rows = database_query(
        database, "SELECT start_ns FROM blocks WHERE segment = ? ORDER BY sequence", SQL_VALUES(SQL_INT(segment->row)));
    while (database_next(database, rows)) {
        uint64_t time_ns = column_number(rows, 0), index = bucket_from(axis, time_ns);
        uint64_t dump_ns = clock_map_to_unix(axis->clock, time_ns);
        if (time_ns >= axis->edges_ns[0] && index < axis->count && dump_ns > buckets[index].dump_ns)
            buckets[index].dump_ns = dump_ns;
    }
}

static bool has_counters(const struct history_series *series, uint32_t bucket_count)
{
    for (uint32_t i = 0; i < bucket_count; i++) {
        if (series->buckets[i].counters.known)
            return true;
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
    AUTO_FREE uint64_t *edges_ns = xcalloc(timeline->bucket_count + 1, sizeof *edges_ns);
    for (uint32_t i = 0; i <= timeline->bucket_count; i++)
        edges_ns[i] = clock_map_from_unix(&clock->map, timeline->start_ns + i * timeline->bucket_ns);
    struct axis axis = {&clock->map, timeline->bucket_ns, timeline->bucket_count, edges_ns};
    struct history_query whole_buckets = *query;
    whole_buckets.from_ns = edges_ns[0];
    whole_buckets.to_ns = edges_ns[axis.count];

    uint64_t generation = 0;
    struct segments segments;
    struct map series_by_vm = {0};
    struct database *database = store_lock(store, &generation);
    segment_table_select(database, &whole_buckets, &segments);
    make_series(database, &segments, timeline, &series_by_vm);
    int result = store_unlock(store, error);
    const struct {
        const struct segment *segments;
        size_t count;
        __typeof__(add_segment) *add;
    } kinds[] = {{segments.all.items, segments.all.count, add_segment},
                 {segments.counters.items, segments.counters.count, add_counters},
                 {segments.dumps.items, segments.dumps.count, add_dumps}};
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        for (size_t i = 0; result == 0 && i < kinds[kind].count; i++) {
            const struct segment *segment = &kinds[kind].segments[i];
            size_t place = map_get(&series_by_vm, segment->vm);
            if (!place)
                continue;
            kinds[kind].add(store_lock(store, &generation), &axis, timeline->series.items[place - 1].buckets, segment);
            result = store_unlock(store, error);
        }
    }
    map_free(&series_by_vm);
    segments_free(&segments);
    order_series(timeline);
    if (result < 0)
        history_timeline_free(timeline);
    return result;
}

void history_timeline_free(struct history_timeline *timeline)
{
    ARRAY_FOREACH (series, &timeline->series)
        free(series->buckets);
    ARRAY_FREE(&timeline->series);
}
