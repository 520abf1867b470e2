#include "profile/timeline.h"

#include "profile/call_tree.h"
#include "profile/summary.h"
#include "util/clock.h"
#include "util/map.h"

/* How long a sample is drawn when its weight is not a time. */
#define UNTIMED_SAMPLE_NS NS_PER_MS

/* A lane with more weight than this would not fit in 64 bits of nanoseconds. */
#define MOST_UNTIMED_SAMPLES (INT64_MAX / UNTIMED_SAMPLE_NS)

/* Each map's values are an index + 1. */
struct builder {
    struct timeline *timeline;
    const struct profile *profile;
    const struct format_options *options;
    bool by_cpu, split_lines;
    uint32_t *shown_frames, *shown_stacks; /* by the profile's ids: index + 1, or 0 until needed */
    struct map frames, stacks;
    struct map lanes_by_track, lanes_by_name;
    ARRAY(uint32_t) path;
};

static uint32_t frame_index(struct builder *builder, const struct profile_frame *frame)
{
    struct timeline *timeline = builder->timeline;
    uint64_t key = hash_word((uintptr_t)frame->name, (builder->split_lines ? frame->line : 0) ^ frame->method);
    key = hash_word(key, frame->block);
    for (uint64_t found; (found = map_get(&builder->frames, key)); key++) {
        const struct profile_frame *known = timeline->frames.items[found - 1];
        if (known->name == frame->name && (known->kind == FRAME_KERNEL) == (frame->kind == FRAME_KERNEL) &&
            known->method == frame->method && known->block == frame->block &&
            (!builder->split_lines || (known->file == frame->file && known->line == frame->line)))
            return found - 1;
    }
    ARRAY_PUSH(&timeline->frames, frame);
    map_put(&builder->frames, key, timeline->frames.count);
    return timeline->frames.count - 1;
}

static uint32_t child_of(struct builder *builder, uint32_t parent, uint32_t frame)
{
    struct timeline *timeline = builder->timeline;
    uint64_t key = (uint64_t)parent << 32 | frame, found = map_get(&builder->stacks, key);
    if (found)
        return found - 1;
    ARRAY_PUSH(&timeline->stacks, (struct timeline_stack){parent, frame, timeline->stacks.items[parent].depth + 1});
    map_put(&builder->stacks, key, timeline->stacks.count);
    return timeline->stacks.count - 1;
}

static uint32_t stack_index(struct builder *builder, uint32_t stack)
{
    static const struct profile_frame no_frames = {.name = NO_FRAMES_NAME, .kind = FRAME_MISSING};
    const struct profile *profile = builder->profile;
    if (stack == PROFILE_EMPTY_STACK)
        return child_of(builder, 0, frame_index(builder, &no_frames));

    for (; !builder->shown_stacks[stack]; stack = profile->stacks.items[stack].parent)
        ARRAY_PUSH(&builder->path, stack);
    uint32_t shown = builder->shown_stacks[stack] - 1;
    while (builder->path.count > 0) {
        stack = builder->path.items[--builder->path.count];
        uint32_t frame = profile->stacks.items[stack].frame;
        if (!builder->shown_frames[frame])
            builder->shown_frames[frame] = frame_index(builder, &profile->frames.items[frame]) + 1;
        shown = child_of(builder, shown, builder->shown_frames[frame] - 1);
        builder->shown_stacks[stack] = shown + 1;
    }
    return shown;
}

static uint32_t find_lane(struct builder *builder, const struct profile_track *track, uint16_t cpu)
{
    struct timeline *timeline = builder->timeline;
    AUTO_BUFFER struct buffer name = {0}, vm_name = {0};
    group_append_name(&name, GROUP_THREAD, track, cpu);
    for (enum group_key key = GROUP_PROCESS; key <= GROUP_CPU; key++) {
        if (key == GROUP_PROCESS ? timeline->is_by_process : builder->by_cpu) {
            buffer_append_text(&name, ", ");
            group_append_name(&name, key, track, cpu);
        }
        if (key == GROUP_PROCESS && track->namesake)
            buffer_printf(&name, " [%llu]", track->namesake + 1ULL);
    }
    uint64_t key = hash_text((uintptr_t)track->vm_id ^ track->pid, name.data);
    for (uint64_t found; (found = map_get(&builder->lanes_by_name, key)); key++) {
        const struct timeline_lane *known = &timeline->lanes.items[found - 1];
        if (known->track->vm_id == track->vm_id && known->track->pid == track->pid && !strcmp(known->name, name.data))
            return found - 1;
    }
    group_append_name(&vm_name, GROUP_VM, track, cpu);
    ARRAY_PUSH(&timeline->lanes,
               (struct timeline_lane){.track = track, .vm_name = buffer_take(&vm_name), .name = buffer_take(&name)});
    map_put(&builder->lanes_by_name, key, timeline->lanes.count);
    return timeline->lanes.count - 1;
}

