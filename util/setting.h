/* Values as people type them in a flag, a config file or a URL. Each parser returns 0 or -EINVAL. */
#pragma once

#include "util/log.h"

#include <stdint.h>

/* 1, true, yes or on; 0, false, no or off. */
int setting_parse_flag(const char *text, bool *value, struct error *error);

/* Decimal, or hex after 0x. */
int setting_parse_number(const char *text, uint32_t min, uint32_t max, uint32_t *value, struct error *error);

/* Bytes, or a number and a unit: K, M, G, T and KiB, MiB, ... count in 1,024s; KB, MB, ... in 1,000s. */
int setting_parse_size(const char *text, uint64_t *bytes, struct error *error);
