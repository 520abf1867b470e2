#include "cog/heap/classes.h"

#include "cog/names.h"

enum {
    MAX_INHERITANCE = 256,
};

/* Its pages are too long for spur_slot(). */
struct spur_object spur_class_at(const struct cog_vm *vm, u32 class_index)
{
    u64 nil = cog_vm_global(vm, COG_NIL);
    u64 page = cog_vm_word(vm, slot_address(cog_vm_global(vm, COG_HIDDEN_ROOTS), class_index / CLASSES_PER_PAGE));
    u64 class =
        is_pointer(page) && page != nil ? cog_vm_word(vm, slot_address(page, class_index % CLASSES_PER_PAGE)) : 0;
    return spur_object_at(vm, class == nil ? 0 : class);
}

bool spur_inherits_from(const struct cog_vm *vm, struct spur_object class, struct spur_object ancestor)
{
    for (int depth = 0; depth < MAX_INHERITANCE && class.oop; depth++) {
        if (class.oop == ancestor.oop)
            return true;
        class = spur_slot(vm, class, CLASS_SUPERCLASS);
    }
    return false;
}

u64 spur_instance_size(const struct cog_vm *vm, struct spur_object class)
{
    return spur_slot_word(vm, class, CLASS_FORMAT) >> 3 & 0xFFFF;
}

struct spur_object cog_scheduler(const struct cog_vm *vm)
{
    return spur_slot(vm, spur_special_object(vm, SPECIAL_SCHEDULER), BINDING_VALUE);
}

/* The VM has no use for the special object that should hold it, and Pharo leaves that nil. The active Process may be of
 * a subclass, so this is its highest ancestor that has the variables which the VM uses. */
struct spur_object cog_process_class(const struct cog_vm *vm)
{
    struct spur_object active = spur_slot(vm, cog_scheduler(vm), SCHEDULER_ACTIVE_PROCESS);
    struct spur_object class = active.oop ? spur_class_at(vm, header_class_index(active.header)) : active;
    for (int depth = 0; depth < MAX_INHERITANCE; depth++) {
        struct spur_object superclass = spur_slot(vm, class, CLASS_SUPERCLASS);
        if (spur_instance_size(vm, superclass) <= PROCESS_LIST)
            break;
        class = superclass;
    }
    return class;
}

bool spur_append_text(struct buffer *name, const struct cog_vm *vm, struct spur_object text)
{
    u8 bytes[COG_MAX_TEXT];
    u64 whole = header_text_size(text.header), size = whole < sizeof bytes ? whole : sizeof bytes;
    if (!header_is_text(text.header) || !size || !vm->memory->read(vm->memory, bytes, size, slot_address(text.oop, 0)))
        return false;
    cog_append_text(name, bytes,
                    size | (size < whole ? COG_TEXT_CUT : 0) |
                        (header_format(text.header) < FORMAT_BYTES ? COG_TEXT_WIDE : 0));
    return true;
}

static bool append_name(struct buffer *name, const struct cog_vm *vm, struct spur_object class)
{
    return spur_append_text(name, vm, spur_slot(vm, class, cog_vm_global(vm, COG_CLASS_NAME_INDEX)));
}

char *spur_class_name(const struct cog_vm *vm, struct spur_object class)
{
    AUTO_BUFFER struct buffer name = {0};
    if (header_slots(class.header) != cog_vm_global(vm, COG_METACLASS_SLOTS) && append_name(&name, vm, class))
        return buffer_take(&name);
    struct spur_object instance = spur_slot(vm, class, cog_vm_global(vm, COG_THIS_CLASS_INDEX));
    if (!instance.oop || spur_class_at(vm, header_class_index(instance.header)).oop != class.oop ||
        !append_name(&name, vm, instance))
        return NULL;
    buffer_append_text(&name, " class");
    return buffer_take(&name);
}
