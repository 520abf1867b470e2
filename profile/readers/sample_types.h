/* A pprof file gives each sample one value of each of its types, and a profile has room for one. */
#pragma once

#include "profile/readers/reading.h"

struct sample_type {
    const char *name, *unit;
    bool has_values;
};

struct sample_types {
    const struct sample_type *types;
    size_t count; /* at least 1 */
    const char *default_name;
    double period_ns; /* or 0 */
};

struct type_choice {
    size_t index;
    double scale; /* from its values to the profile's weights */
};

/* Takes the type that the reading asks for; else the one that pprof would show, or if that has no values, the last that
 * has some. Sets the profile's mode and rate, and notes what is not obvious. Fails if the type asked for is absent. */
int sample_types_choose(const struct sample_types *all, struct reading *reading, struct type_choice *choice,
                        struct error *error);
