#include "daemon/inspect/heap_growth.h"

enum {
    SHORTEST_PART = 4, /* two counts are worth comparing if they are a quarter of the time apart */
};

void heap_growth_add(struct heap_growth *growth, const struct heap_count *count)
{
    struct heap_count *kept = growth->first.time_ns ? &growth->last : &growth->first;
    if (count->follows_full_gc)
        kept = growth->first_clean.time_ns ? &growth->last_clean : &growth->first_clean;
    cog_census_clear(&kept->census);
    *kept = *count;
}

static const struct heap_count *newest_clean(const struct heap_growth *growth)
{
    return growth->last_clean.time_ns ? &growth->last_clean : &growth->first_clean;
}

const struct heap_count *heap_growth_newest(const struct heap_growth *growth)
{
    return newest_clean(growth)->time_ns > growth->last.time_ns ? newest_clean(growth) : &growth->last;
}

/* Garbage in the earlier count can hide growth, but garbage in the later one invents it. So a clean end matters more.
 */
static void choose_counts(const struct heap_growth *growth, struct heap_comparison *comparison)
{
    const struct heap_count *newest = heap_growth_newest(growth);
    const struct heap_count *pairs[][2] = {
        {&growth->first_clean, &growth->last_clean},
        {&growth->first, newest_clean(growth)},
        {&growth->first_clean, newest},
    };
    uint64_t shortest_ns = (newest->time_ns - growth->first.time_ns) / SHORTEST_PART;
    comparison->before = &growth->first;
    comparison->after = newest;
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

bool heap_growth_compare(const struct heap_growth *growth, struct heap_comparison *comparison)
{
    *comparison = (struct heap_comparison){0};
    if (!heap_growth_newest(growth)->time_ns)
        return false;
    choose_counts(growth, comparison);
    compare(comparison);
    return true;
}

void heap_growth_free(struct heap_growth *growth)
{
    cog_census_clear(&growth->first.census);
    cog_census_clear(&growth->first_clean.census);
    cog_census_clear(&growth->last_clean.census);
    cog_census_clear(&growth->last.census);
}
