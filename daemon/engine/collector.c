#include "daemon/engine/collector.h"

#include "daemon/symbolize/source_lines.h"
#include "util/map.h"

/* Serials are never reused, so a cache of them only grows, and is emptied now and then. */
enum {
    MAX_CACHED_SERIALS = 1 << 16
};

struct step {
    uint64_t serial, address;
    uint32_t stack;
};

struct collector {
    struct profile *profile;
    bool source_lines;
    struct map frame_by_serial;      /* ids + 1 */
    ARRAY(struct step) last_stack;   /* the next sample mostly shares its outer frames */
    ARRAY(struct binary *) binaries; /* by frame id; held */
};

struct collector *collector_new(enum profile_mode mode, uint32_t rate_hz, bool source_lines)
{
    struct collector collector = {.profile = profile_new(mode, rate_hz), .source_lines = source_lines};
    return xmemdup(&collector, sizeof collector);
}

void collector_free(struct collector *collector)
{
    if (!collector)
        return;
    ARRAY_FOREACH (binary, &collector->binaries)
        binary_release(*binary);
    ARRAY_FREE(&collector->binaries);
    ARRAY_FREE(&collector->last_stack);
    map_free(&collector->frame_by_serial);
    profile_free(collector->profile);
    free(collector);
}

static uint32_t intern_frame(struct collector *collector, const struct sample_frame *frame, uint64_t address)
{
    struct profile_frame detail = *frame->frame;
    detail.address = address;
    uint32_t id = profile_frame_id(collector->profile, &detail);
    if (!collector->source_lines)
        return id;
    while (collector->binaries.count <= id)
        ARRAY_PUSH(&collector->binaries, NULL);
    if (address && !collector->binaries.items[id])
        collector->binaries.items[id] = binary_hold(frame->binary);
    return id;
}

static uint32_t frame_id(struct collector *collector, const struct sample_frame *frame, uint64_t address)
{
    if (address)
        return intern_frame(collector, frame, address);
    uint64_t cached = map_get(&collector->frame_by_serial, frame->serial);
    if (cached)
        return cached - 1;
    if (collector->frame_by_serial.count >= MAX_CACHED_SERIALS)
        map_free(&collector->frame_by_serial);
    uint32_t id = intern_frame(collector, frame, 0);
    map_put(&collector->frame_by_serial, frame->serial, id + 1);
    return id;
}

static uint32_t stack_id(struct collector *collector, const struct sample *sample)
{
    uint32_t stack = PROFILE_EMPTY_STACK;
    size_t shared = collector->last_stack.count;
    ARRAY_RESERVE(&collector->last_stack, sample->frame_count);
    for (size_t i = 0; i < sample->frame_count; i++) {
        const struct sample_frame *frame = &sample->frames[i];
        struct step *step = &collector->last_stack.items[i];
        uint64_t address = collector->source_lines ? frame->address : 0;
        if (i >= shared || step->serial != frame->serial || step->address != address) {
            shared = 0;
            *step = (struct step){frame->serial, address,
                                  profile_stack_id(collector->profile, stack, frame_id(collector, frame, address))};
        }
        stack = step->stack;
    }
    collector->last_stack.count = sample->frame_count;
    return stack;
}

void collector_add(struct collector *collector, const struct sample *sample)
{
    profile_add_sample(collector->profile, &(struct profile_sample){
                                               .time_ns = sample->time_ns,
                                               .weight = sample->weight,
                                               .stack = stack_id(collector, sample),
                                               .track = profile_track_id(collector->profile, &sample->track),
                                               .cpu = sample->cpu,
                                               .flags = sample->flags,
                                           });
}

struct profile *collector_profile(struct collector *collector)
{
    return collector->profile;
}

struct profile *collector_finish(struct collector *collector)
{
    struct profile *profile = collector->profile;
    if (collector->source_lines) {
        while (collector->binaries.count < profile->frames.count)
            ARRAY_PUSH(&collector->binaries, NULL);
        profile = source_lines_add(profile, collector->binaries.items);
    } else {
        collector->profile = NULL;
    }
    collector_free(collector);
    return profile;
}
