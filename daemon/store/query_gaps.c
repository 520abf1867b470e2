/* Finds the gaps of a range. Each moment gets the first reason that fits it, the surest first. All that is used comes
 * from the host as a whole or from the user who asks, so nothing of another user's VMs shows. */
#include "daemon/host/clock.h"
#include "daemon/store/segment_table.h"
#include "daemon/store/store.h"

/* A smaller step is a clock being kept right. */
#define SMALLEST_SKIP_NS NS_PER_S
/* No note is needed where a range starts less than this before history does. */
#define SHORTEST_NOTED_BEFORE_NS NS_PER_S

/* All spans are in Unix time. */
struct search {
    const struct history_query *query;
    const struct clock_map *clock;
    struct map owners;                     /* of the VMs that the query accepts */
    struct spans sampled_lives;            /* of those VMs */
    struct spans whole_lives, other_lives; /* the parts of their lives in which history has lost no sample; the rest */
    bool is_by_name;         /* the query gives an id or a pid that history knows, so a forgotten VM cannot be meant */
    uint64_t first_start_ns; /* of those VMs */
    bool is_behind;          /* writes fail, so the VMs' rows may not tell of all losses */
    struct spans with_samples, with_data;    /* their segments: of samples; of samples or counters */
    struct spans reported[GAP_REASON_COUNT]; /* before any moment is given to one reason */
    struct spans unexplained;
    struct gaps *gaps;
};

/* Where the clock skipped time at an end of the span, this leaves that time out. */
static struct span dated_inwards(const struct search *search, uint64_t start_ns, uint64_t end_ns)
{
    return (struct span){clock_map_to_unix(search->clock, start_ns),
                         end_ns > start_ns ? clock_map_to_unix(search->clock, end_ns - 1) + 1 : 0};
}

/* And this takes it in, as a gap that begins with a shutdown must. */
static struct span dated_outwards(const struct search *search, uint64_t start_ns, uint64_t end_ns)
{
    return (struct span){start_ns > 1 ? clock_map_to_unix(search->clock, start_ns - 1) + 1 : 0,
                         end_ns > start_ns ? clock_map_to_unix(search->clock, end_ns) : 0};
}

static bool accepts(const struct history_query *query, const struct history_vm *vm)
{
    return !query->accepts || query->accepts(vm, query->context);
}

static bool is_accepted_by_name(const struct history_query *query, struct history_vm vm)
{
    *vm.info.id = '\0';
    vm.info.pid = vm.info.inner_pid = 0;
    return !accepts(query, &vm);
}

static bool note_vm(const struct history_vm *vm, void *context)
{
    struct search *search = context;
    if (!accepts(search->query, vm))
        return false;
    map_put(&search->owners, vm->info.uid, true);
    search->is_by_name = is_accepted_by_name(search->query, *vm);
    struct span life = dated_inwards(search, vm->info.started_ns, vm->info.ended_ns ?: steady_ns());
    search->first_start_ns = life.start_ns < search->first_start_ns ? life.start_ns : search->first_start_ns;
    if (vm->info.status == VM_UNSUPPORTED) {
        spans_add(&search->reported[GAP_UNSAMPLED], life);
        return true;
    }
    spans_add(&search->sampled_lives, life);
    uint64_t whole_from_ns = search->is_behind ? UINT64_MAX : dated_inwards(search, 0, vm->whole_from_ns).end_ns;
    spans_add(&search->other_lives, span_overlap(life, (struct span){0, whole_from_ns}));
    spans_add(&search->whole_lives, span_overlap(life, (struct span){whole_from_ns, UINT64_MAX}));
    return true;
}

static void note_segments(struct search *search, struct database *database, struct span range)
{
    struct history_query query = {range.start_ns, range.end_ns, search->query->uid, note_vm, search, 0};
    struct segments segments;
    segment_table_select(database, &query, &segments);
    ARRAY_FOREACH (segment, &segments.all) {
        struct span span = dated_inwards(search, segment->span.start_ns, segment->span.end_ns);
        spans_add(&search->with_samples, span);
        spans_add(&search->with_data, span);
    }
    ARRAY_FOREACH (segment, &segments.counters)
        spans_add(&search->with_data, dated_inwards(search, segment->span.start_ns, segment->span.end_ns));
    segments_free(&segments);
}

