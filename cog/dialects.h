/* What differs between dialects of image, as data. The VM's own globals already say where a class keeps its name. */
#pragma once

#include "cog/objects.h"

/* Where an image may look for its .sources file. */
enum cog_folder {
    COG_IMAGE_FOLDER,
    COG_VM_FOLDER,
    COG_CURRENT_FOLDER,
    COG_FOLDER_COUNT,
};

struct cog_dialect {
    const char *name;       /* empty if the image is of none that is known */
    u32 process_name_slot;  /* 0 if Processes have no name */
    char sources_name[128]; /* without `.sources`; untrusted bytes, and empty if the image does not tell */
    enum cog_folder sources_folders[COG_FOLDER_COUNT]; /* in the order of the search */
};

/* Asks the image. Objects may move meanwhile, so check the epoch around it. */
struct cog_dialect cog_dialect_read(const struct cog_vm *vm);

/* Whether, in some dialect, a terminated Process stands suspended in that method. */
bool cog_method_ends_process(const char *frame_name);
