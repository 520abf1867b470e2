#include "daemon/inspect/heap_growth.h"

#include "daemon/host/clock.h"
#include "util/clock.h"

#include <errno.h>

enum {
    REST_FOR_EACH_WORK = 9,
    SHORTEST_PART = 4, /* two counts are worth comparing if they are a quarter of the time apart */
};

int heap_count_take(struct heap_count *count, struct inspection *inspection, struct error *error)
{
    *count = (struct heap_count){0};
    inspection_check_frozen(inspection);
    bool is_taken = cog_census_take(&count->census, &inspection->reader);
    count->time_ns = steady_ns();
    int status = inspection_check_alive(inspection, error);
    if (status == 0 && !is_taken)
        status = error_set(error, -EAGAIN, "%s",
                           inspection->reader.is_frozen
                               ? "the VM is stopped within a collection; let it go on for a moment, and try again"
                               : "the heap could not be counted between two of the VM's collections; try again when "
                                 "it is less busy");
    if (status < 0)
        cog_census_clear(&count->census);
    return status;
}

int heap_growth_watch(struct heap_growth *growth, struct inspection *inspection, struct error *error)
{
    if (!growth->first.time_ns) {
        int status = heap_count_take(&growth->first, inspection, error);
        growth->full_gcs_seen = growth->first.census.full_gcs;
        return status;
    }
    uint64_t full_gcs = cog_vm_global(&inspection->reader.vm, COG_FULL_GCS), seen = growth->full_gcs_seen;
    growth->full_gcs_seen = full_gcs;
    if (full_gcs == seen || monotonic_ns() < growth->rested_ns)
        return inspection_check_alive(inspection, error);

    struct heap_count count;
    uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    int status = heap_count_take(&count, inspection, error);
    growth->rested_ns = monotonic_ns() + REST_FOR_EACH_WORK * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
    if (status < 0)
        return status == -EAGAIN ? 0 : status;
    count.follows_full_gc = true;
    growth->full_gcs_seen = count.census.full_gcs;
    struct heap_count *kept = growth->first_clean.time_ns ? &growth->last_clean : &growth->first_clean;
    cog_census_clear(&kept->census);
    *kept = count;
    return 0;
}

/* Garbage in the earlier count can hide growth, but garbage in the later one invents it. So a clean end matters more.
 */
static void choose_counts(const struct heap_growth *growth, struct heap_comparison *comparison)
{
    const struct heap_count *newest_clean = growth->last_clean.time_ns ? &growth->last_clean : &growth->first_clean;
    const struct heap_count *pairs[][2] = {
        {&growth->first_clean, &growth->last_clean},
        {&growth->first, newest_clean},
        {&growth->first_clean, &growth->last},
    };
    uint64_t shortest_ns = (growth->last.time_ns - growth->first.time_ns) / SHORTEST_PART;
    comparison->before = &growth->first;
    comparison->after = &growth->last;
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        if (pairs[i][0]->time_ns && pairs[i][1]->time_ns > pairs[i][0]->time_ns + shortest_ns) {
            comparison->before = pairs[i][0];
            comparison->after = pairs[i][1];
            return;
        }
    }
}

static void add_class(struct heap_comparison *comparison, const struct cog_class_count *before,
                      const struct cog_class_count *after)
{
    struct class_growth growth = {.name = (after ? after : before)->name};
    const struct cog_class_count *sides[] = {before, after};
    for (int side = 0, sign = -1; side < 2; side++, sign = 1) {
        if (!sides[side])
            continue;
        struct cog_amount eden = comparison->leaves_out_eden ? sides[side]->in_eden : (struct cog_amount){0};
        struct cog_amount amount = {sides[side]->all.instances - eden.instances, sides[side]->all.bytes - eden.bytes};
        growth.instances += sign * (int64_t)amount.instances;
        growth.bytes += sign * (int64_t)amount.bytes;
        growth.amount = sign > 0 ? amount : growth.amount;
    }
    if (growth.instances || growth.bytes)
        ARRAY_PUSH(&comparison->classes, growth);
}

static int by_bytes_gained(const void *left, const void *right)
{
    const struct class_growth *a = left, *b = right;
    return a->bytes == b->bytes ? strcmp(a->name, b->name) : a->bytes > b->bytes ? -1 : 1;
}

static void compare(struct heap_comparison *comparison)
{
    const struct cog_census *before = &comparison->before->census, *after = &comparison->after->census;
    comparison->leaves_out_eden = before->scavenges != after->scavenges || before->full_gcs != after->full_gcs;
    for (size_t i = 0, j = 0; i < before->classes.count || j < after->classes.count;) {
        const struct cog_class_count *old = i < before->classes.count ? &before->classes.items[i] : NULL;
        const struct cog_class_count *new = j < after->classes.count ? &after->classes.items[j] : NULL;
        if (old && new && old->class_index > new->class_index)
            old = NULL;
        else if (old && new && (old->class_index < new->class_index || strcmp(old->name, new->name) != 0))
            new = NULL;
        add_class(comparison, old, new);
        i += old != NULL;
        j += new != NULL;
    }
    if (comparison->classes.count)
        qsort(comparison->classes.items, comparison->classes.count, sizeof *comparison->classes.items, by_bytes_gained);
}

int heap_growth_finish(struct heap_growth *growth, struct inspection *inspection, struct heap_comparison *comparison,
                       struct error *error)
{
    *comparison = (struct heap_comparison){0};
    int status = heap_count_take(&growth->last, inspection, error);
    if (status < 0)
        return status;
    choose_counts(growth, comparison);
    compare(comparison);
    return 0;
}

void heap_growth_free(struct heap_growth *growth)
{
    cog_census_clear(&growth->first.census);
    cog_census_clear(&growth->first_clean.census);
    cog_census_clear(&growth->last_clean.census);
    cog_census_clear(&growth->last.census);
}
