/* How steady time (clock.h) maps to Unix time. It is plain data, and reads no clock.
 *
 * An era is a stretch in which the wall clock ran evenly. The map keeps the order of all times and makes nothing later
 * than now, so after the clock is set back, some eras must be dated otherwise than their clock read. That is worked out
 * anew from the readings at each step, and so a step that is taken back leaves no trace. */
#pragma once

#include "profile/profile.h"

enum {
    CLOCK_MAX_ERAS = 256
};

struct era {
    uint64_t start_ns,
        end_ns;              /* steady time. The present era has no end yet, and the first also covers all before it. */
    int64_t offset_ns;       /* Unix time less steady time, as the clock read */
    bool follows_pause;      /* the host was off or asleep before it, so a gap in Unix time did pass */
    int64_t dated_offset_ns; /* the offset that the map uses */
};

struct clock_map {
    uint32_t count;
    struct era eras[CLOCK_MAX_ERAS];
};

/* Ends the present era, if there is one, at `end_ns`. A map needs one era before anything else is asked of it. */
void clock_map_begin_era(struct clock_map *map, uint64_t end_ns, struct era era);

/* Both keep 0, which means "no time". A Unix time that the clock skipped gives the moment of the step. */
uint64_t clock_map_to_unix(const struct clock_map *map, uint64_t steady_ns);
uint64_t clock_map_from_unix(const struct clock_map *map, uint64_t unix_ns);

/* The steady time that lies `length_ns` before `now_ns`, or 0. A step of the clock has no length. */
uint64_t clock_map_before(const struct clock_map *map, uint64_t now_ns, uint64_t length_ns, bool counts_pauses);

/* Turns all the times of a profile from steady time into Unix time. */
void clock_map_date_profile(const struct clock_map *map, struct profile *profile);
