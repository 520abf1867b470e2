#include "cog/heap/process_finder.h"

enum verdict {
    UNKNOWN,
    OTHER,
    PROCESS,
    PERMANENT_PROCESS, /* the class has an instance in perm space */
};

static bool is_process_class(struct cog_process_finder *finder, u32 class_index)
{
    const struct cog_vm *vm = &finder->reader->vm;
    struct spur_object class = spur_class_at(vm, class_index);
    /* Most classes that have an instance are metaclasses, and their superclasses are many. */
    if (header_slots(class.header) == cog_vm_global(vm, COG_METACLASS_SLOTS))
        return false;
    if (!finder->process_class.oop)
        finder->process_class = cog_process_class(vm);
    return spur_inherits_from(vm, class, finder->process_class);
}

/* These reads are most of a small heap's scan, which must fit between two full collections. So one epoch serves as many
 * classes as it lasts for. */
static enum verdict judge(struct cog_process_finder *finder, u32 class_index)
{
    const struct cog_vm *vm = &finder->reader->vm;
    while (finder->reader->may_go_on(finder->reader, false)) {
        bool is_process = is_process_class(finder, class_index);
        struct cog_epoch now = cog_epoch_read(vm);
        if (cog_epoch_keeps_objects(&finder->judging_epoch, &now))
            return is_process ? PROCESS : OTHER;
        finder->process_class.oop = 0;
        if (!cog_epoch_await(finder->reader, &now))
            break;
        finder->judging_epoch = now;
    }
    return UNKNOWN;
}

static bool has_process_shape(u64 header)
{
    return header_slots(header) > PROCESS_LIST && header_format(header) <= FORMAT_LAST_POINTERS &&
           header_class_index(header) > CLASS_INDEX_LAST_HIDDEN;
}

static bool visit(struct cog_scan *scan, enum cog_space space, struct spur_object object,
                  u64 bytes __attribute__((unused)), const u64 *slots)
{
    struct cog_process_finder *finder = (struct cog_process_finder *)scan;
    u32 class_index = header_class_index(object.header);
    if (!has_process_shape(object.header))
        return true;
    while (finder->verdicts.count <= class_index)
        ARRAY_PUSH(&finder->verdicts, UNKNOWN);
    u8 *verdict = &finder->verdicts.items[class_index];
    if (*verdict == UNKNOWN)
        *verdict = judge(finder, class_index);
    if (*verdict < PROCESS)
        return *verdict == OTHER;
    if (space == COG_PERM_SPACE)
        *verdict = PERMANENT_PROCESS;
    u64 list = slots ? slots[PROCESS_LIST] : spur_slot_word(&finder->reader->vm, object, PROCESS_LIST);
    enum cog_life life = is_pointer(list) && list != finder->nil ? COG_ALIVE : COG_MAYBE_ALIVE;
    if (finder->found[space].count >= COG_MAX_PROCESS_OBJECTS) {
        cog_process_count_add(&finder->excess[space], life);
        scan->signposts.run_end = 0; /* so that this one is met again after a full collection */
        return true;
    }
    ARRAY_PUSH(&finder->found[space], (struct cog_found_process){object.oop, life});
    if (space == COG_OLD_SPACE)
        ARRAY_PUSH(&finder->old_classes, class_index);
    return true;
}

/* A full collection frees class indices for other classes, but not those that still have instances. */
static void forget_old_from(struct cog_scan *scan, u64 address)
{
    struct cog_process_finder *finder = (struct cog_process_finder *)scan;
    struct cog_found_process *found = finder->found[COG_OLD_SPACE].items;
    ARRAY_FOREACH (verdict, &finder->verdicts)
        *verdict = *verdict == PERMANENT_PROCESS ? *verdict : UNKNOWN;
    size_t kept = 0;
    for (size_t i = 0; i < finder->old_classes.count; i++) {
        u32 class_index = finder->old_classes.items[i];
        if (found[i].oop >= address)
            continue;
        if (finder->verdicts.items[class_index] == UNKNOWN)
            finder->verdicts.items[class_index] = PROCESS;
        finder->old_classes.items[kept] = class_index;
        found[kept++] = found[i];
    }
    finder->found[COG_OLD_SPACE].count = finder->old_classes.count = kept;
    finder->excess[COG_OLD_SPACE] = (struct cog_process_count){0};
    finder->generation++;
}

static void forget(struct cog_scan *scan, enum cog_space space)
{
    struct cog_process_finder *finder = (struct cog_process_finder *)scan;
    if (space == COG_OLD_SPACE)
        forget_old_from(scan, 0);
    finder->found[space].count = 0;
    finder->excess[space] = (struct cog_process_count){0};
}

struct cog_process_finder *cog_process_finder_new(void)
{
    struct cog_process_finder finder = {
        .scan = {.may_lack_young = true, .visit = visit, .forget = forget, .forget_old_from = forget_old_from}};
    return xmemdup(&finder, sizeof finder);
}

void cog_process_finder_free(struct cog_process_finder *finder)
{
    if (!finder)
        return;
    cog_scan_clear(&finder->scan);
    for (int space = 0; space < COG_SPACE_COUNT; space++)
        ARRAY_FREE(&finder->found[space]);
    ARRAY_FREE(&finder->verdicts);
    ARRAY_FREE(&finder->old_classes);
    free(finder);
}

bool cog_process_finder_update(struct cog_process_finder *finder, struct cog_reader *reader, enum cog_reach reach)
{
    finder->reader = reader;
    finder->nil = cog_vm_global(&reader->vm, COG_NIL);
    return cog_scan_update(&finder->scan, reader, reach);
}

bool cog_process_finder_recognises(const struct cog_process_finder *finder, u64 header)
{
    u32 class_index = header_class_index(header);
    return has_process_shape(header) && class_index < finder->verdicts.count &&
           finder->verdicts.items[class_index] >= PROCESS;
}
