#pragma once

#include "daemon/record/top.h"

#include <stdio.h>

/* One table as docs/api.md shows it, on one line. It goes out row by row, so a slow client keeps no copy in memory. */
void top_json_write(FILE *out, const struct top *top, uint32_t row_limit, const struct caller *caller);
