/* Builds a profile of a range. It is exact if it fits the builder's limits. If not, it is built again with thinning,
 * and how far the failed attempt got tells how much to thin. */
#include "daemon/model/detail_notes.h"
#include "daemon/store/profile_builder.h"
#include "daemon/store/segment_table.h"
#include "daemon/store/store.h"
#include "daemon/store/thinner.h"
#include "util/duration.h"

#include <errno.h>
#include <inttypes.h>

enum {
    /* Bounds a query's time where stacks repeat and the builder never fills. Varied stacks cost both bytes on disk and
     * look-ups in the call tree, so bytes predict the work better than samples do. */
    MAX_UNTHINNED_BYTES = 4 << 20,
    MAX_STRIDE = 1 << 20,
};

struct attempt {
    const struct history_query *query;
    struct profile_builder builder;
    struct thinner thinner;
    struct placer placer;
    uint64_t samples_read, samples_without_details;
    uint32_t segment_rate_hz;
    uint64_t rate_remainder;
    struct block_span windows; /* of those that were read */
    bool has_thinned_windows, has_thinned_details, has_other_rates, has_damage;
};

static void keep(struct attempt *attempt, const struct decoder *decoder, const struct stored_sample *sample)
{
    if (!sample)
        return;
    uint64_t weight = sample->weight;
    uint32_t rate_hz = attempt->builder.profile->rate_hz;
    if (attempt->segment_rate_hz != rate_hz) {
        uint64_t scaled = weight * rate_hz + attempt->rate_remainder;
        weight = scaled / attempt->segment_rate_hz;
        attempt->rate_remainder = scaled % attempt->segment_rate_hz;
        attempt->has_other_rates = true;
    }
    profile_builder_add(&attempt->builder, decoder, sample, weight);
}

static void read_block(struct attempt *attempt, struct decoder *decoder)
{
    const struct history_query *query = attempt->query;
    const struct block *block = &decoder->block;
    bool takes_whole =
        !block->time_unit_ns && block->span.end_ns > query->from_ns && block->span.start_ns < query->to_ns;
    if (takes_whole) {
        block_span_extend(&attempt->windows, &block->span);
        attempt->has_thinned_windows |= block->is_thinned;
        attempt->has_thinned_details |= block->has_thinned_details;
    }
    const struct stored_sample *sample;
    while (!profile_builder_is_full(&attempt->builder) && (sample = decoder_next_sample(decoder))) {
        if (takes_whole || (sample->time_ns >= query->from_ns && sample->time_ns < query->to_ns)) {
            attempt->samples_read += sample->weight;
            attempt->samples_without_details += decoder_has_details(decoder) ? 0 : sample->weight;
            keep(attempt, decoder, thinner_add(&attempt->thinner, sample));
        }
    }
}

static void read_segment(struct attempt *attempt, const struct packed_blocks *blocks, struct block_packer *packer)
{
    struct decoder decoder;
    decoder_init(&decoder, blocks, packer);
    decoder.details = attempt->query->details;
    profile_builder_begin_segment(&attempt->builder);
    while (!profile_builder_is_full(&attempt->builder) && decoder_next_block(&decoder))
        read_block(attempt, &decoder);
    keep(attempt, &decoder, thinner_finish(&attempt->thinner));
    attempt->has_damage |= decoder.is_damaged;
    decoder_free(&decoder);
}