/* Root sees every user's losses, but is told only of those that can bear on the VMs asked for. A query that accepts a
 * VM of which nothing is known is one for all VMs. */
static bool concerns(const struct search *search, uint32_t uid)
{
    if (uid == ALL_USERS || search->query->uid != ALL_USERS)
        return uid == ALL_USERS || uid == search->query->uid;
    return !search->owners.count || map_get(&search->owners, uid) ||
           accepts(search->query, &(struct history_vm){.info.uid = uid});
}

static void note_watch(struct search *search, struct database *database, const struct watch_state *watch,
                       struct span range)
{
    ARRAY_FOREACH (gap, &watch->gaps) {
        if (gap->span.start_ns > range.end_ns || gap->span.end_ns < range.start_ns || !concerns(search, gap->uid))
            continue;
        uint64_t start_ns = gap->span.start_ns;
        /* The watch is written once a minute, and the user's own data much more often. */
        if (gap->reason == GAP_CRASH)
            start_ns = later_of(start_ns, segment_table_last_end(database, search->query->uid, gap->span));
        spans_add(&search->reported[gap->reason], dated_outwards(search, start_ns, gap->span.end_ns));
    }
    spans_add(&search->reported[GAP_BEFORE], dated_outwards(search, 0, watch->begun_ns ?: steady_ns()));
    spans_add(&search->reported[GAP_EXPIRED], dated_outwards(search, 0, watch->expired_ns));
}

static void note_skips(struct search *search)
{
    const struct clock_map *clock = search->clock;
    for (const struct era *era = clock->eras + 1; era < clock->eras + clock->count; era++) {
        struct span skipped = {era[-1].end_ns + era[-1].dated_offset_ns, era->start_ns + era->dated_offset_ns};
        if (span_length(skipped) >= SMALLEST_SKIP_NS)
            spans_add(&search->reported[era->follows_pause ? GAP_ASLEEP : GAP_CLOCK], skipped);
    }
}

static struct span part_to_note(const struct search *search, struct span span, enum gap_reason reason)
{
    if (search->is_by_name && (reason == GAP_BEFORE || reason == GAP_EXPIRED))
        span.start_ns = later_of(span.start_ns, search->first_start_ns);
    bool is_slight =
        reason == GAP_BEFORE && span.end_ns < search->query->to_ns && span_length(span) < SHORTEST_NOTED_BEFORE_NS;
    return is_slight ? (struct span){0} : span;
}

/* Gives the reason to the moments that have none yet, apart from those in `exceptions`, which may be NULL. */
static void explain(struct search *search, struct spans *spans, struct spans *exceptions, enum gap_reason reason,
                    bool is_partial)
{
    AUTO_SPANS struct spans wanted = {0}, taken = {0};
    ARRAY_FOREACH (span, &spans->all)
        spans_add(&wanted, *span);
    if (exceptions)
        spans_take(&wanted, exceptions, NULL);
    spans_take(&search->unexplained, &wanted, &taken);
    ARRAY_FOREACH (span, &taken.all)
        ARRAY_PUSH(&search->gaps->all, (struct gap){*span, reason, is_partial, part_to_note(search, *span, reason)});
}

static void keep_only(struct spans *spans, struct spans *wanted)
{
    AUTO_SPANS struct spans all = *spans;
    *spans = (struct spans){0};
    spans_take(&all, wanted, spans);
}

/* The watch knows only whose samples were lost, and not of which VMs. */
static void narrow_losses(struct search *search)
{
    if (!search->is_by_name)
        return;
    keep_only(&search->reported[GAP_UNSTORED], &search->other_lives);
    keep_only(&search->reported[GAP_DROPPED], &search->other_lives);
    /* A segment is dropped whole or not at all. */
    spans_take(&search->reported[GAP_DROPPED], &search->with_samples, NULL);
}

