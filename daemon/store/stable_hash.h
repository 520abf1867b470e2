/* Hashes that are stored, so unlike those of util/map.h they are the same in every run. A user can make two alike. */
#pragma once

#include "util/frame_names.h"

#include <stdint.h>
#include <string.h>

/* FNV-1a. */
static inline uint64_t stable_hash(const void *bytes, size_t size)
{
    uint64_t hash = 0xCBF29CE484222325;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001B3;
    return hash;
}

static inline uint32_t stable_hash_folded(uint64_t hash)
{
    return hash >> 32 ^ hash;
}

/* The same for a method's frame and for those of its blocks. */
static inline uint64_t stable_hash_of_method(const char *frame_name)
{
    size_t prefix = strlen(BLOCK_PREFIX);
    const char *name = frame_name + (strncmp(frame_name, BLOCK_PREFIX, prefix) == 0 ? prefix : 0);
    return stable_hash(name, strlen(name));
}

/* Names one version of a method among a user's. Its tag need only differ from those of its namesakes. */
static inline uint64_t version_key(uint64_t name_hash, uint32_t tag)
{
    return name_hash ^ tag;
}
