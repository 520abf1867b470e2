#pragma once

#include "profile/profile.h"

/* The sampled methods whose names are most like `wanted`, or else the hottest, as "'A>>b', 'C>>d'". To be freed. It is
 * empty if no method has a sample. */
char *near_method_names(const struct profile *profile, const char *wanted);
