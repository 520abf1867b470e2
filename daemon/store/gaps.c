#include "daemon/store/gaps.h"

#include "util/buffer.h"
#include "util/duration.h"
#include "util/timestamp.h"

enum {
    MAX_TIMES_NAMED = 3,
};

/* A daemon with --no-history leaves no trace, so the sentences speak only of the one that keeps history. */
static const struct {
    const char *name, *before_times, *after_times;
} reasons[GAP_REASON_COUNT] = {
    [GAP_UNKNOWN] = {"unknown", "History cannot tell whether the daemon ran", ""},
    [GAP_OFF] = {"off", "The daemon that keeps this history was not running", ""},
    [GAP_CRASH] = {"crash", "The daemon that keeps this history was not running",
                   ", or what it saw then was lost: it ended without a last write"},
    [GAP_FROZEN] = {"frozen", "The daemon was frozen or held up",
                    ". The kernel went on sampling the VMs that it knew; samples that found no room are counted as "
                    "lost, and spread evenly. A VM that came and went meanwhile is missing"},
    [GAP_UNSTORED] = {"unstored", "Samples may be missing", ", since history could not store all"},
    [GAP_DROPPED] = {"dropped", "Samples may be missing", ", since history has dropped some to make room"},
    [GAP_BEFORE] = {"before", "History has nothing", ", which was before it began"},
    [GAP_EXPIRED] = {"expired", "History has nothing", ", which is past its retention"},
    [GAP_ASLEEP] = {"asleep", "The daemon was not running", ", since the host was asleep"},
    [GAP_CLOCK] = {"clock", "The host's clock was set forward", ""},
    [GAP_UNSAMPLED] = {"unsampled", "A VM ran but could not be sampled", "; 'st-spyctl list --past' says why"},
};

void gaps_free(struct gaps *gaps)
{
    ARRAY_FREE(&gaps->all);
}

const char *gap_reason_name(enum gap_reason reason)
{
    return reasons[reason].name;
}

uint64_t gaps_last_end_ns(const struct gaps *gaps, enum gap_reason reason)
{
    uint64_t end_ns = 0;
    ARRAY_FOREACH (gap, &gaps->all)
        end_ns = gap->reason == reason ? gap->span.end_ns : end_ns;
    return end_ns;
}

uint64_t gaps_unobserved_ns(const struct gaps *gaps, struct span span)
{
    size_t first = 0;
    for (size_t past = gaps->all.count; first < past;) {
        size_t middle = (first + past) / 2;
        if (gaps->all.items[middle].span.end_ns > span.start_ns)
            past = middle;
        else
            first = middle + 1;
    }
    uint64_t sum_ns = 0;
    for (size_t i = first; i < gaps->all.count && gaps->all.items[i].span.start_ns < span.end_ns; i++)
        sum_ns += gaps->all.items[i].is_partial ? 0 : span_length(span_overlap(gaps->all.items[i].span, span));
    return sum_ns;
}

char *gaps_describe(const struct gaps *gaps, enum gap_reason reason)
{
    AUTO_SPANS struct spans spans = {0};
    uint64_t sum_ns = 0;
    ARRAY_FOREACH (gap, &gaps->all) {
        if (gap->reason == reason) {
            spans_add(&spans, gap->noted);
            sum_ns += span_length(gap->noted);
        }
    }
    size_t count = spans.all.count;
    if (!count)
        return NULL;
    const struct span *first = spans.all.items, *last = first + count - 1;
    struct buffer text = {0};
    buffer_append_text(&text, reasons[reason].before_times);
    if (count > MAX_TIMES_NAMED)
        buffer_printf(&text, " at %zu times between %s and %s", count, timestamp_format(first->start_ns).text,
                      timestamp_format_with_zone(last->end_ns).text);
    for (const struct span *span = first; count <= MAX_TIMES_NAMED && span <= last; span++)
        buffer_printf(&text, "%s from %s to %s", span == first ? "" : " and", timestamp_format(span->start_ns).text,
                      (span == last ? timestamp_format_with_zone : timestamp_format)(span->end_ns).text);
    buffer_printf(&text, " (%s%s)%s.", duration_format(sum_ns).text, count > 1 ? " in all" : "",
                  reasons[reason].after_times);
    return buffer_take(&text);
}
