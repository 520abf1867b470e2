#include "daemon/store/watch.h"

#include "daemon/model/sink.h"
#include "util/clock.h"

#define HEARTBEAT_NS (60 * NS_PER_S)
/* Samples may wait in the engine for a while after the step that read them. */
#define SETTLING_NS (5 * NS_PER_S)
/* One user's losses that are this near each other are one gap. */
#define NEAR_NS (2 * NS_PER_S)

void watch_init(struct watch *watch)
{
    *watch = (struct watch){0};
    pthread_mutex_init(&watch->lock, NULL);
}

void watch_destroy(struct watch *watch)
{
    ARRAY_FREE(&watch->state.gaps);
    pthread_mutex_destroy(&watch->lock);
}

static bool is_same_kind(const struct watch_gap *a, const struct watch_gap *b)
{
    return a->uid == b->uid && (a->uid == ALL_USERS || a->reason == b->reason);
}

static void extend(struct span *span, struct span other)
{
    span->start_ns = other.start_ns < span->start_ns ? other.start_ns : span->start_ns;
    span->end_ns = later_of(span->end_ns, other.end_ns);
}

/* The daemon did run between two gaps of the host, so what they become can claim nothing. */
static void join_oldest(struct watch_state *state, const struct watch_gap *kind)
{
    struct watch_gap *oldest = NULL;
    ARRAY_FOREACH (gap, &state->gaps) {
        if (!is_same_kind(gap, kind))
            continue;
        if (oldest) {
            extend(&oldest->span, gap->span);
            oldest->reason = oldest->uid == ALL_USERS ? GAP_UNKNOWN : oldest->reason;
            ARRAY_REMOVE(&state->gaps, gap - state->gaps.items);
            return;
        }
        oldest = gap;
    }
}

static void add_gap(struct watch_state *state, struct watch_gap added)
{
    if (!span_length(added.span))
        return;
    state->gaps_revision = ++state->revision;
    bool is_users = added.uid != ALL_USERS;
    size_t alike = 0;
    for (size_t i = state->gaps.count; i-- > 0;) {
        struct watch_gap *gap = &state->gaps.items[i];
        if (!is_same_kind(gap, &added))
            continue;
        alike++;
        if (is_users && added.span.start_ns <= gap->span.end_ns + NEAR_NS &&
            gap->span.start_ns <= added.span.end_ns + NEAR_NS) {
            extend(&gap->span, added.span);
            return;
        }
    }
    ARRAY_PUSH(&state->gaps, added);
    if (is_users ? alike >= WATCH_MAX_USER_GAPS || state->gaps.count > WATCH_MAX_GAPS : alike >= WATCH_MAX_HOST_GAPS)
        join_oldest(state, &added);
}

void watch_add_gap(struct watch *watch, struct watch_gap gap)
{
    pthread_mutex_lock(&watch->lock);
    add_gap(&watch->state, gap);
    pthread_mutex_unlock(&watch->lock);
}

bool watch_step(struct watch *watch, uint64_t time_ns)
{
    pthread_mutex_lock(&watch->lock);
    struct watch_state *state = &watch->state;
    bool is_first = !watch->stepped_ns, was_frozen = !is_first && time_ns > watch->stepped_ns + FROZEN_NS;
    if (is_first) {
        if (state->until_ns)
            add_gap(state, (struct watch_gap){{state->until_ns, time_ns}, state->ending, ALL_USERS});
        state->begun_ns = state->begun_ns ?: time_ns;
        state->until_ns = time_ns;
        state->ending = GAP_CRASH;
        watch->heartbeat_ns = time_ns + HEARTBEAT_NS;
    }
    if (was_frozen) {
        add_gap(state, (struct watch_gap){{watch->stepped_ns, time_ns}, GAP_FROZEN, ALL_USERS});
        watch->heartbeat_ns = later_of(watch->heartbeat_ns, time_ns);
    }
    /* Steps come at other moments while VMs run, so the heartbeat is not dated by the step. */
    bool beats = time_ns >= watch->heartbeat_ns + SETTLING_NS;
    if (beats) {
        state->until_ns = watch->heartbeat_ns;
        watch->heartbeat_ns += HEARTBEAT_NS;
    }
    bool is_due = is_first || was_frozen || beats;
    state->revision += is_due;
    watch->stepped_ns = time_ns;
    pthread_mutex_unlock(&watch->lock);
    return is_due;
}

void watch_stop(struct watch *watch)
{
    pthread_mutex_lock(&watch->lock);
    if (watch->stepped_ns) {
        watch->state.until_ns = watch->stepped_ns;
        watch->state.ending = GAP_OFF;
        watch->state.revision++;
    }
    pthread_mutex_unlock(&watch->lock);
}

void watch_restart(struct watch *watch)
{
    pthread_mutex_lock(&watch->lock);
    struct watch_state *state = &watch->state;
    state->gaps.count = 0;
    state->begun_ns = state->until_ns = watch->stepped_ns;
    state->gaps_revision = ++state->revision;
    pthread_mutex_unlock(&watch->lock);
}

void watch_expire(struct watch *watch, uint64_t cutoff_ns)
{
    pthread_mutex_lock(&watch->lock);
    struct watch_state *state = &watch->state;
    watch->cutoff_ns = cutoff_ns;
    state->expired_ns = later_of(state->expired_ns, cutoff_ns);
    size_t kept = 0;
    ARRAY_FOREACH (gap, &state->gaps) {
        if (gap->span.end_ns > cutoff_ns)
            state->gaps.items[kept++] = *gap;
    }
    if (kept < state->gaps.count)
        state->gaps_revision = ++state->revision;
    state->gaps.count = kept;
    pthread_mutex_unlock(&watch->lock);
}

uint64_t watch_cutoff_ns(struct watch *watch)
{
    pthread_mutex_lock(&watch->lock);
    uint64_t cutoff_ns = watch->cutoff_ns;
    pthread_mutex_unlock(&watch->lock);
    return cutoff_ns;
}

struct watch_state watch_copy(struct watch *watch)
{
    pthread_mutex_lock(&watch->lock);
    struct watch_state copy = watch->state;
    memset(&copy.gaps, 0, sizeof copy.gaps);
    ARRAY_FOREACH (gap, &watch->state.gaps)
        ARRAY_PUSH(&copy.gaps, *gap);
    pthread_mutex_unlock(&watch->lock);
    return copy;
}
