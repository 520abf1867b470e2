/* The counters of a profile from history. However long the range, their size is bounded. */
#include "daemon/model/counters/series.h"
#include "daemon/store/counter_table.h"
#include "daemon/store/store.h"

enum {
    MAX_READINGS = 10000, /* of all VMs together, besides the ends of segments */
};

static uint64_t spacing_for(const struct segments *segments, const struct history_query *query)
{
    uint64_t spacing_ns = 0;
    ARRAY_FOREACH (segment, &segments->counters) {
        uint64_t start_ns = segment->span.start_ns > query->from_ns ? segment->span.start_ns : query->from_ns;
        uint64_t end_ns = segment->span.end_ns < query->to_ns ? segment->span.end_ns : query->to_ns;
        spacing_ns += start_ns < end_ns ? (end_ns - start_ns) / MAX_READINGS : 0;
    }
    return spacing_ns;
}

/* Returns NULL once HISTORY_MAX_SERIES other VMs have a series. */
static struct counter_series *series_of(struct database *database, struct map *by_vm, int64_t row,
                                        struct profile *profile)
{
    struct history_vm vm;
    if (!map_get(by_vm, row) && by_vm->count < HISTORY_MAX_SERIES && vm_table_read(database, row, &vm)) {
        struct counter_series series = {.profile = profile,
                                        .track = counter_series_track(profile, vm.info.id, vm.info.image, vm.info.pid)};
        map_put_pointer(by_vm, row, xmemdup(&series, sizeof series));
    }
    return map_get_pointer(by_vm, row);
}

static void add_readings(struct counter_series *series, const struct readings *readings,
                         const struct history_query *query, uint64_t spacing_ns)
{
    const struct counter_reading *last = NULL;
    ARRAY_FOREACH (reading, &readings->all) {
        if (reading->time_ns < query->from_ns || reading->time_ns >= query->to_ns)
            continue;
        if (reading->time_ns >= series->previous.time_ns + spacing_ns)
            counter_series_add(series, reading);
        last = reading;
    }
    if (last)
        counter_series_add(series, last);
}

int store_add_counters(struct store *store, uint64_t *generation, const struct segments *segments,
                       const struct history_query *query, struct profile *profile, struct error *error)
{
    uint64_t spacing_ns = spacing_for(segments, query);
    struct map series_by_vm = {0};
    struct readings readings = {0};
    bool lacks_some = false;
    int result = 0;
    for (size_t i = 0; result == 0 && i < segments->counters.count; i++) {
        const struct segment *segment = &segments->counters.items[i];
        struct database *database = store_lock(store, generation);
        struct counter_series *series = series_of(database, &series_by_vm, segment->vm, profile);
        if (series)
            counter_table_load(database, segment, spacing_ns >= 30 * NS_PER_S, &readings);
        result = store_unlock(store, error);
        if (series)
            add_readings(series, &readings, query, spacing_ns);
        lacks_some |= !series;
    }
    if (lacks_some)
        profile_add_note(profile, "Only the first %d VMs of the range have their counters.", HISTORY_MAX_SERIES);
    MAP_FOREACH (series, &series_by_vm)
        free(series->pointer);
    map_free(&series_by_vm);
    ARRAY_FREE(&readings.all);
    return result;
}
