/* A set of moments, as a list of spans. A span leaves out its end. */
#pragma once

#include "util/array.h"

#include <stdint.h>

struct span {
    uint64_t start_ns, end_ns;
};

struct spans {
    ARRAY(struct span) all;
};

void spans_free(struct spans *spans);

#define AUTO_SPANS __attribute__((cleanup(spans_free)))

/* It is empty if it does not end after it starts. */
struct span span_overlap(struct span a, struct span b);
uint64_t span_length(struct span span);

/* Spans may come in any order, and may overlap. An empty one is passed over. */
void spans_add(struct spans *spans, struct span span);

/* Puts the spans in order, and joins those that touch. */
void spans_tidy(struct spans *spans);

/* Moves the moments that `spans` shares with `wanted` to `taken`, which may be NULL. It tidies both first. */
void spans_take(struct spans *spans, struct spans *wanted, struct spans *taken);
