#include "daemon/host/clock_map.h"

#include "util/clock.h"

#include <string.h>

/* An era whose clock was this near to the present one is taken to have been right, however short it was. */
#define AGREEMENT_NS (60 * (int64_t)NS_PER_S)
#define AGREEMENT_WEIGHT 1e9

static uint64_t shifted(uint64_t time_ns, int64_t offset_ns)
{
    __int128 sum = (__int128)time_ns + offset_ns;
    return sum < 1 ? 1 : sum > INT64_MAX ? INT64_MAX : (uint64_t)sum;
}

/* An era's lead is its offset, plus the steady time that lies between the eras before it. Eras are in order in Unix
 * time exactly if their leads never fall. */
struct claim {
    int64_t lead_ns, gaps_ns;
    double weight; /* of the heaviest run of eras in order that ends with this one; negative if there is none */
    int previous;  /* in that run, or -1 */
};

/* Finds the most time whose readings are in order with each other and with the present. */
static void weigh_claims(const struct clock_map *map, struct claim *claims)
{
    int64_t present_ns = claims[map->count - 1].lead_ns;
    for (int i = 0; i < (int)map->count; i++) {
        struct claim *claim = &claims[i];
        int64_t excess_ns = claim->lead_ns - present_ns;
        claim->weight = claim->previous = -1;
        if (excess_ns > AGREEMENT_NS)
            continue;
        claim->lead_ns = excess_ns > 0 ? present_ns : claim->lead_ns;
        double best = -1;
        for (int j = 0; j < i; j++) {
            if (claims[j].weight > best && claims[j].lead_ns <= claim->lead_ns) {
                best = claims[j].weight;
                claim->previous = j;
            }
        }
        double length = (double)(map->eras[i].end_ns - map->eras[i].start_ns) + 1;
        claim->weight = (best > 0 ? best : 0) + length * (excess_ns >= -AGREEMENT_NS ? AGREEMENT_WEIGHT : 1);
    }
}

/* For an era between two that are believed. A clock that was a little behind the earlier one moves just into order. One
 * that was far off was put right by the step to the later one. */
static int64_t lead_between(int64_t own_ns, int64_t earlier_ns, int64_t later_ns)
{
    return own_ns < earlier_ns && earlier_ns - own_ns < later_ns - earlier_ns ? earlier_ns : later_ns;
}

static void date_eras(struct clock_map *map)
{
    struct claim claims[CLOCK_MAX_ERAS] = {0};
    for (uint32_t i = 0; i < map->count; i++) {
        claims[i].gaps_ns = i ? claims[i - 1].gaps_ns + (int64_t)(map->eras[i].start_ns - map->eras[i - 1].end_ns) : 0;
        claims[i].lead_ns = map->eras[i].offset_ns + claims[i].gaps_ns;
    }
    weigh_claims(map, claims);
    int64_t lead_ns = 0;
    for (int i = (int)map->count - 1, believed = i; i >= 0; i--) {
        if (i == believed) {
            lead_ns = claims[i].lead_ns;
            believed = claims[i].previous;
        } else if (believed >= 0) {
            lead_ns = lead_between(claims[i].lead_ns, claims[believed].lead_ns, lead_ns);
        }
        map->eras[i].dated_offset_ns = lead_ns - claims[i].gaps_ns;
    }
}

/* Gives the era that is the shortest for its age to the one after it. */
static void forget_an_era(struct clock_map *map, uint64_t now_ns)
{
    uint32_t chosen = 0;
    double least = 2;
    for (uint32_t i = 0; i + 1 < map->count; i++) {
        double share =
            (double)(map->eras[i].end_ns - map->eras[i].start_ns) / (double)(now_ns - map->eras[i].start_ns + 1);
        chosen = share < least ? i : chosen;
        least = share < least ? share : least;
    }
    struct era *era = &map->eras[chosen];
    era[1].start_ns = era->start_ns;
    era[1].follows_pause |= era->follows_pause;
    memmove(era, era + 1, (--map->count - chosen) * sizeof *era);
}

void clock_map_begin_era(struct clock_map *map, uint64_t end_ns, struct era era)
{
    if (map->count) {
        struct era *last = &map->eras[map->count - 1];
        last->end_ns = later_of(end_ns, last->start_ns);
        era.start_ns = later_of(era.start_ns, last->end_ns);
    }
    if (map->count == CLOCK_MAX_ERAS)
        forget_an_era(map, era.start_ns);
    era.end_ns = era.start_ns;
    map->eras[map->count++] = era;
    date_eras(map);
}

static uint64_t unix_end_of(const struct era *era)
{
    return shifted(era->end_ns, era->dated_offset_ns);
}

uint64_t clock_map_to_unix(const struct clock_map *map, uint64_t steady_ns)
{
    const struct era *era = &map->eras[map->count - 1];
    while (era > map->eras && steady_ns < era[-1].end_ns)
        era--;
    return steady_ns ? later_of(shifted(steady_ns, era->dated_offset_ns), era > map->eras ? unix_end_of(era - 1) : 0)
                     : 0;
}

uint64_t clock_map_from_unix(const struct clock_map *map, uint64_t unix_ns)
{
    const struct era *era = &map->eras[map->count - 1];
    while (era > map->eras && unix_ns < unix_end_of(era - 1))
        era--;
    return unix_ns ? later_of(shifted(unix_ns, -era->dated_offset_ns), era > map->eras ? era[-1].end_ns : 0) : 0;
}

uint64_t clock_map_before(const struct clock_map *map, uint64_t now_ns, uint64_t length_ns, bool counts_pauses)
{
    for (const struct era *era = &map->eras[map->count - 1]; era > map->eras; era--) {
        if (now_ns < era->start_ns)
            continue;
        if (length_ns <= now_ns - era->start_ns)
            break;
        length_ns -= now_ns - era->start_ns;
        uint64_t gap_ns = era->start_ns - era[-1].end_ns;
        uint64_t pause_ns =
            counts_pauses && era->follows_pause ? gap_ns + era->dated_offset_ns - era[-1].dated_offset_ns : 0;
        if (length_ns <= pause_ns)
            return era->start_ns - (length_ns < gap_ns ? length_ns : gap_ns);
        length_ns -= pause_ns;
        now_ns = era[-1].end_ns;
    }
    return now_ns > length_ns ? now_ns - length_ns : 0;
}

/* A span leaves out its end, which may be the first moment of another era. */
static void date_span(const struct clock_map *map, uint64_t *start_ns, uint64_t *end_ns)
{
    uint64_t last_ns = *end_ns > 1 ? clock_map_to_unix(map, *end_ns - 1) + 1 : *end_ns;
    *start_ns = clock_map_to_unix(map, *start_ns);
    *end_ns = later_of(*start_ns, last_ns);
}

void clock_map_date_profile(const struct clock_map *map, struct profile *profile)
{
    date_span(map, &profile->start_ns, &profile->end_ns);
    ARRAY_FOREACH (sample, &profile->samples)
        sample->time_ns = clock_map_to_unix(map, sample->time_ns);
    ARRAY_FOREACH (marker, &profile->markers)
        date_span(map, &marker->start_ns, &marker->end_ns);
    ARRAY_FOREACH (counter, &profile->counters) {
        ARRAY_FOREACH (point, &counter->points)
            point->time_ns = clock_map_to_unix(map, point->time_ns);
    }
}
