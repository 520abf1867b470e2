/* Reads the daemon's replies. A field that is absent or of another type reads as empty, as with an older daemon. */
#pragma once

#include <cjson/cJSON.h>
#include <stdbool.h>
#include <stdint.h>

#define AUTO_JSON __attribute__((cleanup(json_free_at_scope_end)))

static inline void json_free_at_scope_end(cJSON **json)
{
    cJSON_Delete(*json);
}

/* NULL if it is not JSON. Every string is cleaned (util/text.h), so it can go to a terminal. Only a member named
 * `source` keeps its line feeds and tabs. */
cJSON *json_parse_clean(const char *text);

cJSON *json_field(const cJSON *object, const char *name);
const char *json_text(const cJSON *object, const char *name);
double json_number(const cJSON *object, const char *name);
uint64_t json_count(const cJSON *object, const char *name);
uint64_t json_ns(const cJSON *object, const char *name); /* of a field in seconds */
bool json_flag(const cJSON *object, const char *name);

/* To standard output. */
void json_print(const cJSON *json);