static void explain_all(struct search *search, uint64_t cutoff_ns)
{
    struct spans *reported = search->reported;
    narrow_losses(search);
    /* A loss is partial where there are samples, or where none of the VMs that history knows has lost any. */
    spans_take(&search->whole_lives, &search->other_lives, NULL);
    ARRAY_FOREACH (span, &search->with_samples.all) {
        spans_add(&search->sampled_lives, *span);
        spans_add(&search->whole_lives, *span);
    }
    /* What is past the retention is not shown, even while it is still on disk. */
    AUTO_SPANS struct spans hidden = {0};
    spans_add(&hidden, dated_outwards(search, 0, cutoff_ns));
    explain(search, &reported[GAP_BEFORE], &search->with_data, GAP_BEFORE, false);
    explain(search, &hidden, NULL, GAP_EXPIRED, false);

    const struct {
        enum gap_reason reason;
        struct spans *exceptions;
    } whole[] = {
        {GAP_EXPIRED, &search->with_samples},
        {GAP_OFF, NULL},
        {GAP_CRASH, NULL},
        {GAP_UNKNOWN, &search->with_data},
        {GAP_ASLEEP, NULL},
        {GAP_CLOCK, NULL},
        {GAP_UNSTORED, &search->whole_lives},
        {GAP_DROPPED, &search->whole_lives},
    };
    for (size_t i = 0; i < COUNT_OF(whole); i++)
        explain(search, &reported[whole[i].reason], whole[i].exceptions, whole[i].reason, false);
    explain(search, &reported[GAP_UNSAMPLED], &search->sampled_lives, GAP_UNSAMPLED, false);

    static const enum gap_reason partial[] = {GAP_FROZEN, GAP_UNSTORED, GAP_DROPPED, GAP_UNSAMPLED};
    for (size_t i = 0; i < COUNT_OF(partial); i++)
        explain(search, &reported[partial[i]], NULL, partial[i], true);
}

static int compare_starts(const void *left, const void *right)
{
    uint64_t a = ((const struct gap *)left)->span.start_ns, b = ((const struct gap *)right)->span.start_ns;
    return (a > b) - (a < b);
}

static void free_search(struct search *search)
{
    map_free(&search->owners);
    spans_free(&search->sampled_lives);
    spans_free(&search->whole_lives);
    spans_free(&search->other_lives);
    spans_free(&search->with_samples);
    spans_free(&search->with_data);
    spans_free(&search->unexplained);
    for (size_t i = 0; i < COUNT_OF(search->reported); i++)
        spans_free(&search->reported[i]);
}

int store_gaps(struct store *store, const struct history_query *query, struct gaps *gaps, struct error *error)
{
    *gaps = (struct gaps){0};
    AUTO_FREE struct clock_state *clock = clock_copy();
    struct search search = {.query = query, .clock = &clock->map, .first_start_ns = UINT64_MAX, .gaps = gaps};
    uint64_t now_ns = steady_ns();
    spans_add(&search.unexplained, span_overlap((struct span){query->from_ns, query->to_ns},
                                                (struct span){0, clock_map_to_unix(&clock->map, now_ns)}));
    struct span range = {clock_map_from_unix(&clock->map, query->from_ns),
                         clock_map_from_unix(&clock->map, query->to_ns)};

    struct database *database = store_lock(store, NULL);
    struct watch_state watch = watch_copy(&store->watch);
    search.is_behind = store->failure.state != HISTORY_OK || !database->connection;
    note_segments(&search, database, range);
    note_watch(&search, database, &watch, range);
    /* Samples that wait for the disk cannot be read yet. */
    struct block_span waiting = intake_status(store->intake, query->uid).queued;
    if (search.is_behind && waiting.samples)
        spans_add(&search.reported[GAP_UNSTORED], dated_outwards(&search, waiting.start_ns, waiting.end_ns));
    int result = store_unlock(store, error);
    ARRAY_FREE(&watch.gaps);

    note_skips(&search);
    if (result == 0)
        explain_all(&search, watch_cutoff_ns(&store->watch));
    if (gaps->all.count)
        qsort(gaps->all.items, gaps->all.count, sizeof(struct gap), compare_starts);
    free_search(&search);
    return result;
}
