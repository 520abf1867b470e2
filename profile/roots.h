/* Makes the keys of --by part of the stacks, for a format that cannot show them as lanes. */
#pragma once

#include "profile/group.h"

/* A new profile in which each stack starts with one frame for each key. */
struct profile *profile_with_roots(const struct profile *profile, const struct group_keys *by);