static int read_segments(struct store *store, uint64_t *generation, const struct segments *segments,
                         struct attempt *attempt, struct error *error)
{
    int result = 0;
    struct block_packer *packer = block_packer_new();
    ARRAY_FOREACH (segment, &segments->all) {
        struct packed_blocks blocks;
        struct line_rows lines = {0};
        struct database *database = store_lock(store, generation);
        segment_table_load(database, segment->row, attempt->query->to_ns, &blocks);
        if (attempt->query->details & (DETAIL_BLOCK | DETAIL_LINE))
            lines = line_table_load(database, segment->row);
        result = store_unlock(store, error);
        placer_begin_segment(&attempt->placer, segment->row, segment->uid, &lines);
        attempt->segment_rate_hz = segment->rate_hz;
        attempt->rate_remainder = segment->rate_hz / 2;
        read_segment(attempt, &blocks, packer);
        packed_blocks_free(&blocks);
        if (result < 0 || profile_builder_is_full(&attempt->builder))
            break;
    }
    block_packer_free(packer);
    thinner_free(&attempt->thinner);
    if (result == 0 && !profile_builder_is_full(&attempt->builder))
        result = placer_add_texts(&attempt->placer, store, generation, error);
    placer_free(&attempt->placer);
    return result;
}

static void describe_windows(const struct attempt *attempt, struct profile *profile)
{
    const struct block_span *windows = &attempt->windows;
    profile_add_note(
        profile,
        "%" PRIu64
        " of these samples were merged into windows of 1 or 10 minutes to save room: their order and CPUs are no "
        "longer known%s.",
        windows->samples, attempt->has_thinned_windows ? ", and rare stacks were thinned" : "");
    if (windows->start_ns < profile->start_ns) {
        profile_add_note(profile,
                         "The range was widened: it starts %s earlier than asked, where a merged window starts.",
                         duration_format(profile->start_ns - windows->start_ns).text);
        profile->start_ns = windows->start_ns;
    }
    if (windows->end_ns > profile->end_ns) {
        profile_add_note(profile, "The range was widened: it ends %s later than asked, where a merged window ends.",
                         duration_format(windows->end_ns - profile->end_ns).text);
        profile->end_ns = windows->end_ns;
    }
}

static void describe_details(const struct attempt *attempt, struct profile *profile)
{
    if (attempt->samples_without_details)
        profile_add_note(profile,
                         "%" PRIu64
                         " of these samples were stored by a release that kept no receivers, blocks or lines, so "
                         "theirs are shown as unknown.",
                         attempt->samples_without_details);
    detail_notes_add(profile, attempt->samples_without_details);
    if (attempt->has_thinned_details)
        profile_add_note(profile, "Rare receivers, blocks and lines were thinned in the merged windows.");
    if (attempt->placer.has_damage)
        profile_add_note(profile, "Some stored lines of this range are damaged, so their frames show a pc.");
}

static void describe(const struct attempt *attempt, struct profile *profile)
{
    profile->start_ns = attempt->query->from_ns;
    profile->end_ns = attempt->query->to_ns;
    if (attempt->windows.end_ns)
        describe_windows(attempt, profile);
    if (attempt->thinner.stride > 1)
        profile_add_note(profile,
                         "The range holds too much for one profile, so one sample in %" PRIu64
                         " was drawn at random to stand "
                         "for the others. Each VM's total is exact. A shorter range shows every sample.",
                         attempt->thinner.stride);
    if (attempt->has_other_rates)
        profile_add_note(profile, "Some samples were taken at a lower rate, and were scaled to %" PRIu32 " Hz.",
                         profile->rate_hz);
    if (attempt->has_damage)
        profile_add_note(profile, "Some stored samples of this range are damaged, and were left out.");
    if (profile->details)
        describe_details(attempt, profile);
}

struct estimate {
    double samples, bytes;
};

/* Estimates the samples and bytes within the range, as if each segment's samples were spread evenly over its span. */
static struct estimate estimate_range(const struct segments *segments, const struct history_query *query)
{
    struct estimate estimate = {0};
    ARRAY_FOREACH (segment, &segments->all) {
        const struct block_span *span = &segment->span;
        uint64_t start_ns = span->start_ns > query->from_ns ? span->start_ns : query->from_ns;
        uint64_t end_ns = span->end_ns < query->to_ns ? span->end_ns : query->to_ns;
        double share = start_ns < end_ns ? (double)(end_ns - start_ns) / (double)(span->end_ns - span->start_ns) : 0;
        estimate.samples += share * (double)span->samples;
        estimate.bytes += share * (double)segment->bytes;
    }
    return estimate;
}

