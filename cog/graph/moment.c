#include "cog/graph/moment.h"

#include "cog/heap/classes.h"

enum {
    MAX_REMEMBERED = 4 << 20,
    OBJECTS_BETWEEN_CHECKS = 256,
    EDEN_ROUNDS = 3,
    CUT_EDEN_BYTES = 16 * 1024,
    MAX_FOLLOWED_BYTES = 128 * 1024,
};

static bool still_holds(const struct cog_moment *moment, struct cog_reader *reader)
{
    struct cog_epoch now = cog_epoch_read(&reader->vm);
    return cog_epoch_keeps_objects(&moment->epoch, &now) && reader->may_go_on(reader, false);
}

static void copy_object(struct cog_moment *moment, u64 oop)
{
    struct spur_object object = {oop, is_pointer(oop) ? cog_vm_word(&moment->vm, oop) : 0};
    u64 bytes = spur_object_bytes(&moment->vm, object);
    if (bytes > COG_LARGE_OBJECT && moment->haste >= COG_SKIPS_LARGE) {
        ARRAY_PUSH(&moment->skipped.all, oop);
        return;
    }
    /* Its first page has been copied by now, and that is all for most. */
    u64 end = oop + bytes - (header_slots(object.header) == OVERFLOW_SLOTS ? WORD : 0);
    u64 next_page = (oop / MEMORY_PAGE_SIZE + 1) * MEMORY_PAGE_SIZE;
    if (bytes && (end <= next_page || cog_snapshot_refresh(&moment->first, next_page, end)))
        ARRAY_PUSH(&moment->old.all, oop);
}

static void list_remembered(struct cog_address_list *list, const struct cog_vm *vm, enum cog_global set,
                            enum cog_global count_of_set)
{
    u64 count = cog_vm_global(vm, count_of_set);
    if (count == 0 || count > MAX_REMEMBERED)
        return;
    ARRAY_RESERVE(&list->all, list->all.count + count);
    if (vm->memory->read(vm->memory, list->all.items + list->all.count, count * WORD, cog_vm_global(vm, set)))
        list->all.count += count;
}

static bool copy_old(struct cog_moment *moment, struct cog_reader *reader, const struct cog_address_list *wanted)
{
    struct cog_address_list list = {0};
    ARRAY_FOREACH (oop, &wanted->all)
        ARRAY_PUSH(&list.all, *oop);
    if (moment->haste == COG_SKIPS_YOUNG) {
        ARRAY_FREE(&moment->skipped.all);
        moment->skipped = list;
        return true;
    }
    list_remembered(&list, &reader->vm, COG_REMEMBERED_SET, COG_REMEMBERED_COUNT);
    list_remembered(&list, &reader->vm, COG_PERM_REMEMBERED_SET, COG_PERM_REMEMBERED_COUNT);
    if (list.all.count)
        qsort(list.all.items, list.all.count, sizeof *list.all.items, by_u64);
    bool holds = true;
    for (size_t i = 0; holds && i < list.all.count; i++) {
        if (i == 0 || list.all.items[i] != list.all.items[i - 1])
            copy_object(moment, list.all.items[i]);
        holds = (i + 1) % OBJECTS_BETWEEN_CHECKS || still_holds(moment, reader);
    }
    ARRAY_FREE(&list.all);
    return holds;
}

static void copy_stacks(struct cog_moment *moment, const struct cog_vm *live)
{
    cog_find_frames(&moment->frames, &moment->vm);
    moment->running = spur_slot(&moment->vm, cog_scheduler(&moment->vm), SCHEDULER_ACTIVE_PROCESS);
    if (cog_vm_global(live, COG_PROCESS_SWITCHES) != moment->epoch.process_switches)
        moment->running = (struct spur_object){0};
}

/* Eden comes last, so that what was copied before points to nothing past its end. It is followed as it grows, unless it
 * grows faster than it can be copied. */
static bool copy_eden(struct cog_moment *moment, const struct cog_vm *live)
{
    moment->eden.start = moment->eden.end = cog_vm_global(live, COG_EDEN_START);
    for (int round = 0; round < EDEN_ROUNDS && moment->haste != COG_SKIPS_YOUNG; round++) {
        u64 end = cog_vm_global(live, COG_EDEN_END);
        if (moment->haste >= COG_CUTS_EDEN && end - moment->eden.start > CUT_EDEN_BYTES)
            end = moment->eden.start + CUT_EDEN_BYTES;
        if (round > 0 && end - moment->eden.end > MAX_FOLLOWED_BYTES)
            break;
        if (!cog_snapshot_refresh(&moment->first, moment->eden.end, end))
            return false;
        moment->eden.end = end;
    }
    return true;
}

bool cog_moment_take(struct cog_moment *moment, struct cog_reader *reader, const struct cog_address_list *wanted)
{
    moment->first.source = reader->vm.memory;
    moment->vm = (struct cog_vm){reader->vm.build, reader->vm.bias, &moment->first.memory};
    moment->old.all.count = moment->skipped.all.count = 0;
    cog_snapshot_begin(&moment->first);
    if (!cog_epoch_await(reader, &moment->epoch) || cog_epoch_is_collecting(&moment->epoch))
        return false;
    copy_stacks(moment, &reader->vm);
    moment->past = (struct cog_range){moment->epoch.past_start, cog_vm_global(&reader->vm, COG_PAST_END)};
    moment->past.end = moment->haste == COG_SKIPS_YOUNG ? moment->past.start : moment->past.end;
    if (!copy_old(moment, reader, wanted))
        return false;
    size_t old_pages = moment->first.numbers.count;
    if (!cog_snapshot_refresh(&moment->first, moment->past.start, moment->past.end) || !copy_eden(moment, &reader->vm))
        return false;
    moment->has_switched = cog_vm_global(&reader->vm, COG_PROCESS_SWITCHES) != moment->epoch.process_switches;
    return cog_snapshot_repeat(&moment->second, &moment->first,
                               moment->haste >= COG_SKIPS_LARGE ? old_pages : moment->first.numbers.count) &&
           still_holds(moment, reader) && !moment->first.is_full;
}

void cog_moment_clear(struct cog_moment *moment)
{
    cog_snapshot_clear(&moment->first);
    cog_snapshot_clear(&moment->second);
    cog_live_frames_clear(&moment->frames);
    ARRAY_FREE(&moment->old.all);
    ARRAY_FREE(&moment->skipped.all);
}
