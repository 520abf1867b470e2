/* Steps a VM, and compares the register with the true receiver wherever a map says that it holds it. Only steps at
 * which the method has no frame are counted, and those for which the map promises nothing are the unknown ones. */
#include "bench/machine_map/check.h"

#include "cog/x86_64_code.h"

/* Both entry points of a method or a full block lie within this many bytes of the first. */
enum {
    ENTRY_POINT_SPAN = 32
};

static int compare_with_pc(const void *pc, const void *item)
{
    const struct jitted *method = item;
    return *(const u64 *)pc < method->address ? -1 : *(const u64 *)pc >= method->address + method->size;
}

static bool follows_call(const struct tracee *tracee, u64 pc)
{
    u64 before = cog_vm_word(&tracee->vm, pc - WORD);
    return call_target(before, pc) || ends_indirect_call(before);
}

/* As the processor comes into the method from elsewhere: by a call, or by a return to its frame. 0 if it is unknown. */
static u64 true_receiver(const struct tracee *tracee, const struct jitted *method, bool *has_frame)
{
    const struct cog_vm *vm = &tracee->vm;
    const u64 *value = tracee->registers.value;
    u64 offset = value[REG_PC] - method->address, first_entry = tracee->target.layout.method.code + COG_ABORT_BYTES;
    struct cog_spot spot = cog_map_find(method->map, COG_AT_MACHINE_PC, (u32)offset);
    struct spur_object closure = spur_object_at(vm, value[REG_DX]);
    *has_frame = false;
    if (spot.block == COG_UNKNOWN) /* in the code that picks an embedded block */
        return spur_slot_word(vm, spur_slot(vm, closure, CLOSURE_OUTER_CONTEXT), CONTEXT_RECEIVER);
    if (offset == first_entry || (offset < first_entry + ENTRY_POINT_SPAN && !follows_call(tracee, value[REG_PC])))
        return method->part ? spur_slot_word(vm, closure, FULL_CLOSURE_RECEIVER) : value[REG_DX];
    *has_frame = cog_vm_word(vm, value[REG_FP] + FRAME_METHOD) - method->address < method->size;
    return *has_frame ? cog_vm_word(vm, value[REG_FP] + FRAME_LOWEST) : 0;
}

void check_receivers(struct tracee *tracee, const struct jitted *methods, size_t count, u64 steps, struct tally *tally)
{
    const u64 *value = tracee->registers.value;
    const struct jitted *previous = NULL;
    u64 receiver = 0, frame = 0, callers_frame = 0;
    bool has_left = true;
    while (steps && tracee_step(tracee)) {
        const struct jitted *method = bsearch(&value[REG_PC], methods, count, sizeof *methods, compare_with_pc);
        if (!method) {
            previous = NULL;
            continue;
        }
        steps--;
        u32 offset = (u32)(value[REG_PC] - method->address);
        if (method != previous || has_left) {
            bool has_frame;
            receiver = true_receiver(tracee, method, &has_frame);
            frame = has_frame ? value[REG_FP] : 0;
            callers_frame = value[REG_FP];
        }
        if (!frame && value[REG_FP] != callers_frame && value[REG_SP] <= value[REG_FP] + FRAME_LOWEST)
            frame = value[REG_FP];
        bool is_promised = cog_map_holds_receiver(method->map, offset), is_right = value[REG_DX] == receiver;
        if (receiver && is_promised && (value[REG_FP] != frame || !is_right)) {
            judge(tally, method, offset, true, is_right, "the receiver");
        } else if (receiver && value[REG_FP] != frame) {
            tally->checked++;
            tally->unknown++;
        }
        /* A method may call itself, or return to itself. */
        struct machine_instruction next;
        machine_decode(method->machine, method->size, offset, &next);
        has_left = next.flow == MACHINE_CALLS || next.flow == MACHINE_RETURNS;
        previous = method;
    }
}
