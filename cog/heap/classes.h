/* The class table. Classes can be young, so check the epoch around these. */
#pragma once

#include "cog/objects.h"
#include "util/buffer.h"

/* Slots that all dialects agree on. */
enum {
    BINDING_KEY = 0,
    DICTIONARY_ARRAY = 1, /* of bindings */
};

#define UNNAMED_CLASS_FORMAT "[unnamed class %u]"

struct spur_object spur_class_at(const struct cog_vm *vm, u32 class_index);
bool spur_inherits_from(const struct cog_vm *vm, struct spur_object class, struct spur_object ancestor);
u64 spur_instance_size(const struct cog_vm *vm, struct spur_object class);

struct spur_object cog_scheduler(const struct cog_vm *vm);
struct spur_object cog_process_class(const struct cog_vm *vm);

/* Appends a String or Symbol as clean text. False if it is none, or empty. */
bool spur_append_text(struct buffer *name, const struct cog_vm *vm, struct spur_object text);
/* Clean text to free(), or NULL if it has no name. */
char *spur_class_name(const struct cog_vm *vm, struct spur_object class);
