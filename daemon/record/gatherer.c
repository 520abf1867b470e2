#include "daemon/record/gatherer.h"

#include "daemon/model/detail_notes.h"
#include "daemon/model/details.h"
#include "daemon/record/met_methods.h"
#include "daemon/symbolize/source_lines.h"
#include "util/clock.h"
#include "util/map.h"

/* Serials are never reused, so a cache of them only grows, and is emptied now and then. */
enum {
    MAX_CACHED_SERIALS = 1 << 16
};

#define TEXT_WAIT_NS (5 * NS_PER_S)
#define SHORT_TEXT_WAIT_NS NS_PER_S

/* `variant` is a native frame's address, or else what sample_frame_variant() gives. */
struct cached_frame {
    uint64_t serial, variant;
    uint32_t id; /* of the frame; in `last_stack`, of the stack that ends in it */
};

struct gatherer {
    struct profile *profile;
    bool source_lines;
    struct map frame_by_serial; /* ids + 1 */
    struct map variant_by_hash; /* indexes + 1 */
    ARRAY(struct cached_frame) variants;
    struct met_methods methods;
    struct map stack_by_serial;            /* ids */
    ARRAY(struct cached_frame) last_stack; /* the next sample mostly shares its outer frames */
    ARRAY(struct binary *) binaries;       /* by frame id; held */
};

struct gatherer *gatherer_new(enum profile_mode mode, uint32_t rate_hz, bool source_lines)
{
    struct gatherer gatherer = {.profile = profile_new(mode, rate_hz), .source_lines = source_lines};
    return xmemdup(&gatherer, sizeof gatherer);
}

void gatherer_keep_details(struct gatherer *gatherer, enum frame_detail details)
{
    gatherer->profile->details = details;
}

void gatherer_free(struct gatherer *gatherer)
{
    if (!gatherer)
        return;
    ARRAY_FOREACH (binary, &gatherer->binaries)
        binary_release(*binary);
    ARRAY_FREE(&gatherer->binaries);
    ARRAY_FREE(&gatherer->last_stack);
    map_free(&gatherer->frame_by_serial);
    map_free(&gatherer->variant_by_hash);
    ARRAY_FREE(&gatherer->variants);
    met_methods_clear(&gatherer->methods);
    map_free(&gatherer->stack_by_serial);
    profile_free(gatherer->profile);
    free(gatherer);
}

static uint64_t address_of(const struct gatherer *gatherer, const struct sample_frame *frame)
{
    return gatherer->source_lines ? frame->address : 0;
}

static uint64_t variant_of(const struct gatherer *gatherer, const struct sample_frame *frame)
{
    enum frame_detail details = gatherer->profile->details;
    return address_of(gatherer, frame) ?: details ? sample_frame_variant(frame, details) : 0;
}

static uint32_t intern_frame(struct gatherer *gatherer, const struct sample *sample, const struct sample_frame *frame)
{
    struct profile_frame kept = sample_frame_with(frame, gatherer->profile->details);
    kept.address = address_of(gatherer, frame);
    if (kept.method && frame->code)
        kept.method = met_methods_add(&gatherer->methods, sample->sources, frame->code);
    uint32_t id = profile_frame_id(gatherer->profile, &kept);
    if (!gatherer->source_lines)
        return id;
    while (gatherer->binaries.count <= id)
        ARRAY_PUSH(&gatherer->binaries, NULL);
    if (kept.address && !gatherer->binaries.items[id])
        gatherer->binaries.items[id] = binary_hold(frame->binary);
    return id;
}

static uint32_t variant_id(struct gatherer *gatherer, const struct sample *sample, const struct sample_frame *frame,
                           uint64_t variant)
{
    if (gatherer->variants.count >= MAX_CACHED_SERIALS) {
        map_free(&gatherer->variant_by_hash);
        gatherer->variants.count = 0;
    }
    uint64_t key = hash_word(hash_word(0, frame->serial), variant);
    for (uint64_t found; (found = map_get(&gatherer->variant_by_hash, key)); key++) {
        const struct cached_frame *cached = &gatherer->variants.items[found - 1];
        if (cached->serial == frame->serial && cached->variant == variant)
            return cached->id;
    }
    uint32_t id = intern_frame(gatherer, sample, frame);
    ARRAY_PUSH(&gatherer->variants, (struct cached_frame){frame->serial, variant, id});
    map_put(&gatherer->variant_by_hash, key, gatherer->variants.count);
    return id;
}

static uint32_t frame_id(struct gatherer *gatherer, const struct sample *sample, const struct sample_frame *frame,
                         uint64_t variant)
{
    if (variant)
        return address_of(gatherer, frame) ? intern_frame(gatherer, sample, frame)
                                           : variant_id(gatherer, sample, frame, variant);
    uint64_t cached = map_get(&gatherer->frame_by_serial, frame->serial);
    if (cached)
        return cached - 1;
    if (gatherer->frame_by_serial.count >= MAX_CACHED_SERIALS)
        map_free(&gatherer->frame_by_serial);
    uint32_t id = intern_frame(gatherer, sample, frame);
    map_put(&gatherer->frame_by_serial, frame->serial, id + 1);
    return id;
}

