#include "daemon/model/counters/series.h"

#include "daemon/model/counters/figures.h"

static const struct {
    const char *name;
    enum counter_unit unit;
} shown[COUNTER_COUNT] = {
    [COUNTER_RESIDENT] = {"Resident memory", COUNTER_BYTES},
    [COUNTER_HEAP_SIZE] = {"Heap size", COUNTER_BYTES},
    [COUNTER_HEAP_USED] = {"Heap used", COUNTER_BYTES},
    [COUNTER_ALLOCATED] = {"Allocated a second", COUNTER_BYTES},
    [COUNTER_SCAVENGES] = {"Scavenges", COUNTER_NUMBER},
    [COUNTER_FULL_GCS] = {"Full collections", COUNTER_NUMBER},
    [COUNTER_CODE_COMPACTIONS] = {"Code compactions", COUNTER_NUMBER},
    [COUNTER_PROCESS_SWITCHES] = {"Process switches", COUNTER_NUMBER},
};

uint32_t counter_series_track(struct profile *profile, const char *vm_id, const char *image, uint32_t pid)
{
    return profile_track_id(profile, &(struct profile_track){.vm_id = vm_id, .image = image, .pid = pid, .tid = pid});
}

/* Of a run of equal values, only both ends are kept. */
static void add_point(struct counter_series *series, enum counter counter, struct counter_point point)
{
    struct profile *profile = series->profile;
    if (!series->places[counter]) {
        ARRAY_PUSH(&profile->counters, (struct profile_counter){profile_text(profile, shown[counter].name),
                                                                shown[counter].unit, .track = series->track});
        series->places[counter] = profile->counters.count;
    }
    struct profile_counter *own = &profile->counters.items[series->places[counter] - 1];
    size_t count = own->points.count;
    bool is_in_run = count >= 2 && own->points.items[count - 1].value == point.value &&
                     own->points.items[count - 2].value == point.value;
    own->points.count -= is_in_run;
    ARRAY_PUSH(&own->points, point);
}

void counter_series_add(struct counter_series *series, const struct counter_reading *reading)
{
    if (reading->time_ns <= series->previous.time_ns)
        return;
    for (int i = 0; i < COUNTER_COUNT; i++) {
        if (shown[i].name && i != COUNTER_ALLOCATED && reading_has(reading, i))
            add_point(series, i, (struct counter_point){reading->time_ns, reading->values[i]});
    }
    /* Profile viewers draw a value until the next point, so a rate goes at the start of its interval. */
    struct counter_figures figures = counter_figures_between(&series->previous, reading);
    double rate = figures.values[COUNTER_ALLOCATED];
    if (figures.known >> COUNTER_ALLOCATED & 1 && rate < (double)INT64_MAX)
        add_point(series, COUNTER_ALLOCATED, (struct counter_point){series->previous.time_ns, (uint64_t)rate});
    series->previous = *reading;
}
