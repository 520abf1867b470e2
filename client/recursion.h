/* Finds the runs of a stack in which a few frames repeat, so that a dump can fold them. */
#pragma once

#include <stddef.h>

struct repetition {
    size_t length; /* of the frames that repeat */
    size_t times;
};

/* The run at the start of `frames` that is best folded, or {1, 1} where none is long enough to be worth it. */
struct repetition repetition_at(const char *const *frames, size_t count);
