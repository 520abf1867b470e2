#include "daemon/model/counters/collections.h"

#include "util/clock.h"
#include "util/frame_names.h"

enum kind {
    SCAVENGE,
    FULL_GC,
    CODE_COMPACTION,
    KIND_COUNT,
};

static const struct {
    const char *name;
    enum frame_kind frame_kind;
    enum counter count, microseconds;
} kinds[KIND_COUNT] = {
    [SCAVENGE] = {NAME_OF_SCAVENGE, FRAME_GC, COUNTER_SCAVENGES, COUNTER_SCAVENGE_US},
    [FULL_GC] = {NAME_OF_FULL_GC, FRAME_GC, COUNTER_FULL_GCS, COUNTER_FULL_GC_US},
    [CODE_COMPACTION] = {NAME_OF_CODE_COMPACTION, FRAME_VM, COUNTER_CODE_COMPACTIONS, COUNTER_CODE_COMPACTION_US},
};

/* The VM's clock counts microseconds, and a reading takes a moment. */
#define CLOCK_SLACK_NS NS_PER_MS
/* A VM that claims more has damaged counters, or measured across a step of the wall clock. */
#define MAX_LENGTH_US (3600 * 1000000ULL)

/* The collections that have ended since the previous reading, and have no marker yet. */
struct interval {
    struct profile *profile;
    uint32_t track;
    uint64_t start_ns, end_ns; /* the time within which they must have run */
    struct {
        uint64_t count, length_ns;
    } left[KIND_COUNT];
};

static void take_new(struct interval *interval, enum kind kind, struct counter_reading *marked,
                     const struct counter_reading *reading)
{
    enum counter count = kinds[kind].count, length = kinds[kind].microseconds;
    /* The VM counts a collection just before it adds its length. A length that arrives without a count is held back
     * until the next collection of its kind. */
    if (!reading_has(reading, count) || !reading_has(reading, length) ||
        reading->values[count] == marked->values[count])
        return;
    uint64_t added = reading->values[count] - marked->values[count];
    uint64_t length_us = reading->values[length] - marked->values[length];
    if (added <= UINT32_MAX && length_us <= MAX_LENGTH_US) {
        interval->left[kind].count = added;
        interval->left[kind].length_ns = length_us * NS_PER_US;
    }
    marked->values[count] = reading->values[count];
    marked->values[length] = reading->values[length];
}

static void mark(struct interval *interval, enum kind kind, struct profile_marker marker)
{
    marker.name = kinds[kind].name;
    marker.kind = kinds[kind].frame_kind;
    marker.track = interval->track;
    profile_add_marker(interval->profile, &marker);
    interval->left[kind].count -= marker.pooled ?: 1;
    interval->left[kind].length_ns -= marker.end_ns - marker.start_ns;
}

static bool mark_exactly(struct interval *interval, enum kind kind, uint64_t start_ns, uint64_t end_ns)
{
    uint64_t count = interval->left[kind].count, length_ns = interval->left[kind].length_ns;
    bool fits = start_ns <= end_ns && end_ns + CLOCK_SLACK_NS >= interval->start_ns &&
                end_ns <= interval->end_ns + CLOCK_SLACK_NS &&
                (count == 1 ? end_ns - start_ns == length_ns : count > 1 && end_ns - start_ns <= length_ns);
    if (fits)
        mark(interval, kind, (struct profile_marker){.start_ns = start_ns, .end_ns = end_ns});
    return fits;
}

static void mark_latest(struct interval *interval, const struct cog_last_collection *last)
{
    uint64_t start_ns = last->start_ns, end_ns = last->end_ns;
    enum kind kind = end_ns - start_ns == last->scavenge_ns ? SCAVENGE : FULL_GC;
    /* The next collection has begun and overwritten the start. The old start can still be worked out if only one kind
     * has ended. */
    if (start_ns > end_ns) {
        if (interval->left[SCAVENGE].count && interval->left[FULL_GC].count)
            return;
        kind = interval->left[FULL_GC].count ? FULL_GC : SCAVENGE;
        if (kind == FULL_GC && interval->left[FULL_GC].count > 1)
            return;
        start_ns = end_ns - (kind == FULL_GC ? interval->left[FULL_GC].length_ns : last->scavenge_ns);
    }
    if (end_ns && mark_exactly(interval, kind, start_ns, end_ns))
        interval->end_ns = start_ns;
}

/* A full collection that ran during the previous reading has a known start, so it can get an exact marker. */
static void mark_running(struct interval *interval, uint64_t since_ns)
{
    uint64_t end_ns = since_ns + interval->left[FULL_GC].length_ns;
    if (since_ns && interval->left[FULL_GC].count == 1 && mark_exactly(interval, FULL_GC, since_ns, end_ns))
        interval->start_ns = end_ns;
}

/* Gives the remaining collections one marker for each kind, end to end, in the middle of the time that is left. */
static void mark_rest(struct interval *interval)
{
    uint64_t length_ns = 0, room_ns = interval->end_ns > interval->start_ns ? interval->end_ns - interval->start_ns : 0;
    for (int kind = 0; kind < KIND_COUNT; kind++)
        length_ns += interval->left[kind].length_ns;
    uint64_t at_ns = interval->end_ns - length_ns - (room_ns > length_ns ? (room_ns - length_ns) / 2 : 0);
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        struct profile_marker marker = {
            .start_ns = at_ns, .end_ns = at_ns + interval->left[kind].length_ns, .pooled = interval->left[kind].count};
        if (marker.pooled)
            mark(interval, kind, marker);
        at_ns = marker.end_ns;
    }
}

void collection_watch_add(struct collection_watch *watch, const struct counter_reading *reading,
                          const struct cog_last_collection *last, struct profile *profile, uint32_t track)
{
    if (watch->marked.time_ns) {
        struct interval interval = {profile, track, watch->marked.time_ns, .end_ns = reading->time_ns};
        for (int kind = 0; kind < KIND_COUNT; kind++)
            take_new(&interval, kind, &watch->marked, reading);
        mark_latest(&interval, last);
        mark_running(&interval, watch->running_since_ns);
        mark_rest(&interval);
    } else {
        watch->marked = *reading;
    }
    watch->marked.time_ns = reading->time_ns;
    watch->running_since_ns = last->is_in_full_gc ? last->start_ns : 0;
}
