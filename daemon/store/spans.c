#include "daemon/store/spans.h"

#include "util/clock.h"

void spans_free(struct spans *spans)
{
    ARRAY_FREE(&spans->all);
}

struct span span_overlap(struct span a, struct span b)
{
    return (struct span){later_of(a.start_ns, b.start_ns), a.end_ns < b.end_ns ? a.end_ns : b.end_ns};
}

uint64_t span_length(struct span span)
{
    return span.end_ns > span.start_ns ? span.end_ns - span.start_ns : 0;
}

void spans_add(struct spans *spans, struct span span)
{
    if (!span_length(span))
        return;
    struct span *last = spans->all.count ? &spans->all.items[spans->all.count - 1] : NULL;
    if (last && span.start_ns >= last->start_ns && span.start_ns <= last->end_ns)
        last->end_ns = later_of(last->end_ns, span.end_ns);
    else
        ARRAY_PUSH(&spans->all, span);
}

static int compare_starts(const void *left, const void *right)
{
    uint64_t a = ((const struct span *)left)->start_ns, b = ((const struct span *)right)->start_ns;
    return (a > b) - (a < b);
}

void spans_tidy(struct spans *spans)
{
    if (spans->all.count < 2)
        return;
    AUTO_SPANS struct spans untidy = *spans;
    *spans = (struct spans){0};
    qsort(untidy.all.items, untidy.all.count, sizeof(struct span), compare_starts);
    ARRAY_FOREACH (span, &untidy.all)
        spans_add(spans, *span);
}

void spans_take(struct spans *spans, struct spans *wanted, struct spans *taken)
{
    spans_tidy(spans);
    spans_tidy(wanted);
    AUTO_SPANS struct spans before = *spans;
    *spans = (struct spans){0};
    size_t next = 0;
    ARRAY_FOREACH (rest, &before.all) {
        for (; next < wanted->all.count && wanted->all.items[next].start_ns < rest->end_ns; next++) {
            struct span shared = span_overlap(*rest, wanted->all.items[next]);
            if (!span_length(shared))
                continue;
            spans_add(spans, (struct span){rest->start_ns, shared.start_ns});
            if (taken)
                spans_add(taken, shared);
            rest->start_ns = shared.end_ns;
            if (!span_length(*rest))
                break;
        }
        spans_add(spans, *rest);
    }
}
