/* Spoils what a profiler reads, and nothing that the generated code needs to go on running. */
#pragma once

#include "tests/standin/program.h"

/* It is called again after every turn of a Process. From the first call on, the heap is its alone. */
typedef void damage_function(const struct program *program);

/* NULL if there is none of that name. */
damage_function *damage_by_name(const char *name);
