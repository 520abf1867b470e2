/* What is read once from a running VM, after it has loaded its image. */
#pragma once

#include "cog/dialects.h"
#include "util/array.h"

enum {
    COG_IMAGE_PATH_SIZE = 512
};

struct cog_trampoline {
    u64 address;
    u64 serial; /* equal serials mean equal names, among all images */
    char *frame_name;
    /* A primitive that may move its own method returns here, and so has been found through `newMethod`. */
    bool is_primitive_return;
};

struct cog_image {
    bool is_loaded; /* until then, only the texts are filled in, as far as they exist */
    char path[COG_IMAGE_PATH_SIZE], vm_version[128];
    bool has_odd_zones; /* they are not in the order that the walker needs */
    bool is_settled;    /* loaded, and nothing spoiled the search for its dialect */
    struct cog_dialect dialect;
    ARRAY(struct cog_trampoline) trampolines;
};

void cog_image_read(struct cog_image *image, const struct cog_vm *vm);
void cog_image_clear(struct cog_image *image);
/* The one part that can change later, by a "save as". */
void cog_image_read_path(char path[COG_IMAGE_PATH_SIZE], const struct cog_vm *vm);

/* For a `pc` that lies before the method zone. NULL if it has no name. */
const struct cog_trampoline *cog_image_trampoline(const struct cog_image *image, u64 pc);