static struct timeline_lane *merged_lane(struct builder *builder)
{
    struct timeline *timeline = builder->timeline;
    if (timeline->lanes.count > 0)
        return timeline->lanes.items;
    size_t count;
    AUTO_FREE const struct profile_track **vms = profile_vms(builder->profile, &count);
    if (count == 1)
        timeline->merged_track =
            (struct profile_track){.vm_id = vms[0]->vm_id, .image = vms[0]->image, .pid = vms[0]->pid};
    ARRAY_PUSH(&timeline->lanes, (struct timeline_lane){.track = &timeline->merged_track,
                                                        .vm_name = profile_title(builder->profile, builder->options),
                                                        .name = xstrdup("all threads")});
    return timeline->lanes.items;
}

static struct timeline_lane *lane_of(struct builder *builder, const struct profile_sample *sample)
{
    if (builder->timeline->is_merged)
        return merged_lane(builder);
    uint64_t key = (uint64_t)sample->track << 16 | sample->cpu, found = map_get(&builder->lanes_by_track, key);
    if (!found) {
        found = find_lane(builder, group_track_of(builder->profile, sample), sample->cpu) + 1;
        map_put(&builder->lanes_by_track, key, found);
    }
    return &builder->timeline->lanes.items[found - 1];
}

/* A radix sort: linear, and stable, so samples without times keep their order. */
static void sort_spans(struct timeline_lane *lane)
{
    size_t count = lane->spans.count;
    bool is_sorted = true;
    uint64_t varying_bits = 0;
    for (size_t i = 1; i < count; i++) {
        is_sorted &= lane->spans.items[i - 1].start_ns <= lane->spans.items[i].start_ns;
        varying_bits |= lane->spans.items[i - 1].start_ns ^ lane->spans.items[i].start_ns;
    }
    if (is_sorted)
        return;

    struct timeline_span *from = lane->spans.items, *to = xcalloc(lane->spans.capacity, sizeof *to);
    for (unsigned shift = 0; shift < 64 && varying_bits >> shift; shift += 8) {
        size_t place[257] = {0};
        for (size_t i = 0; i < count; i++)
            place[(uint8_t)(from[i].start_ns >> shift) + 1]++;
        for (size_t digit = 1; digit < COUNT_OF(place); digit++)
            place[digit] += place[digit - 1];
        for (size_t i = 0; i < count; i++)
            to[place[(uint8_t)(from[i].start_ns >> shift)]++] = from[i];
        struct timeline_span *sorted = to;
        to = from;
        from = sorted;
    }
    lane->spans.items = from;
    free(to);
}

static uint64_t duration_of(const struct timeline_lane *lane, const struct profile *profile, uint64_t weight)
{
    if (profile_is_timed(profile))
        return profile_weight_ns(profile, weight);
    if (profile_mode_counts_bytes(profile->mode))
        return UNTIMED_SAMPLE_NS;
    return lane->weight <= MOST_UNTIMED_SAMPLES ? weight * UNTIMED_SAMPLE_NS : weight;
}

/* A timer jitters, so a gap shorter than a period is no pause, and the span follows the last one directly. Returns
 * where the last one ends. */
static uint64_t place_spans(struct timeline_lane *lane, const struct profile *profile, uint64_t origin_ns)
{
    uint64_t period_ns = profile->rate_hz ? NS_PER_S / profile->rate_hz : UNTIMED_SAMPLE_NS;
    uint64_t end_ns = 0;
    size_t kept = 0;
    ARRAY_FOREACH (next, &lane->spans) {
        struct timeline_span span = *next, *last = kept ? &lane->spans.items[kept - 1] : NULL;
        span.start_ns = span.start_ns > origin_ns ? span.start_ns - origin_ns : 0;
        span.duration_ns = duration_of(lane, profile, span.weight);
        if (last && span.start_ns < end_ns + period_ns)
            span.start_ns = end_ns;
        if (last && span.start_ns == end_ns && span.stack == last->stack) {
            last->duration_ns += span.duration_ns;
            last->weight += span.weight;
            last->sample_count++;
        } else {
            lane->spans.items[kept++] = span;
        }
        end_ns = span.start_ns + span.duration_ns;
    }
    lane->spans.count = kept;
    return end_ns;
}

