#include "cog/heap/marks.h"

#include "cog/heap/waits.h"

enum {
    LIST_FIRST_LINK = 0
};

void cog_marks_clear(struct cog_marks *marks)
{
    ARRAY_FREE(&marks->all);
    map_free(&marks->by_standing);
}

/* Where an object is now, or 0. A scavenge leaves a forwarder in the space that it empties, and that space stays
 * untouched until the next one. Eden is written over at once. */
static u64 follow(const struct cog_vm *vm, const struct cog_epoch *then, const struct cog_epoch *now, u64 old_start,
                  u64 oop)
{
    if (!cog_epoch_keeps_old_objects(then, now))
        return 0;
    if (oop >= old_start || cog_epoch_keeps_objects(then, now))
        return oop;
    u64 space_bytes =
        now->past_start > then->past_start ? now->past_start - then->past_start : then->past_start - now->past_start;
    bool has_forwarder = now->scavenges == then->scavenges + 1 && !cog_epoch_is_collecting(then) &&
                         oop - then->past_start < space_bytes &&
                         header_class_index(cog_vm_word(vm, oop)) == CLASS_INDEX_FORWARDER;
    return has_forwarder ? cog_vm_word(vm, slot_address(oop, 0)) : 0;
}

/* Ends a step that read the marks' objects. What it read is void where they have moved meanwhile. */
static void settle_marks(struct cog_marks *marks, const struct cog_vm *vm)
{
    struct cog_epoch now = cog_epoch_read(vm);
    struct cog_eras eras = cog_epoch_eras(&marks->epoch, cog_vm_global(vm, COG_OLD_SPACE_START));
    for (size_t i = 0; i < marks->all.count; i++) {
        struct cog_mark *mark = &marks->all.items[i];
        u64 old = eras.old_space_start;
        bool is_old = mark->process >= old && mark->list >= old && mark->context >= old;
        if (!(is_old ? cog_epoch_keeps_old_objects : cog_epoch_keeps_objects)(&marks->epoch, &now))
            mark->process = 0;
        if (mark->process && !mark->is_first)
            map_put(&marks->by_standing, cog_standing(&eras, mark->list, mark->context), i + 1);
    }
}

void cog_marks_follow(struct cog_marks *marks, struct cog_reader *reader)
{
    const struct cog_vm *vm = &reader->vm;
    struct cog_epoch now;
    if (!marks->all.count || !cog_epoch_await(reader, &now) || cog_epoch_keeps_objects(&marks->epoch, &now))
        return;
    u64 old_start = cog_vm_global(vm, COG_OLD_SPACE_START);
    ARRAY_FOREACH (mark, &marks->all) {
        u64 *addresses[] = {&mark->process, &mark->list, &mark->context};
        for (size_t i = 0; i < COUNT_OF(addresses) && mark->process; i++) {
            *addresses[i] = follow(vm, &marks->epoch, &now, old_start, *addresses[i]);
            mark->process = *addresses[i] ? mark->process : 0;
        }
    }
    marks->epoch = now;
    settle_marks(marks, vm);
}

static struct cog_mark read_mark(const struct cog_vm *vm, u64 process, bool is_first)
{
    u64 slots[PROCESS_LIST + 1];
    bool holds = is_pointer(process) && vm->memory->read(vm->memory, slots, sizeof slots, slot_address(process, 0)) &&
                 is_pointer(slots[PROCESS_LIST]) && is_pointer(slots[PROCESS_SUSPENDED_CONTEXT]) &&
                 (!is_first || cog_vm_word(vm, slot_address(slots[PROCESS_LIST], LIST_FIRST_LINK)) == process);
    return holds ? (struct cog_mark){process, slots[PROCESS_LIST], slots[PROCESS_SUSPENDED_CONTEXT], is_first}
                 : (struct cog_mark){.is_first = is_first};
}

void cog_marks_set(struct cog_marks *marks, struct cog_reader *reader)
{
    const struct cog_vm *vm = &reader->vm;
    cog_marks_follow(marks, reader);
    ARRAY_FOREACH (mark, &marks->all) {
        u64 process = mark->process;
        if (mark->is_first)
            process = mark[-1].process ? cog_vm_word(vm, slot_address(mark[-1].list, LIST_FIRST_LINK)) : 0;
        *mark = read_mark(vm, process, mark->is_first);
    }
    map_free(&marks->by_standing);
    settle_marks(marks, vm);
}

/* Backwards, so that a member was in its queue whenever the first of that queue was looked at. */
void cog_marks_check(struct cog_marks *marks, struct cog_reader *reader)
{
    cog_marks_follow(marks, reader);
    for (size_t i = marks->all.count; i-- > 0;) {
        struct cog_mark *mark = &marks->all.items[i], now = read_mark(&reader->vm, mark->process, mark->is_first);
        mark->process = now.list == mark->list && now.context == mark->context ? now.process : 0;
    }
    settle_marks(marks, &reader->vm);
}
