#include "cog/image.h"

#include "cog/heap/epoch.h"
#include "util/text.h"

#include <stdatomic.h>

enum {
    MAX_TRAMPOLINES = 256,
    MAX_SUPERCLASSES = 8,
    /* Dialects keep a class's variable names in one of these slots. */
    FIRST_VARIABLES_SLOT = 3,
    LAST_VARIABLES_SLOT = 4,
    LAYOUT_SCOPE = 1,
};

static u64 instance_size(const struct cog_vm *vm, struct spur_object class)
{
    return spur_slot_word(vm, class, CLASS_FORMAT) >> 3 & 0xFFFF;
}

/* Squeak and Cuis have an Array of names. Pharo has a layout, whose scope holds its parent and then objects that begin
 * with a name. Returns how many variables follow the one found, or -1. */
static int variables_after(const struct cog_vm *vm, struct spur_object variables, const char *name)
{
    u32 count = header_slots(variables.header);
    for (u32 i = 0; i < count; i++) {
        if (spur_is_text(vm, spur_slot(vm, variables, i), name))
            return (int)(count - 1 - i);
    }
    struct spur_object scope = spur_slot(vm, variables, LAYOUT_SCOPE);
    count = header_slots(scope.header);
    for (u32 i = 1; i < count; i++) {
        if (spur_is_text(vm, spur_slot(vm, spur_slot(vm, scope, i), 0), name))
            return (int)(count - 1 - i);
    }
    return -1;
}

static u32 find_process_name_slot(const struct cog_vm *vm)
{
    struct spur_object class = spur_special_object(vm, SPECIAL_CLASS_PROCESS);
    for (int depth = 0; depth < MAX_SUPERCLASSES && class.oop; depth++) {
        for (int slot = FIRST_VARIABLES_SLOT; slot <= LAST_VARIABLES_SLOT; slot++) {
            int after = variables_after(vm, spur_slot(vm, class, slot), "name");
            if (after >= 0 && instance_size(vm, class) > (u64)after)
                return instance_size(vm, class) - 1 - after;
        }
        class = spur_slot(vm, class, CLASS_SUPERCLASS);
    }
    return 0;
}

static void read_trampolines(struct cog_image *image, const struct cog_vm *vm)
{
    static _Atomic u64 last_serial;
    struct {
        u64 name, address;
    } table[MAX_TRAMPOLINES];
    u64 count = cog_vm_global(vm, COG_TRAMPOLINE_WORDS) / 2;
    if (count > MAX_TRAMPOLINES ||
        !vm->memory->read(vm->memory, table, count * sizeof *table, cog_vm_address(vm, COG_TRAMPOLINES)))
        return;
    for (u64 i = 0; i < count; i++) {
        char name[96];
        cog_vm_string(vm, table[i].name, name, sizeof name);
        AUTO_FREE char *clean = text_clean(name);
        ARRAY_PUSH(&image->trampolines,
                   (struct cog_trampoline){
                       .address = table[i].address,
                       .serial = atomic_fetch_add(&last_serial, 1),
                       /* The last row only marks the end of the one before it. */
                       .frame_name = name[0] && strcmp(name, "methodZoneBase") != 0 ? xasprintf("Cog %s", clean) : NULL,
                       .is_primitive_return = strstr(name, "cePrimReturnEnterCogCode") == name,
                   });
    }
}

void cog_image_read(struct cog_image *image, const struct cog_vm *vm)
{
    *image = (struct cog_image){0};
    /* The stack pages are made last, just before Smalltalk runs. */
    image->is_loaded = cog_vm_global(vm, COG_PAGES) != 0;

    char text[sizeof image->path];
    cog_vm_string(vm, cog_vm_address(vm, COG_IMAGE_NAME), text, sizeof text);
    text_copy_clean(image->path, sizeof image->path, text);
    cog_vm_string(vm, cog_vm_global(vm, COG_VERSION), text, sizeof text);
    text_copy_clean(image->vm_version, sizeof image->vm_version, text);
    if (image->is_loaded) {
        struct cog_epoch before = cog_epoch_read(vm);
        u32 slot = find_process_name_slot(vm);
        struct cog_epoch after = cog_epoch_read(vm);
        image->is_settled = cog_epoch_keeps_objects(&before, &after);
        image->process_name_slot = image->is_settled ? slot : 0;
        read_trampolines(image, vm);
    }
}

void cog_image_clear(struct cog_image *image)
{
    ARRAY_FOREACH (trampoline, &image->trampolines)
        free(trampoline->frame_name);
    ARRAY_FREE(&image->trampolines);
}

const struct cog_trampoline *cog_image_trampoline(const struct cog_image *image, u64 pc)
{
    const struct cog_trampoline *nearest = NULL;
    ARRAY_FOREACH (trampoline, &image->trampolines) {
        if (trampoline->address <= pc && (!nearest || trampoline->address > nearest->address))
            nearest = trampoline;
    }
    return nearest && nearest->frame_name ? nearest : NULL;
}
