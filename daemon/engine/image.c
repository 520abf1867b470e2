/* Has a VM's image read until that has succeeded, and takes from it what the VM's description lacks. */
#include "daemon/engine/internal.h"

#include <stdio.h>

struct image_errand {
    struct errand errand;
    struct cog_image image;
    uint64_t read_ns;
};

void image_set_version(struct vm_info *info, const char *version)
{
    const char *label = info->is_stand_in && !strcasestr(version, "stand-in") ? "stand-in " : "";
    snprintf(info->vm_version, sizeof info->vm_version, "%s%.*s", label,
             (int)(sizeof info->vm_version - strlen(label) - 1), version);
}

bool image_set_path(struct vm *vm, const char *path)
{
    /* Until the image is loaded, the VM's global may hold a default, or a name as it was typed. */
    bool is_final = vm->image.is_loaded || (vm->info.status != VM_SAMPLED && path[0] == '/');
    if (!path[0] || !is_final || strcmp(vm->info.image, path) == 0)
        return false;
    vm_info_rename_image(&vm->info, path);
    return true;
}

/* Takes what `image` holds. */
static void replace_image(struct engine *engine, struct vm *vm, struct cog_image *image)
{
    cog_image_clear(&vm->image);
    vm->image = *image;
    vm->slot->target.process_name_slot = image->dialect.process_name_slot;
    method_texts_start(engine, vm);

    struct vm_info before = vm->info;
    bool has_new_path = image_set_path(vm, image->path);
    if (image->vm_version[0])
        image_set_version(&vm->info, image->vm_version);
    snprintf(vm->info.dialect, sizeof vm->info.dialect, "%s", image->dialect.name);
    if (vm_judge(vm) || has_new_path || strcmp(before.vm_version, vm->info.vm_version) != 0 ||
        strcmp(before.dialect, vm->info.dialect) != 0) {
        subscriptions_notify(vm);
        subscriptions_offer_all(engine, vm);
    }
}

static void read_image(struct errand *errand)
{
    struct image_errand *own = (struct image_errand *)errand;
    own->read_ns = monotonic_ns();
    cog_image_read(&own->image, &errand->vm->cog);
    errand->wakes_loop = own->image.is_loaded;
}

static void take_image(struct engine *engine, struct errand *errand, struct vm *vm)
{
    struct image_errand *own = (struct image_errand *)errand;
    if (vm)
        vm->image_job_ns = 0;
    if (!vm || vm->handle != errand->vm) {
        cog_image_clear(&own->image);
        if (vm)
            image_request(engine, vm);
        return;
    }
    vm->image_read_ns = own->read_ns;
    ownership_check(engine, vm);
    replace_image(engine, vm, &own->image);
    engine->needs_step |= !backlog_is_empty(&vm->backlog);
}

void image_request(struct engine *engine, struct vm *vm)
{
    if (vm->image_job_ns || vm->image.is_settled || vm->is_ending)
        return;
    vm->image_job_ns = monotonic_ns();
    struct image_errand errand = {.errand = {.job.is_urgent = true, .work = read_image, .finish = take_image}};
    errand_submit_for(engine, xmemdup(&errand, sizeof errand), vm);
}

/* The image is read ever less often, since a VM without Smalltalk frames never shows that its image is loaded. */
void image_tend(struct engine *engine, struct vm *vm, uint64_t now_ns)
{
    if ((vm->slot->has_started && !vm->image.is_loaded) || now_ns - vm->image_read_ns > (now_ns - vm->found_ns) / 4)
        image_request(engine, vm);
}