static int compare_lanes(const void *left, const void *right)
{
    const struct timeline_lane *a = left, *b = right;
    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    int order = strcmp(a->vm_name, b->vm_name);
    return order ? order : strcmp(a->name, b->name);
}

void timeline_build(struct timeline *timeline, const struct profile *profile, const struct format_options *options,
                    bool split_lines)
{
    *timeline = (struct timeline){.origin_ns = profile->start_ns, .is_merged = options->merge_lanes};
    /* Processes that wait do so at the same time, and would not fit on one lane. */
    timeline->is_by_process =
        !timeline->is_merged && (group_keys_have(&options->by, GROUP_PROCESS) || profile->mode == PROFILE_WALL);
    ARRAY_PUSH(&timeline->stacks, (struct timeline_stack){0});
    struct builder builder = {
        .timeline = timeline,
        .profile = profile,
        .options = options,
        .by_cpu = group_keys_have(&options->by, GROUP_CPU),
        .split_lines = split_lines,
        .shown_frames = xcalloc(profile->frames.count + 1, sizeof(uint32_t)),
        .shown_stacks = xcalloc(profile->stacks.count, sizeof(uint32_t)),
    };
    builder.shown_stacks[PROFILE_EMPTY_STACK] = 1;

    ARRAY_FOREACH (sample, &profile->samples) {
        if (sample->weight == 0)
            continue;
        struct timeline_lane *lane = lane_of(&builder, sample);
        lane->weight += sample->weight;
        ARRAY_PUSH(&lane->spans, (struct timeline_span){.start_ns = sample->time_ns,
                                                        .weight = sample->weight,
                                                        .sample_count = 1,
                                                        .stack = stack_index(&builder, sample->stack)});
        timeline->has_times |= sample->time_ns != 0;
        if (sample->time_ns && (!timeline->origin_ns || sample->time_ns < timeline->origin_ns))
            timeline->origin_ns = sample->time_ns;
    }
    ARRAY_FOREACH (lane, &timeline->lanes) {
        sort_spans(lane);
        uint64_t end_ns = place_spans(lane, profile, timeline->origin_ns);
        timeline->duration_ns = end_ns > timeline->duration_ns ? end_ns : timeline->duration_ns;
    }
    if (timeline->lanes.count > 1)
        qsort(timeline->lanes.items, timeline->lanes.count, sizeof *timeline->lanes.items, compare_lanes);

    free(builder.shown_frames);
    free(builder.shown_stacks);
    map_free(&builder.frames);
    map_free(&builder.stacks);
    map_free(&builder.lanes_by_track);
    map_free(&builder.lanes_by_name);
    ARRAY_FREE(&builder.path);
}

void timeline_free(struct timeline *timeline)
{
    ARRAY_FOREACH (lane, &timeline->lanes) {
        free(lane->vm_name);
        free(lane->name);
        ARRAY_FREE(&lane->spans);
    }
    ARRAY_FREE(&timeline->lanes);
    ARRAY_FREE(&timeline->stacks);
    ARRAY_FREE(&timeline->frames);
}

size_t timeline_walk_to(struct timeline_walker *walker, uint32_t stack)
{
    const struct timeline_stack *stacks = walker->timeline->stacks.items;
    uint32_t shared = stack;
    while (shared &&
           (stacks[shared].depth > walker->path.count || walker->path.items[stacks[shared].depth - 1] != shared))
        shared = stacks[shared].parent;
    uint32_t kept = stacks[shared].depth, depth = stacks[stack].depth;
    size_t changes = walker->path.count - kept + depth - kept;

    for (uint32_t at = walker->path.count; walker->on_leave && at-- > kept;)
        walker->on_leave(walker->context, stacks[walker->path.items[at]].frame, at);
    ARRAY_RESERVE(&walker->path, depth + 1);
    walker->path.count = depth;
    for (; stack != shared; stack = stacks[stack].parent)
        walker->path.items[stacks[stack].depth - 1] = stack;
    for (uint32_t at = kept; walker->on_enter && at < depth; at++)
        walker->on_enter(walker->context, stacks[walker->path.items[at]].frame, at);
    return changes;
}
