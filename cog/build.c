#include "cog/build.h"

#include "cog/layout.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A copy costs about as much as two more cache lines do. */
enum {
    MAX_SPAN_GAP = 448
};

static bool is_same(const char *a, const char *b)
{
    return a[0] == b[0] && strcmp(a, b) == 0;
}

/* A compiler may split a struct into a symbol for each field. Only first fields are read. */
static bool names_global(const char *name, const char *global)
{
    size_t length = name[0] == global[0] ? strlen(global) : 0;
    return length && strncmp(name, global, length) == 0 && (!name[length] || strcmp(name + length, ".0") == 0);
}

void cog_build_note_symbol(struct cog_build *build, const char *name, struct cog_symbol symbol)
{
    /* Plugins are linked after the VM proper, and their file-local names may repeat its. */
    for (size_t i = 0; i < cog_source_count; i++) {
        if (!build->sources[i].address && names_global(name, cog_sources[i].symbol))
            build->sources[i] = symbol;
    }
    for (int i = 0; i < COG_LANDMARK_COUNT; i++) {
        if (!build->landmarks[i].address && is_same(name, cog_landmark_symbols[i]))
            build->landmarks[i] = symbol;
    }
}

static struct cog_location locate(const struct cog_source *source, struct cog_symbol symbol)
{
    if (source->is_field)
        return (struct cog_location){symbol.address, symbol.size, source->offset, true};
    return (struct cog_location){.address = symbol.address + source->offset, .size = symbol.size - source->offset};
}

void cog_build_settle(struct cog_build *build)
{
    u32 landmarks = 0;
    for (int i = 0; i < COG_LANDMARK_COUNT; i++)
        landmarks |= build->landmarks[i].address ? 1U << i : 0;
    build->version = cog_version_find(landmarks);
    memset(build->globals, 0, sizeof build->globals);
    for (size_t i = 0; i < cog_source_count; i++) {
        if (cog_sources[i].versions & build->version->bit && build->sources[i].address)
            build->globals[cog_sources[i].global] = locate(&cog_sources[i], build->sources[i]);
    }
    if (build->fp_range_count > COG_MAX_FP_RANGES)
        build->fp_range_count = 0;
}

bool cog_build_is_vm(const struct cog_build *build)
{
    return build->landmarks[COG_INTERPRET].address &&
           (build->landmarks[COG_PLUGIN_PROXY].address || build->globals[COG_STACK_PAGE].address);
}

const char *cog_build_missing_symbol(const struct cog_build *build, enum cog_need need)
{
    for (size_t i = 0; i < cog_source_count; i++) {
        if (cog_sources[i].versions & build->version->bit && cog_sources[i].need == need && !build->sources[i].address)
            return cog_sources[i].symbol;
    }
    for (int i = COG_FIRST_COLLECTOR_STEP; need == COG_FOR_FOLLOWING && i < COG_LANDMARK_COUNT; i++) {
        if (!build->landmarks[i].address)
            return cog_landmark_symbols[i];
    }
    return NULL;
}

bool cog_build_can_walk(const struct cog_build *build, char *reason, size_t reason_size)
{
    const char *missing = cog_build_missing_symbol(build, COG_FOR_STACKS);
    if (!missing)
        return true;

    bool has_globals = build->globals[COG_FRAME_POINTER].address || build->globals[COG_CODE_BASE].address;
    if (has_globals)
        snprintf(reason, reason_size,
                 "this build of the VM has no symbol `%s`; for Smalltalk frames, " COG_USE_KNOWN_VM, missing);
    else if (build->version->family[0])
        snprintf(reason, reason_size,
                 "its executable is stripped; for Smalltalk frames, use an unstripped build, or install its debug file "
                 "(found by build id or debug link, and owned by root or by you)");
    else
        snprintf(reason, reason_size,
                 "it is not a Cog VM or a Stack VM, or is a stripped one that exports too little to tell; for "
                 "Smalltalk frames, install its debug file, or " COG_USE_KNOWN_VM);
    return false;
}

