#include "cog/heap/variables.h"

#include "cog/heap/classes.h"

enum {
    MAX_SUPERCLASSES = 32,
    /* A class keeps the names of its own variables in one of these slots. */
    FIRST_VARIABLES_SLOT = 3,
    LAST_VARIABLES_SLOT = 4,
    LAYOUT_SCOPE = 1,
    SLOT_NAME = 0,
};

/* The variables that a class adds to those of its superclass. */
struct own_variables {
    enum spur_variables_form form;
    struct spur_object list;
    u64 first_slot, count;
    bool has_virtual; /* some Slots take no room in an instance */
};

static struct spur_object listed_name(const struct cog_vm *vm, const struct own_variables *own, u64 index)
{
    struct spur_object name = own->form == SPUR_IN_ARRAY
                                  ? spur_slot(vm, own->list, index)
                                  : spur_slot(vm, spur_slot(vm, own->list, index + 1), SLOT_NAME);
    return header_is_text(name.header) ? name : (struct spur_object){0};
}

static struct own_variables own_variables(const struct cog_vm *vm, struct spur_object class)
{
    u64 size = spur_instance_size(vm, class),
        inherited = spur_instance_size(vm, spur_slot(vm, class, CLASS_SUPERCLASS));
    struct own_variables own = {.first_slot = inherited, .count = size > inherited ? size - inherited : 0};
    for (int slot = FIRST_VARIABLES_SLOT; own.count && slot <= LAST_VARIABLES_SLOT; slot++) {
        own.form = SPUR_IN_ARRAY;
        own.list = spur_slot(vm, class, slot);
        if (header_slots(own.list.header) == own.count && listed_name(vm, &own, 0).oop)
            return own;
        own.form = SPUR_IN_LAYOUT;
        own.list = spur_slot(vm, own.list, LAYOUT_SCOPE);
        own.has_virtual = header_slots(own.list.header) > own.count + 1;
        if (header_slots(own.list.header) > own.count && listed_name(vm, &own, 0).oop)
            return own;
    }
    return (struct own_variables){.first_slot = own.first_slot, .count = own.count};
}

static struct own_variables variables_with_slot(const struct cog_vm *vm, struct spur_object class, u64 slot)
{
    for (int depth = 0; depth < MAX_SUPERCLASSES && slot < spur_instance_size(vm, class); depth++) {
        struct spur_object superclass = spur_slot(vm, class, CLASS_SUPERCLASS);
        if (slot >= spur_instance_size(vm, superclass))
            return own_variables(vm, class);
        class = superclass;
    }
    return (struct own_variables){0};
}

int spur_find_variable(const struct cog_vm *vm, struct spur_object class, const char *name)
{
    for (int depth = 0; depth < MAX_SUPERCLASSES && spur_instance_size(vm, class); depth++) {
        struct own_variables own = own_variables(vm, class);
        for (u64 i = 0; own.form && !own.has_virtual && i < own.count; i++) {
            if (spur_is_text(vm, listed_name(vm, &own, i), name))
                return (int)(own.first_slot + i);
        }
        class = spur_slot(vm, class, CLASS_SUPERCLASS);
    }
    return -1;
}

/* A Slot that takes room has its place, counted from 1, in its own variable `index`. */
static struct spur_object indexed_name(const struct cog_vm *vm, const struct own_variables *own, u64 slot)
{
    for (u64 i = 0; i + 1 < header_slots(own->list.header); i++) {
        struct spur_object each = spur_slot(vm, own->list, i + 1);
        int index = spur_find_variable(vm, spur_class_at(vm, header_class_index(each.header)), "index");
        if (index >= 0 && spur_slot_word(vm, each, index) == ((slot + 1) << 3 | 1))
            return listed_name(vm, own, i);
    }
    return (struct spur_object){0};
}

struct spur_object spur_variable_name(const struct cog_vm *vm, struct spur_object class, u64 slot)
{
    struct own_variables own = variables_with_slot(vm, class, slot);
    if (!own.form)
        return (struct spur_object){0};
    return own.has_virtual ? indexed_name(vm, &own, slot) : listed_name(vm, &own, slot - own.first_slot);
}

enum spur_variables_form spur_variables_form(const struct cog_vm *vm, struct spur_object class, u64 slot)
{
    return variables_with_slot(vm, class, slot).form;
}
