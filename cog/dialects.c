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
    const char *last_methods[MAX_LAST_METHODS];
} dialects[] = {
    {"Pharo",
     "SmalltalkImage",
     IN_LAYOUT,
     {"Process>>endProcess", "Process>>doTerminationFromYourself", "Process>>terminate"}},
    {"Squeak", "SmalltalkImage", IN_ARRAY, {"Process>>terminate"}},
    {"Cuis", "SystemDictionary", IN_ARRAY, {"Process>>terminate"}},
    {"", NULL, IN_ARRAY, {0}},
    {"", NULL, IN_LAYOUT, {0}},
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

struct cog_dialect cog_dialect_read(const struct cog_vm *vm)
{
    struct spur_object process_class = cog_process_class(vm), system = spur_special_object(vm, SPECIAL_SMALLTALK);
    AUTO_FREE char *system_class = spur_class_name(vm, spur_class_at(vm, header_class_index(system.header)));
    for (const struct dialect *dialect = dialects; dialect < dialects + COUNT_OF(dialects); dialect++) {
        if (dialect->system_class && (!system_class || strcmp(system_class, dialect->system_class) != 0))
            continue;
        /* The VM fixes this variable's slot, so it proves that the names are read rightly. */
        if (find_variable(vm, process_class, dialect->variables, "priority") != PROCESS_PRIORITY)
            continue;
        int name_slot = find_variable(vm, process_class, dialect->variables, "name");
        return (struct cog_dialect){dialect->name, name_slot > 0 ? name_slot : 0};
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