static u32 end_of_ranges(const struct cog_build *build, enum cog_local local)
{
    u32 end = 0;
    while (end < build->fp_range_count && build->fp_ranges[end].local <= local)
        end++;
    return end;
}

/* The place that holds the variable over the most code. */
static struct cog_place usual_fp_place(const struct cog_build *build)
{
    u32 count = end_of_ranges(build, COG_LOCAL_FP);
    struct cog_place usual = count ? (struct cog_place){0} : build->stored_fp_place;
    u64 longest = 0;
    for (u32 i = 0; i + 1 < count; i++) {
        const struct cog_place *place = &build->fp_ranges[i].place;
        if (place->kind == COG_PLACE_UNKNOWN || memcmp(place, &usual, sizeof usual) == 0)
            continue;
        u64 length = 0;
        for (u32 j = i; j + 1 < count; j++) {
            if (memcmp(place, &build->fp_ranges[j].place, sizeof *place) == 0)
                length += build->fp_ranges[j + 1].start - build->fp_ranges[j].start;
        }
        if (length > longest) {
            longest = length;
            usual = *place;
        }
    }
    return usual;
}

static int compare_addresses(const void *a, const void *b, void *globals)
{
    u64 first = ((struct cog_location *)globals)[*(const int *)a].address;
    u64 second = ((struct cog_location *)globals)[*(const int *)b].address;
    return (first > second) - (first < second);
}

/* A span stays within one page, because a page that the VM has not touched yet cannot be read. */
static bool can_extend(const struct cog_span *span, u64 address, u64 size, u64 room)
{
    u64 grown = address + size - span->address;
    return address - span->address <= (u64)span->size + MAX_SPAN_GAP && grown >= span->size && grown <= COG_MAX_SPAN &&
           span->at + grown <= room && (address + size - 1) / 4096 == span->address / 4096;
}

static void plan_spans(const struct cog_build *build, u64 bias, enum cog_global_group group, struct cog_target *target)
{
    u32 first = cog_first_global(group), count = cog_first_global(group + 1) - first;
    int order[COG_WALK_GLOBAL_COUNT];
    for (u32 i = 0; i < count; i++)
        order[i] = (int)(first + i);
    qsort_r(order, count, sizeof *order, compare_addresses, (void *)build->globals);

    struct cog_span *span = NULL;
    for (u32 i = 0; i < count; i++) {
        const struct cog_location *symbol = &build->globals[order[i]];
        if (!symbol->address)
            continue;
        u64 address = bias + symbol->address, size = symbol->size < WORD ? symbol->size : WORD;
        if (!span || !can_extend(span, address, size, COG_SPAN_BYTES - COG_WALK_GLOBAL_COUNT * WORD)) {
            u16 at = span ? span->at + span->size : 0;
            span = &target->spans[first + target->span_counts[group]++];
            *span = (struct cog_span){.address = address, .at = at};
        }
        span->size = address + size - span->address;
        target->globals[order[i]].at = span->at + (address - span->address);
        target->globals[order[i]].size = size;
        target->globals[order[i]].field = symbol->is_field ? symbol->field + 1 : 0;
    }
}

void cog_build_target(const struct cog_build *build, u64 bias, struct cog_target *target)
{
    u64 reentry_pc = build->globals[COG_REENTRY_PC].address;
    *target = (struct cog_target){
        .layout = build->version->layout,
        .reentry_pc_address = reentry_pc ? bias + reentry_pc : 0,
        .interpret_start = bias + build->landmarks[COG_INTERPRET].address,
        .interpret_end = bias + build->landmarks[COG_INTERPRET].address + build->landmarks[COG_INTERPRET].size,
        .usual_fp_place = usual_fp_place(build),
        .fp_range_count = build->fp_range_count,
    };
    for (enum cog_local local = 0; local < COG_LOCAL_COUNT; local++)
        target->range_ends[local] = end_of_ranges(build, local);
    for (enum cog_global_group group = 0; group < COG_GROUP_COUNT; group++)
        plan_spans(build, bias, group, target);
}