/* Finds the longest prefix of the stack that was seen before, and looks up only the frames after it. */
static uint32_t stack_id_by_serials(struct gatherer *gatherer, const struct sample *sample)
{
    if (gatherer->stack_by_serial.count >= MAX_CACHED_SERIALS)
        map_free(&gatherer->stack_by_serial);
    uint32_t stack = PROFILE_EMPTY_STACK, known = sample->frame_count;
    while (known > 0 && !(stack = map_get(&gatherer->stack_by_serial, sample->stack_serials[known - 1])))
        known--;
    for (uint32_t i = known; i < sample->frame_count; i++) {
        const struct sample_frame *frame = &sample->frames[i];
        stack =
            profile_stack_id(gatherer->profile, stack, frame_id(gatherer, sample, frame, variant_of(gatherer, frame)));
        map_put(&gatherer->stack_by_serial, sample->stack_serials[i], stack);
    }
    return stack;
}

static uint32_t stack_id(struct gatherer *gatherer, const struct sample *sample)
{
    if (sample->stack_serials)
        return stack_id_by_serials(gatherer, sample);
    uint32_t stack = PROFILE_EMPTY_STACK;
    size_t shared = gatherer->last_stack.count;
    ARRAY_RESERVE(&gatherer->last_stack, sample->frame_count);
    for (size_t i = 0; i < sample->frame_count; i++) {
        const struct sample_frame *frame = &sample->frames[i];
        struct cached_frame *cached_frame = &gatherer->last_stack.items[i];
        uint64_t variant = variant_of(gatherer, frame);
        if (i >= shared || cached_frame->serial != frame->serial || cached_frame->variant != variant) {
            shared = 0;
            *cached_frame = (struct cached_frame){
                frame->serial, variant,
                profile_stack_id(gatherer->profile, stack, frame_id(gatherer, sample, frame, variant))};
        }
        stack = cached_frame->id;
    }
    gatherer->last_stack.count = sample->frame_count;
    return stack;
}

struct profile_sample gatherer_place(struct gatherer *gatherer, const struct sample *sample)
{
    return (struct profile_sample){
        .time_ns = sample->time_ns,
        .weight = sample->weight,
        .stack = stack_id(gatherer, sample),
        .track = profile_track_id(gatherer->profile, &sample->track),
        .cpu = sample->cpu,
        .flags = sample->flags,
    };
}

void gatherer_add_placed(struct gatherer *gatherer, const struct profile_sample *placed)
{
    profile_add_sample(gatherer->profile, placed);
}

void gatherer_add(struct gatherer *gatherer, const struct sample *sample)
{
    struct profile_sample placed = gatherer_place(gatherer, sample);
    gatherer_add_placed(gatherer, &placed);
}

size_t gatherer_bytes(const struct gatherer *gatherer)
{
    return profile_bytes(gatherer->profile) + map_bytes(&gatherer->frame_by_serial) +
           map_bytes(&gatherer->stack_by_serial) + ARRAY_BYTES(&gatherer->last_stack) +
           ARRAY_BYTES(&gatherer->binaries) + map_bytes(&gatherer->variant_by_hash) + ARRAY_BYTES(&gatherer->variants) +
           gatherer->methods.bytes;
}

static struct profile *take_profile(struct gatherer *gatherer)
{
    struct profile *profile = gatherer->profile;
    gatherer->profile = NULL;
    gatherer_free(gatherer);
    return profile;
}

struct profile *gatherer_finish(struct gatherer *gatherer)
{
    struct profile *profile = gatherer->profile;
    if (gatherer->source_lines) {
        while (gatherer->binaries.count < profile->frames.count)
            ARRAY_PUSH(&gatherer->binaries, NULL);
        source_lines_add(profile, gatherer->binaries.items);
    }
    met_methods_place(&gatherer->methods, profile,
                      monotonic_ns() + (gatherer->source_lines ? TEXT_WAIT_NS : SHORT_TEXT_WAIT_NS));
    detail_notes_add(profile, false);
    return take_profile(gatherer);
}

struct profile *gatherer_finish_unplaced(struct gatherer *gatherer, struct method_source ***sources)
{
    const struct profile *profile = gatherer->profile;
    bool needs_texts = profile->details & (DETAIL_BLOCK | DETAIL_LINE);
    *sources = needs_texts ? xcalloc(profile->frames.count + 1, sizeof(struct method_source *)) : NULL;
    for (size_t id = 0; needs_texts && id < profile->frames.count; id++)
        (*sources)[id] = method_source_hold(met_methods_find(&gatherer->methods, profile->frames.items[id].method));
    return take_profile(gatherer);
}