static uint64_t at_most_max_stride(double stride)
{
    return stride < MAX_STRIDE ? (uint64_t)stride + 1 : MAX_STRIDE;
}

static int build(struct store *store, uint64_t *generation, const struct segments *segments,
                 const struct history_query *query, enum history_detail detail, struct profile **built,
                 struct error *error)
{
    uint32_t rate_hz = segments->all.count ? 0 : store->rate_hz;
    ARRAY_FOREACH (segment, &segments->all)
        rate_hz = segment->rate_hz > rate_hz ? segment->rate_hz : rate_hz;
    struct estimate range = estimate_range(segments, query);

    bool may_drop_times = detail == HISTORY_TIMED_OR_TOTALS;
    enum history_detail tried = may_drop_times ? HISTORY_TIMED : detail;
    for (uint64_t stride = at_most_max_stride(range.bytes / MAX_UNTHINNED_BYTES); stride < MAX_STRIDE;) {
        struct attempt attempt = {
            .query = query,
            .builder = {.profile = profile_new(PROFILE_CPU, rate_hz), .detail = tried, .placer = &attempt.placer},
            .thinner = {.stride = stride},
        };
        attempt.placer.profile = attempt.builder.profile;
        attempt.builder.profile->details = query->details;
        attempt.builder.profile->has_only_innermost_lines = query->details & DETAIL_LINE;
        int result = read_segments(store, generation, segments, &attempt, error);
        bool is_full = profile_builder_is_full(&attempt.builder);
        struct profile *profile = profile_builder_finish(&attempt.builder);
        if (attempt.has_damage)
            store_note_damaged_samples(store);
        if (result == 0 && !is_full) {
            describe(&attempt, profile);
            if (may_drop_times && tried == HISTORY_TOTALS)
                profile_add_note(profile,
                                 "The range holds too much to keep the order of its samples. A shorter range has it.");
            *built = profile;
            return 0;
        }
        profile_free(profile);
        if (result < 0)
            return result;
        if (may_drop_times && tried == HISTORY_TIMED) {
            tried = HISTORY_TOTALS;
            continue;
        }
        /* The margin is for the rest of the range being more varied than its start. */
        const double margin = 1.5;
        double times_too_many = range.samples / (double)(attempt.samples_read + 1);
        stride = at_most_max_stride((double)stride * margin * (times_too_many > 1 ? times_too_many : 1));
    }
    return error_set(error, -E2BIG,
                     "the range holds too many different VMs for one profile; ask for fewer, or for a shorter range");
}

/* So that details do not make a query thin sooner that does not read them. */
static void leave_out_detail_bytes(struct database *database, struct segments *segments,
                                   const struct history_query *query)
{
    if (query->details || estimate_range(segments, query).bytes < MAX_UNTHINNED_BYTES)
        return;
    ARRAY_FOREACH (segment, &segments->all)
        segment->bytes -= segment_table_detail_bytes(database, segment->row);
}

int store_profile(struct store *store, const struct history_query *query, enum history_detail detail,
                  struct profile **profile, struct error *error)
{
    uint64_t generation = 0;
    struct segments segments;
    struct database *database = store_lock(store, &generation);
    segment_table_select(database, query, &segments);
    leave_out_detail_bytes(database, &segments, query);
    int result = store_unlock(store, error);
    if (result == 0 && !segments.vm_count)
        result = error_set(error, -ENOENT,
                           "history has no such VM in that range; `st-spyctl list --past` shows those that it has");
    if (result == 0)
        result = build(store, &generation, &segments, query, detail, profile, error);
    if (result == 0 && detail != HISTORY_TOTALS &&
        (result = store_add_counters(store, &generation, &segments, query, *profile, error)) < 0)
        profile_free(*profile);
    segments_free(&segments);
    return result;
}
