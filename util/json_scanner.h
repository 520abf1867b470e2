/* Reads JSON in place, for files whose tree would not fit in memory.
 *
 * The first problem sticks, and `at` stays where it was found. From then on every read gives nothing and every loop
 * ends, so a caller checks once. */
#pragma once

#include "util/buffer.h"

#include <stdbool.h>

struct json_scanner {
    const char *at, *end;
    const char *problem;
    struct buffer text; /* to be freed */
};

void json_scan_fail(struct json_scanner *json, const char *problem);
/* Goes back, or on, to a value that was passed over. */
void json_scan_seek(struct json_scanner *json, const char *value);

/* The next character that is not a space, or NUL. */
char json_scan_peek(struct json_scanner *json);

bool json_scan_enter(struct json_scanner *json, char opening);
bool json_scan_next(struct json_scanner *json, char closing);

/* The body must read or skip one element. */
#define JSON_SCAN_ARRAY(json) for (bool more = json_scan_enter(json, '['); more; more = json_scan_next(json, ']'))

/* The text lasts until the next read. A NUL in it is spelled \x00. */
const char *json_scan_string(struct json_scanner *json);
double json_scan_number(struct json_scanner *json);
void json_scan_skip(struct json_scanner *json);
void json_scan_expect_end(struct json_scanner *json);

/* Passes over an object, and finds the value of each of `names`, which ends at NULL. An absent or null one is NULL. */
void json_scan_members(struct json_scanner *json, const char *const *names, const char **values);

/* These read a value that was found so, and leave the scanner where it was. An absent one gives NULL or 0. The text is
 * to be freed. */
char *json_scan_string_at(struct json_scanner *json, const char *value);
double json_scan_number_at(struct json_scanner *json, const char *value);
