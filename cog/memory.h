/* How cog/ reads a VM: a live process, or memory that was recorded from one. */
#pragma once

#include "cog/types.h"

#include <stddef.h>

struct cog_memory {
    /* All of it, or false. */
    bool (*read)(struct cog_memory *memory, void *to, size_t size, u64 address);
};
