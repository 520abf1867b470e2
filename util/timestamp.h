/* Times as people type them, in the local zone unless they name one:
 *
 *     2026-03-01T03:00:15.5Z   2026-03-01 03:00+01:00   2026-03-01   1772334000.25
 *     03:00   3am   yesterday 23:30   today   now   10m ago   -10m
 *
 * A time of day alone is the latest one that has passed. All results are Unix time. Failures are -EINVAL. */
#pragma once

#include "util/log.h"

#include <stdint.h>

int timestamp_parse(const char *text, uint64_t now_ns, uint64_t *ns, struct error *error);

struct time_range {
    uint64_t from_ns, to_ns;
};

/* `to` may be NULL for now. Where it is a time of day alone, it is read on the day of `from`, or just after midnight.
 * A range that is empty or runs backwards is refused. */
int timestamp_parse_range(const char *from, const char *to, uint64_t now_ns, struct time_range *range,
                          struct error *error);

struct timestamp_text {
    char text[40];
};

/* In the local zone: 2026-03-01 03:00:15, and the same followed by the offset, +01:00. */
struct timestamp_text timestamp_format(uint64_t ns);
struct timestamp_text timestamp_format_with_zone(uint64_t ns);
