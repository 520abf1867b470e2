#include "cog/objects.h"

#include "cog/x86_64.h"

#include <string.h>

enum {
    MAX_FORWARDERS = 4
};

u64 cog_vm_word(const struct cog_vm *vm, u64 address)
{
    u64 word;
    return vm->memory->read(vm->memory, &word, sizeof word, address) ? word : 0;
}

u64 cog_vm_address(const struct cog_vm *vm, enum cog_global global)
{
    const struct cog_location *location = &vm->build->globals[global];
    if (!location->is_field)
        return location->address ? vm->bias + location->address : 0;
    u64 pointer = cog_vm_word(vm, vm->bias + location->address);
    return pointer ? pointer + location->field : 0;
}

u64 cog_vm_global(const struct cog_vm *vm, enum cog_global global)
{
    u64 value = 0, size = vm->build->globals[global].size, address = cog_vm_address(vm, global);
    return address && vm->memory->read(vm->memory, &value, size < WORD ? size : WORD, address) ? value : 0;
}

u64 cog_vm_gc_mode(const struct cog_vm *vm)
{
    /* In the order in which a collection changes them, so that it cannot pass between two reads. */
    u64 mode = cog_vm_global(vm, COG_GC_MODE), criterion = cog_vm_global(vm, COG_TENURE_CRITERION);
    u64 start_us = cog_vm_global(vm, COG_COLLECTION_START);
    return cog_gc_mode(mode, criterion, start_us, cog_vm_global(vm, COG_COLLECTION_END));
}

void cog_vm_string(const struct cog_vm *vm, u64 address, char *text, size_t text_size)
{
    size_t length = 0;
    /* The page after the string may not be mapped. */
    while (address && length < text_size - 1 && !memchr(text, '\0', length)) {
        size_t size = MEMORY_PAGE_SIZE - (address + length) % MEMORY_PAGE_SIZE;
        size = size < text_size - 1 - length ? size : text_size - 1 - length;
        if (!vm->memory->read(vm->memory, text + length, size, address + length))
            break;
        length += size;
    }
    text[length] = '\0';
}

struct spur_object spur_object_at(const struct cog_vm *vm, u64 oop)
{
    for (int hops = 0; hops < MAX_FORWARDERS && is_pointer(oop); hops++) {
        u64 header = cog_vm_word(vm, oop);
        if (header_class_index(header) != CLASS_INDEX_FORWARDER)
            return (struct spur_object){header ? oop : 0, header};
        oop = cog_vm_word(vm, slot_address(oop, 0));
    }
    return (struct spur_object){0};
}

u64 spur_slot_word(const struct cog_vm *vm, struct spur_object object, u64 index)
{
    bool has_slot = header_format(object.header) <= FORMAT_LAST_POINTERS && index < header_slots(object.header);
    return has_slot ? cog_vm_word(vm, slot_address(object.oop, index)) : 0;
}

struct spur_object spur_slot(const struct cog_vm *vm, struct spur_object object, u64 index)
{
    return spur_object_at(vm, spur_slot_word(vm, object, index));
}

struct spur_object spur_special_object(const struct cog_vm *vm, u64 index)
{
    return spur_slot(vm, spur_object_at(vm, cog_vm_global(vm, COG_SPECIAL_OBJECTS)), index);
}

bool spur_is_text(const struct cog_vm *vm, struct spur_object object, const char *text)
{
    char bytes[64];
    size_t size = strlen(text);
    return header_is_text(object.header) && header_text_size(object.header) == size && size <= sizeof bytes &&
           vm->memory->read(vm->memory, bytes, size, slot_address(object.oop, 0)) && memcmp(bytes, text, size) == 0;
}
