#include "daemon/model/counters/figures.h"

#include "util/clock.h"

static const struct {
    const char *name;
    bool is_microseconds;
} counters[COUNTER_COUNT] = {
    [COUNTER_RESIDENT] = {"resident", false},
    [COUNTER_HEAP_SIZE] = {"heap_size", false},
    [COUNTER_HEAP_USED] = {"heap_used", false},
    [COUNTER_ALLOCATED] = {"allocated", false},
    [COUNTER_SCAVENGES] = {"scavenges", false},
    [COUNTER_SCAVENGE_US] = {"scavenge_seconds", true},
    [COUNTER_FULL_GCS] = {"full_collections", false},
    [COUNTER_FULL_GC_US] = {"full_collection_seconds", true},
    [COUNTER_CODE_COMPACTIONS] = {"code_compactions", false},
    [COUNTER_CODE_COMPACTION_US] = {"code_compaction_seconds", true},
    [COUNTER_PROCESS_SWITCHES] = {"process_switches", false},
};

const char *counter_name(enum counter counter)
{
    return counters[counter].name;
}

double counter_in_unit(enum counter counter, double value)
{
    return counters[counter].is_microseconds ? value / 1e6 : value;
}

struct counter_figures counter_figures_between(const struct counter_reading *before,
                                               const struct counter_reading *after)
{
    struct counter_figures figures = {0};
    for (int i = 0; i < COUNTER_COUNT; i++) {
        if (!reading_has(after, i))
            continue;
        if (counter_is_level(i))
            figures.values[i] = (double)after->values[i];
        else if (reading_has(before, i) && after->time_ns > before->time_ns && after->values[i] >= before->values[i])
            figures.values[i] =
                (double)(after->values[i] - before->values[i]) * NS_PER_S / (double)(after->time_ns - before->time_ns);
        else
            continue;
        figures.known |= 1u << i;
    }
    return figures;
}

void counter_figures_add(struct counter_figures *sum, const struct counter_figures *added)
{
    sum->known |= added->known;
    for (int i = 0; i < COUNTER_COUNT; i++)
        sum->values[i] += added->values[i];
}
