/* Builds the query string of a request in a buffer. */
#pragma once

#include "util/buffer.h"

#include <stdint.h>

/* A NULL value adds nothing. */
void query_add(struct buffer *query, const char *name, const char *value);
void query_add_number(struct buffer *query, const char *name, uint64_t number);
void query_add_seconds(struct buffer *query, const char *name, uint64_t ns);
