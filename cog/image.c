#include "cog/image.h"

#include "cog/heap/epoch.h"
#include "util/frame_names.h"
#include "util/text.h"

#include <stdatomic.h>

enum {
    MAX_TRAMPOLINES = 256
};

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
        ARRAY_PUSH(&image->trampolines, (struct cog_trampoline){
                                            .address = table[i].address,
                                            .serial = atomic_fetch_add(&last_serial, 1),
                                            /* The last row only marks the end of the one before it. */
                                            .frame_name = name[0] && strcmp(name, "methodZoneBase") != 0
                                                              ? xasprintf(GENERATED_CODE_PREFIX "%s", clean)
                                                              : NULL,
                                            .is_primitive_return = strstr(name, "cePrimReturnEnterCogCode") == name,
                                        });
    }
}

/* The stack pages are made last, just before Smalltalk runs. */
static void read_zones(struct cog_image *image, const struct cog_vm *vm)
{
    u64 globals[COG_WALK_GLOBAL_COUNT] = {0};
    image->is_loaded = cog_vm_global(vm, COG_FIRST_PAGE_END) != 0;
    /* All of the walk's, since this gives a page to any that the VM has not touched. The kernel programs cannot. */
    for (u32 i = 0; image->is_loaded && i < COG_WALK_GLOBAL_COUNT; i++)
        globals[i] = cog_vm_global(vm, i);
    /* A VM that has exited meanwhile reads as zeros. */
    image->has_odd_zones = image->is_loaded && !cog_zones_are_in_order(globals) && cog_vm_global(vm, COG_PAGES);
}

void cog_image_read_path(char path[COG_IMAGE_PATH_SIZE], const struct cog_vm *vm)
{
    char text[COG_IMAGE_PATH_SIZE];
    cog_vm_string(vm, cog_vm_address(vm, COG_IMAGE_NAME), text, sizeof text);
    text_copy_clean(path, COG_IMAGE_PATH_SIZE, text);
}

void cog_image_read(struct cog_image *image, const struct cog_vm *vm)
{
    *image = (struct cog_image){.dialect.name = ""};
    if (!cog_build_missing_symbol(vm->build, COG_FOR_STACKS))
        read_zones(image, vm);

    char text[sizeof image->path];
    cog_image_read_path(image->path, vm);
    cog_vm_string(vm, cog_vm_global(vm, COG_VERSION), text, sizeof text);
    text_copy_clean(image->vm_version, sizeof image->vm_version, text);
    if (image->is_loaded) {
        struct cog_epoch before = cog_epoch_read(vm);
        struct cog_dialect dialect = cog_dialect_read(vm);
        struct cog_epoch after = cog_epoch_read(vm);
        image->is_settled = !image->has_odd_zones && cog_epoch_keeps_objects(&before, &after);
        if (image->is_settled)
            image->dialect = dialect;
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
