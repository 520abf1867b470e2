/* Gives each VM its `vm_sources`, and sees those through that outlive their VM. */
#include "daemon/engine/internal.h"

#include "daemon/discover/image_files.h"

void method_texts_start(struct engine *engine, struct vm *vm)
{
    if (vm->image.is_settled)
        vm_sources_start(vm->sources, image_files_new(engine->spawner, vm->handle, &vm->image.dialect, vm->info.uid,
                                                      vm->payer->account));
}

void method_texts_renew(struct engine *engine, struct vm *vm)
{
    method_texts_end(engine, vm);
    vm->sources = vm_sources_new(engine->jobs, vm->payer->account);
    method_texts_start(engine, vm);
}

void method_texts_end(struct engine *engine, struct vm *vm)
{
    if (!vm->sources)
        return;
    vm_sources_end(vm->sources);
    ARRAY_PUSH(&engine->ended_sources, vm->sources);
    vm->sources = NULL;
}

void method_texts_tend(struct engine *engine)
{
    ARRAY_FOREACH (vm, &engine->vms)
        vm_sources_tend((*vm)->sources, vm_wanted_details(*vm) & DETAIL_LINE);
    for (size_t i = engine->ended_sources.count; i-- > 0;) {
        if (vm_sources_tend(engine->ended_sources.items[i], false))
            continue;
        vm_sources_release(engine->ended_sources.items[i]);
        ARRAY_REMOVE(&engine->ended_sources, i);
    }
}

struct sources_request {
    struct message message;
    const struct vm_view *view;
    struct vm_sources *sources;
};

static bool handle_sources(struct engine *engine, struct message *message)
{
    struct sources_request *request = (struct sources_request *)message;
    const struct vm *vm = vm_of_handle(engine, request->view->handle);
    if (vm && vm->info.uid == request->view->info.uid)
        request->sources = vm_sources_hold(vm->sources);
    return true;
}

struct vm_sources *engine_hold_sources(struct engine *engine, const struct vm_view *view)
{
    struct sources_request request = {.view = view};
    loop_ask(engine, view->info.payer, &request.message, handle_sources);
    return request.sources;
}
