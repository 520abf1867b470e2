/* What differs between dialects of image, as data. The VM's own globals already say where a class keeps its name. */
#pragma once

#include "cog/objects.h"

struct cog_dialect {
    const char *name;      /* empty if the image is of none that is known */
    u32 process_name_slot; /* 0 if Processes have no name */
};

/* Asks the image. Objects may move meanwhile, so check the epoch around it. */
struct cog_dialect cog_dialect_read(const struct cog_vm *vm);

/* Whether, in some dialect, a terminated Process stands suspended in that method. */
bool cog_method_ends_process(const char *frame_name);
