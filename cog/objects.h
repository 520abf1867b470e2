/* Reads single objects and globals of a VM, for all that is not the stack walk. A failed read gives 0. */
#pragma once

#include "cog/build.h"
#include "cog/layout.h"
#include "cog/memory.h"

/* One process that runs a VM. */
struct cog_vm {
    const struct cog_build *build;
    u64 bias;
    struct cog_memory *memory;
};

struct spur_object {
    u64 oop; /* past any forwarders; 0 if there is no object */
    u64 header;
};

u64 cog_vm_word(const struct cog_vm *vm, u64 address);
u64 cog_vm_address(const struct cog_vm *vm, enum cog_global global);
u64 cog_vm_global(const struct cog_vm *vm, enum cog_global global);
/* COG_GC_MODE, as cog_gc_mode() completes it. */
u64 cog_vm_gc_mode(const struct cog_vm *vm);

/* A C string, cut to fit. */
void cog_vm_string(const struct cog_vm *vm, u64 address, char *text, size_t text_size);

struct spur_object spur_object_at(const struct cog_vm *vm, u64 oop);

/* Of the first 255 slots of an object that holds pointers. */
u64 spur_slot_word(const struct cog_vm *vm, struct spur_object object, u64 index);
struct spur_object spur_slot(const struct cog_vm *vm, struct spur_object object, u64 index);
struct spur_object spur_special_object(const struct cog_vm *vm, u64 index);

/* For a short ASCII `text`. */
bool spur_is_text(const struct cog_vm *vm, struct spur_object object, const char *text);
