/* Names kernel addresses, by asking the kernel and remembering its answers. */
#pragma once

#include "cog/types.h"

#include <stddef.h>

struct kernel_symbol {
    u64 serial;
    char name[];
};

struct kernel_names;

typedef void kernel_lookup(void *context, u64 address, char *name, size_t name_size);

struct kernel_names *kernel_names_new(kernel_lookup *lookup, void *context);
void kernel_names_free(struct kernel_names *names);

/* Call it between samples: it may forget symbols that were returned before. */
void kernel_names_expire(struct kernel_names *names, u64 now_ns);

/* NULL if the kernel has no name for the address. */
const struct kernel_symbol *kernel_names_find(struct kernel_names *names, u64 address);
