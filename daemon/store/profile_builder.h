/* Adds decoded samples to a profile, up to limits that bound its memory. */
#pragma once

#include "daemon/store/decoder.h"
#include "daemon/store/history.h"
#include "daemon/store/placer.h"
#include "util/map.h"

enum {
    BUILDER_MAX_STACKS = 300000, /* nodes of the call tree */
    BUILDER_MAX_SAMPLES = 500000,
    BUILDER_MAX_NAME_BYTES = 24 << 20, /* frames and tracks, with their texts and index entries */
};

struct frame_and_stack {
    uint32_t frame, stack;
};

/* Start with a zeroed builder, and set the first three fields. */
struct profile_builder {
    struct profile *profile;
    enum history_detail detail;
    struct placer *placer;

    size_t name_bytes;
    struct map sample_by_hash;
    ARRAY(struct frame_and_stack) last_callees; /* by stack */
    /* The remaining fields use the ids of the current segment. */
    ARRAY(uint32_t) frame_ids, track_ids; /* in the profile, + 1 */
    ARRAY(struct frame_and_stack) previous;
};

void profile_builder_begin_segment(struct profile_builder *builder);
void profile_builder_add(struct profile_builder *builder, const struct decoder *decoder,
                         const struct stored_sample *stored, uint64_t weight);
bool profile_builder_is_full(const struct profile_builder *builder);

/* Frees the builder's own memory, and returns the profile. */
struct profile *profile_builder_finish(struct profile_builder *builder);
