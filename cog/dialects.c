#include "cog/dialects.h"

#include "cog/heap/classes.h"
#include "cog/heap/variables.h"
#include "util/memory.h"

#include <string.h>

enum {
    MAX_LAST_METHODS = 3,
    /* A class keeps its class variables in one of these, as a dictionary with an Array of bindings. */
    FIRST_POOL_SLOT = 7,
    LAST_POOL_SLOT = 8,
};

/* The first that fits is taken. */
static const struct dialect {
    const char *name;
    const char *system_class; /* of the special object `Smalltalk`; NULL for any */
    enum spur_variables_form variables;
    enum cog_folder sources_folders[COG_FOLDER_COUNT];
    const char *last_methods[MAX_LAST_METHODS];
} dialects[] = {
    {"Pharo",
     "SmalltalkImage",
     SPUR_IN_LAYOUT,
     {COG_VM_FOLDER, COG_IMAGE_FOLDER, COG_CURRENT_FOLDER},
     {"Process>>endProcess", "Process>>doTerminationFromYourself", "Process>>terminate"}},
    {"Squeak",
     "SmalltalkImage",
     SPUR_IN_ARRAY,
     {COG_VM_FOLDER, COG_IMAGE_FOLDER, COG_CURRENT_FOLDER},
     {"Process>>terminate"}},
    {"Cuis",
     "SystemDictionary",
     SPUR_IN_ARRAY,
     {COG_IMAGE_FOLDER, COG_VM_FOLDER, COG_CURRENT_FOLDER},
     {"Process>>terminate"}},
    {"", NULL, SPUR_IN_ARRAY, {0}, {0}},
    {"", NULL, SPUR_IN_LAYOUT, {0}, {0}},
};

static struct spur_object class_variable(const struct cog_vm *vm, struct spur_object class, const char *name)
{
    for (int slot = FIRST_POOL_SLOT; slot <= LAST_POOL_SLOT; slot++) {
        struct spur_object bindings = spur_slot(vm, spur_slot(vm, class, slot), DICTIONARY_ARRAY);
        for (u32 i = 0; i < header_slots(bindings.header); i++) {
            struct spur_object binding = spur_slot(vm, bindings, i);
            if (spur_is_text(vm, spur_slot(vm, binding, BINDING_KEY), name))
                return spur_slot(vm, binding, BINDING_VALUE);
        }
    }
    return (struct spur_object){0};
}

static void read_sources_name(struct cog_dialect *dialect, const struct cog_vm *vm, struct spur_object system_class)
{
    struct spur_object name = class_variable(vm, system_class, "SourceFileVersionString");
    u64 size = header_text_size(name.header);
    if (!header_is_text(name.header) || header_format(name.header) < FORMAT_BYTES ||
        size >= sizeof dialect->sources_name ||
        !vm->memory->read(vm->memory, dialect->sources_name, size, slot_address(name.oop, 0)))
        dialect->sources_name[0] = '\0';
}

struct cog_dialect cog_dialect_read(const struct cog_vm *vm)
{
    struct spur_object process_class = cog_process_class(vm), system = spur_special_object(vm, SPECIAL_SMALLTALK);
    struct spur_object class = spur_class_at(vm, header_class_index(system.header));
    AUTO_FREE char *system_class = spur_class_name(vm, class);
    for (const struct dialect *dialect = dialects; dialect < dialects + COUNT_OF(dialects); dialect++) {
        if (dialect->system_class && (!system_class || strcmp(system_class, dialect->system_class) != 0))
            continue;
        /* The VM fixes this variable's slot, so it proves that the names are read rightly. */
        if (spur_variables_form(vm, process_class, PROCESS_PRIORITY) != dialect->variables ||
            spur_find_variable(vm, process_class, "priority") != PROCESS_PRIORITY)
            continue;
        int name_slot = spur_find_variable(vm, process_class, "name");
        struct cog_dialect found = {.name = dialect->name, .process_name_slot = name_slot > 0 ? name_slot : 0};
        memcpy(found.sources_folders, dialect->sources_folders, sizeof found.sources_folders);
        read_sources_name(&found, vm, class);
        return found;
    }
    return (struct cog_dialect){.name = ""};
}

bool cog_method_ends_process(const char *frame_name)
{
    for (const struct dialect *dialect = dialects; dialect < dialects + COUNT_OF(dialects); dialect++) {
        for (int i = 0; i < MAX_LAST_METHODS && dialect->last_methods[i]; i++) {
            if (strcmp(frame_name, dialect->last_methods[i]) == 0)
                return true;
        }
    }
    return false;
}
