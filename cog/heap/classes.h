/* The class table. Classes can be young, so check the epoch around these. */
#pragma once

#include "cog/objects.h"

struct spur_object spur_class_at(const struct cog_vm *vm, u32 class_index);
bool spur_inherits_from(const struct cog_vm *vm, struct spur_object class, struct spur_object ancestor);

/* Clean text to free(), or NULL if it has no name. */
char *spur_class_name(const struct cog_vm *vm, struct spur_object class);
