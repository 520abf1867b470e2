#include "cog/heap/census.h"

#include "cog/heap/classes.h"

struct counter {
    struct cog_scan scan; /* first, so that its callbacks find the rest */
    ARRAY(struct cog_amount) by_index[COG_SPACE_COUNT];
};

static bool visit(struct cog_scan *scan, enum cog_space space, struct spur_object object, u64 bytes,
                  const u64 *slots __attribute__((unused)))
{
    __auto_type amounts = &((struct counter *)scan)->by_index[space];
    u32 index = header_class_index(object.header);
    index = index < COG_MAX_COUNTED_CLASSES ? index : COG_MAX_COUNTED_CLASSES;
    if (index >= amounts->count) {
        ARRAY_RESERVE(amounts, index + 1);
        memset(amounts->items + amounts->count, 0, (index + 1 - amounts->count) * sizeof *amounts->items);
        amounts->count = index + 1;
    }
    amounts->items[index].instances++;
    amounts->items[index].bytes += bytes;
    return true;
}

static void forget(struct cog_scan *scan, enum cog_space space)
{
    ((struct counter *)scan)->by_index[space].count = 0;
}

/* After become:, several indices can stand for one class. Its hash is the one that it goes by. */
static void read_class(struct cog_class_count *count, struct cog_reader *reader, u64 full_gcs)
{
    const struct cog_vm *vm = &reader->vm;
    /* A full collection may have given the index to another class. */
    for (struct cog_epoch before; cog_epoch_await(reader, &before) && before.full_gcs == full_gcs;) {
        struct spur_object class = spur_class_at(vm, count->class_index);
        char *name = spur_class_name(vm, class);
        bool is_alias = name && spur_class_at(vm, header_hash(class.header)).oop == class.oop;
        struct cog_epoch after = cog_epoch_read(vm);
        if (cog_epoch_keeps_objects(&before, &after)) {
            count->name = name;
            count->class_index = is_alias ? header_hash(class.header) : count->class_index;
            return;
        }
        free(name);
    }
}

static int by_index(const void *left, const void *right)
{
    u32 a = ((const struct cog_class_count *)left)->class_index,
        b = ((const struct cog_class_count *)right)->class_index;
    return (a > b) - (a < b);
}

static void merge_aliases(struct cog_census *census)
{
    if (census->classes.count == 0)
        return;
    qsort(census->classes.items, census->classes.count, sizeof *census->classes.items, by_index);
    struct cog_class_count *last = census->classes.items;
    for (struct cog_class_count *next = last + 1; next < census->classes.items + census->classes.count; next++) {
        if (next->class_index != last->class_index) {
            *++last = *next;
            continue;
        }
        cog_amount_add(&last->all, next->all);
        cog_amount_add(&last->in_eden, next->in_eden);
        free(next->name);
    }
    census->classes.count = last + 1 - census->classes.items;
}

static void name_classes(struct cog_census *census, const struct counter *counter, struct cog_reader *reader)
{
    size_t name_bytes = 0;
    for (u32 index = 0; index <= COG_MAX_COUNTED_CLASSES; index++) {
        struct cog_class_count count = {.class_index = index};
        for (int space = 0; space < COG_SPACE_COUNT; space++) {
            if (index >= counter->by_index[space].count)
                continue;
            cog_amount_add(&count.all, counter->by_index[space].items[index]);
            if (space == COG_EDEN)
                count.in_eden = counter->by_index[space].items[index];
        }
        if (index <= CLASS_INDEX_LAST_HIDDEN || count.all.instances == 0) {
            census->hidden_bytes += count.all.bytes;
            continue;
        }
        if (index == COG_MAX_COUNTED_CLASSES)
            count.name = xstrdup("[other classes]");
        else if (name_bytes < COG_MAX_CLASS_NAME_BYTES)
            read_class(&count, reader, census->full_gcs);
        else
            census->names_left_out++;
        count.name = count.name ? count.name : xasprintf(UNNAMED_CLASS_FORMAT, index);
        name_bytes += strlen(count.name);
        ARRAY_PUSH(&census->classes, count);
    }
    merge_aliases(census);
}

static enum cog_census_outcome explain_failure(const struct cog_scan *scan, const struct cog_epoch *start,
                                               struct cog_reader *reader)
{
    struct cog_epoch end = cog_epoch_read(&reader->vm);
    /* Nothing else makes a census fail while the reader has patience left. */
    if (reader->may_go_on(reader, false) || cog_is_frozen_in_collection(reader))
        return COG_CENSUS_FROZEN_IN_COLLECTION;
    if (cog_epoch_blames_scavenges(start, &end, scan->lost_young_tries))
        return COG_CENSUS_MET_SCAVENGES;
    return cog_epoch_met_full_gc(start, &end) ? COG_CENSUS_MET_FULL_GC : COG_CENSUS_UNFINISHED;
}

enum cog_census_outcome cog_census_take(struct cog_census *census, struct cog_reader *reader)
{
    struct cog_epoch start = cog_epoch_read(&reader->vm);
    struct counter counter = {.scan = {.visit = visit, .forget = forget}};
    bool is_taken = false;
    *census = (struct cog_census){0};
    /* A scavenge that is frozen halfway has some objects twice. */
    while (!is_taken && cog_scan_update(&counter.scan, reader, COG_WITH_EDEN) &&
           !cog_epoch_is_collecting(&counter.scan.epoch)) {
        census->full_gcs = counter.scan.epoch.full_gcs;
        census->scavenges = counter.scan.epoch.scavenges;
        census->is_damaged = cog_scan_is_damaged(&counter.scan);
        census->damaged_bytes = cog_scan_damaged_bytes(&counter.scan);
        name_classes(census, &counter, reader);
        is_taken = cog_vm_global(&reader->vm, COG_FULL_GCS) == census->full_gcs && reader->may_go_on(reader, false);
        if (!is_taken)
            cog_census_clear(census);
    }
    enum cog_census_outcome outcome = is_taken ? COG_CENSUS_TAKEN : explain_failure(&counter.scan, &start, reader);
    cog_scan_clear(&counter.scan);
    for (int space = 0; space < COG_SPACE_COUNT; space++)
        ARRAY_FREE(&counter.by_index[space]);
    return outcome;
}

void cog_census_clear(struct cog_census *census)
{
    ARRAY_FOREACH (class, &census->classes)
        free(class->name);
    ARRAY_FREE(&census->classes);
    *census = (struct cog_census){0};
}
