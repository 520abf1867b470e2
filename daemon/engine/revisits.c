/* Looks at each VM every few seconds for what changes without any news from the kernel: the name of its image, a debug
 * file that has been installed, a first thread that has ended, and uprobes or followers that could not be set up
 * before. */
#include "daemon/engine/internal.h"

enum {
    MAX_HASTENED = 32 /* by one request */
};

#define INTERVAL_NS (5 * NS_PER_S)
#define SHORTEST_INTERVAL_NS NS_PER_S
/* A revisit takes microseconds, unless the VM's user stalls it. */
#define AWAITED_NS (100 * NS_PER_MS)

struct revisit {
    struct errand errand;
    struct binary *binary; /* held */
    bool has_new_debug_file;
    char image_path[COG_IMAGE_PATH_SIZE];
};

static void look(struct errand *errand)
{
    struct revisit *own = (struct revisit *)errand;
    task_move_to_live_thread(errand->vm->task);
    cog_image_read_path(own->image_path, &errand->vm->cog);
    struct binary *best = binary_hold(own->binary);
    catalog_add_debug_files(errand->engine->catalog, errand->vm->task, &best);
    own->has_new_debug_file = best != own->binary;
    binary_release(best);
    binary_release(own->binary);
}

static void take_changes(struct engine *engine, struct errand *errand, struct vm *vm)
{
    const struct revisit *own = (struct revisit *)errand;
    if (!vm)
        return;
    vm->is_being_revisited = false;
    ownership_check(engine, vm);
    if (image_set_path(vm, own->image_path)) {
        vm_sources_move(vm->sources);
        subscriptions_notify(vm);
        subscriptions_offer_all(engine, vm);
    }
    if (own->has_new_debug_file)
        discovery_request(engine, vm->info.pid);
    executable_use_set_uprobes(&vm->executable);
    subscriptions_apply(engine, vm);
}

static bool begin_if_older(struct engine *engine, struct vm *vm, uint64_t age_ns, uint64_t now_ns)
{
    if (vm->is_ending || vm->is_being_revisited || now_ns < vm->revisited_ns + age_ns)
        return false;
    vm->is_being_revisited = true;
    vm->revisited_ns = now_ns;
    struct revisit revisit = {.errand = {.work = look, .finish = take_changes},
                              .binary = binary_hold(address_space_vm(vm->space)->binary)};
    errand_submit_for(engine, xmemdup(&revisit, sizeof revisit), vm);
    return true;
}

void revisits_tend(struct engine *engine, struct vm *vm, uint64_t now_ns)
{
    begin_if_older(engine, vm, INTERVAL_NS, now_ns);
}

void revisits_hasten(struct engine *engine, uint32_t viewer, uint64_t now_ns)
{
    int begun = 0;
    ARRAY_FOREACH (vm, &engine->vms) {
        if (begun < MAX_HASTENED && viewer_sees(viewer, (*vm)->info.uid))
            begun += begin_if_older(engine, *vm, SHORTEST_INTERVAL_NS, now_ns);
    }
}

bool revisit_is_awaited(const struct vm *vm, uint64_t now_ns)
{
    return vm->is_being_revisited && now_ns < vm->revisited_ns + AWAITED_NS;
}
