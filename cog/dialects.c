#include "cog/dialects.h"

#include "cog/heap/classes.h"
#include "util/memory.h"

#include <string.h>

enum {
    MAX_SUPERCLASSES = 8,
    /* A class keeps the names of its own variables in one of these slots. */
    FIRST_VARIABLES_SLOT = 3,
    LAST_VARIABLES_SLOT = 4,
    LAYOUT_SCOPE = 1,
    MAX_LAST_METHODS = 3,
    /* It keeps its class variables in one of these, as a dictionary with an Array of bindings. */
    FIRST_POOL_SLOT = 7,
    LAST_POOL_SLOT = 8,
    DICTIONARY_ARRAY = 1,
    BINDING_KEY = 0,
};

enum variables_form {
    IN_ARRAY,  /* of names */
    IN_LAYOUT, /* whose scope holds its parent, and then objects that begin with a name */
};

/* The first that fits is taken. */
static const struct dialect {
    const char *name;
    const char *system_class; /* of the special object `Smalltalk`; NULL for any */
    enum variables_form variables;
    enum cog_folder sources_folders[COG_FOLDER_COUNT];
    const char *last_methods[MAX_LAST_METHODS];
} dialects[] = {
    {"Pharo",
     "SmalltalkImage",
     IN_LAYOUT,
     {COG_VM_FOLDER, COG_IMAGE_FOLDER, COG_CURRENT_FOLDER},
     {"Process>>endProcess", "Process>>doTerminationFromYourself", "Process>>terminate"}},
    {"Squeak",
     "SmalltalkImage",
     IN_ARRAY,
     {COG_VM_FOLDER, COG_IMAGE_FOLDER, COG_CURRENT_FOLDER},
     {"Process>>terminate"}},
    {"Cuis",
     "SystemDictionary",
     IN_ARRAY,
     {COG_IMAGE_FOLDER, COG_VM_FOLDER, COG_CURRENT_FOLDER},
     {"Process>>terminate"}},
    {"", NULL, IN_ARRAY, {0}, {0}},
    {"", NULL, IN_LAYOUT, {0}, {0}},
};

/* How many of a class's own variables follow the one with that name, or -1. */
static int variables_after(const struct cog_vm *vm, struct spur_object variables, enum variables_form form,
                           const char *name)
{
    struct spur_object list = form == IN_LAYOUT ? spur_slot(vm, variables, LAYOUT_SCOPE) : variables;
    u32 count = header_slots(list.header);
    for (u32 i = form == IN_LAYOUT; i < count; i++) {
        struct spur_object each = spur_slot(vm, list, i);
        if (spur_is_text(vm, form == IN_LAYOUT ? spur_slot(vm, each, 0) : each, name))
            return (int)(count - 1 - i);
    }
    return -1;
}

/* The slot of an instance variable, or -1. */
static int find_variable(const struct cog_vm *vm, struct spur_object class, enum variables_form form, const char *name)
{
    for (int depth = 0; depth < MAX_SUPERCLASSES && class.oop; depth++) {
        for (int slot = FIRST_VARIABLES_SLOT; slot <= LAST_VARIABLES_SLOT; slot++) {
            int after = variables_after(vm, spur_slot(vm, class, slot), form, name);
            if (after >= 0 && spur_instance_size(vm, class) > (u64)after)
                return (int)spur_instance_size(vm, class) - 1 - after;
        }
        class = spur_slot(vm, class, CLASS_SUPERCLASS);
    }
    return -1;
}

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
        if (find_variable(vm, process_class, dialect->variables, "priority") != PROCESS_PRIORITY)
            continue;
        int name_slot = find_variable(vm, process_class, dialect->variables, "name");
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
