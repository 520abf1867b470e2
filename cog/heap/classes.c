#include "cog/heap/classes.h"

#include "cog/names.h"

enum {
    CLASSES_PER_PAGE = 1024,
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

static bool append_name(struct buffer *name, const struct cog_vm *vm, struct spur_object class)
{
    struct spur_object text = spur_slot(vm, class, cog_vm_global(vm, COG_CLASS_NAME_INDEX));
    u8 bytes[COG_MAX_TEXT];
    u64 whole = header_text_size(text.header), size = whole < sizeof bytes ? whole : sizeof bytes;
    if (!header_is_text(text.header) || !size || !vm->memory->read(vm->memory, bytes, size, slot_address(text.oop, 0)))
        return false;
    cog_append_text(name, bytes,
                    size | (size < whole ? COG_TEXT_CUT : 0) |
                        (header_format(text.header) < FORMAT_BYTES ? COG_TEXT_WIDE : 0));
    return true;
}

char *spur_class_name(const struct cog_vm *vm, struct spur_object class)
{
    AUTO_BUFFER struct buffer name = {0};
    if (header_slots(class.header) != cog_vm_global(vm, COG_METACLASS_SLOTS) && append_name(&name, vm, class))
        return buffer_take(&name);
    struct spur_object instance = spur_slot(vm, class, cog_vm_global(vm, COG_THIS_CLASS_INDEX));
    if (header_class_index(instance.header) != header_hash(class.header) || !append_name(&name, vm, instance))
        return NULL;
    buffer_append_text(&name, " class");
    return buffer_take(&name);
}
