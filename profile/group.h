/* The keys of --by, which split a profile by who ran. */
#pragma once

#include "profile/profile.h"
#include "util/buffer.h"
#include "util/log.h"

enum group_key {
    GROUP_VM,
    GROUP_THREAD,
    GROUP_PROCESS,
    GROUP_CPU,
    GROUP_KEY_COUNT,
};

/* The outermost first, each at most once. A zeroed list is empty. */
struct group_keys {
    enum group_key keys[GROUP_KEY_COUNT];
    uint32_t count;
};

/* Adds the keys of a list such as "vm,thread" to those already there. Returns 0 or -EINVAL. */
int group_keys_parse(struct group_keys *keys, const char *text, struct error *error);
void group_keys_add(struct group_keys *keys, enum group_key key);
bool group_keys_have(const struct group_keys *keys, enum group_key key);
const char *group_key_name(enum group_key key);

/* Appends the name of the root frame that `key` adds. */
void group_append_name(struct buffer *name, enum group_key key, const struct profile_track *track, uint16_t cpu);

/* The track of a sample, or an empty one where the profile has none. */
const struct profile_track *group_track_of(const struct profile *profile, const struct profile_sample *sample);
