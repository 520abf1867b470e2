/* Durations as people type them: 90 (seconds), 250ms, 90s, 1.5m, 2h, 7d, or several parts such as 1h30m. */
#pragma once

#include "util/log.h"

#include <stdint.h>

/* Returns 0, -EINVAL, or -ERANGE past 100 years. Zero is a valid duration. */
int duration_parse(const char *text, uint64_t *ns, struct error *error);

struct duration_text {
    char text[32];
};

/* Rounded for reading: 12.3 ms, 4.20 s, 3m 05s, 2h 10m, 7d 00h. */
struct duration_text duration_format(uint64_t ns);
