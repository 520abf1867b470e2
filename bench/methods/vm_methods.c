#include "bench/methods/vm_methods.h"

enum {
    SPECIAL_DISPLAY = 14,
    MANY_SLOTS = 255, /* the number is then in the word before the header */
};

void vm_methods_start(struct vm_methods *methods, char **command)
{
    struct tracee *tracee = &methods->tracee;
    tracee_start(tracee, command, "ready");
    struct spur_object array = spur_special_object(&tracee->vm, SPECIAL_DISPLAY);
    methods->first_slot = array.oop + WORD;
    methods->count = header_slots(array.header);
    if (methods->count == MANY_SLOTS)
        methods->count = (u32)cog_vm_word(&tracee->vm, array.oop - WORD);
    methods->walker = cog_walker_new(&tracee->target, tracee->vm.build->fp_ranges, &tracee->memory);
}

void vm_methods_end(struct vm_methods *methods)
{
    cog_walker_free(methods->walker);
    tracee_end(&methods->tracee);
}

struct cog_method_copy vm_methods_copy(struct vm_methods *methods, u64 index)
{
    const struct cog_vm *vm = &methods->tracee.vm;
    u64 method = spur_object_at(vm, cog_vm_word(vm, methods->first_slot + index * WORD)).oop;
    return cog_walker_copy_method(methods->walker, method);
}
