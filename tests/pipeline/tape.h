/* A tape holds what the kernel and the parsers told the engine about one run of a real VM. README.md has the method. */
#pragma once

#include "cog/image.h"
#include "daemon/symbolize/address_space.h"

/* The linker sends the engine's calls of `name` to fake_NAME (meson.build), and real_NAME is the function itself. */
#define REPLACE(name)                                                                                                  \
    __typeof__(name) fake_##name __asm__("__wrap_" #name);                                                             \
    __typeof__(name) real_##name __asm__("__real_" #name)

enum {
    TAPE_RATE_HZ = 1000
};

enum entry_kind {
    ENTRY_RECORD,      /* as it came from the ring */
    ENTRY_MAPPING,     /* struct tape_mapping */
    ENTRY_FUNCTION,    /* struct function_reply, in the file of the last mapping */
    ENTRY_KERNEL_NAME, /* struct tape_name */
    ENTRY_TRAMPOLINE,  /* struct tape_name */
};

/* The next entry begins at a multiple of 8 bytes. */
struct tape_entry {
    u32 kind, size;
    u8 bytes[];
};

struct tape_mapping {
    u64 start, end, bias, is_vm;
    char file[64]; /* empty for generated code */
};

struct tape_name {
    u64 address, is_primitive_return;
    char text[128];
};

static inline size_t tape_padded(size_t size)
{
    return (size + sizeof(u64) - 1) & ~(sizeof(u64) - 1);
}
