/* Alloc and retained mode: the follower of each recorded VM, which places its watchpoints.
 *
 * Eden is filled from one end to the other, so the allocation that first writes a word chosen at random is a fair
 * sample of bytes. One watch is drawn from all of eden. Two are drawn from just ahead of the allocation pointer, so
 * that a VM that allocates slowly gives samples too; a hit's weight makes up for that. All are drawn again at fixed
 * times. What stays alive may be a thousandth of the bytes, so retained mode draws more often, and saves its draws for
 * the moments in which the VM allocates.
 *
 * Objects made in old space are counted one by one, at the write to the count of its free bytes. Tenuring writes that
 * count for every object, so this watch switches itself off when its allowance of hits is spent. */
#include "cog/counters.h"
#include "daemon/inspect/inspection.h"
#include "daemon/inspect/inspectors.h"
#include "daemon/sample/watchpoint.h"
#include "util/map.h"

#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum {
    TICK_US = 1000,
    IDLE_TICK_US = 10000,
    TICKS_FOR_A_DRAW = 4,
    COLLECTION_TICK_US = 200, /* the old-space watch is blind from a collection's end to the next tick */
    NS_FOR_AN_OLD_HIT = 64000,
    MAX_OLD_HITS = 128,
    SHORT_SLICE_NS = 100000,
    KEEP_POLICY = 8, /* SCHED_FLAG_KEEP_POLICY, whose header clashes with the C library's */
    MIN_WIDTH = 4096,
    DENSE_TICK_US = 200,
    NS_FOR_A_DENSE_DRAW = 400000,
    RECENT_NS = 12000000,
    MAX_SAVED_DRAWS = 128,
    DENSE_QUIET_TICKS = 400,
    FOLLOWED_FOR_A_DOUBLING = COG_MAX_FOLLOWED / 16,
};

struct watcher {
    struct follower *follower;
    struct cog_vm cog;
    struct allocation_watches *watches;
    uint32_t tid;
    bool knows_thread;
    int eden_fds[EDEN_WATCHES], old_fd;
    uint64_t random, old_hits_allowed, old_allowed_ns;
    uint64_t drawn_position, usual_bytes; /* between two draws */
    uint64_t dense_draws_spent_ns;        /* the time up to which the draws that it earned have been made */
    uint64_t drawn_ns, recent_bytes, bytes_since_wide_draw;
    struct counter_reading unwatched;
};

static uint64_t global(const struct watcher *watcher, enum cog_global name)
{
    return cog_vm_global(&watcher->cog, name);
}

static uint64_t cycle_now(const struct watcher *watcher)
{
    return eden_cycle(global(watcher, COG_SCAVENGES), global(watcher, COG_FULL_GCS));
}

static void count_as_lost(const struct watcher *watcher, int64_t bytes)
{
    struct losses *lost = &watcher->follower->slot->lost[MEASURE_BYTES];
    if (bytes > 0) {
        __atomic_fetch_add(&lost->amount, bytes, __ATOMIC_RELAXED);
        __atomic_fetch_add(&lost->count, 1, __ATOMIC_RELAXED);
    }
}

static void close_watches(struct watcher *watcher)
{
    for (size_t i = 0; i < EDEN_WATCHES; i++) {
        close_at_scope_end(&watcher->eden_fds[i]);
        watcher->eden_fds[i] = -1;
    }
    close_at_scope_end(&watcher->old_fd);
    watcher->old_fd = -1;
    watcher->tid = 0;
}

/* Opening an inspection finds the thread, and tells the engine. */
static bool find_thread(const struct follower *follower)
{
    AUTO_INSPECTION struct inspection inspection = {0};
    return follower->slot->has_started ||
           (inspection_open(&inspection, follower->engine, (struct asker){ALL_USERS, follower->payer}, follower->vm->id,
                            NULL) == 0 &&
            inspection.knows_thread);
}

static bool open_watches(struct watcher *watcher)
{
    watcher->knows_thread = watcher->knows_thread || find_thread(watcher->follower);
    if (!watcher->knows_thread)
        return false;
    uint32_t tid = __atomic_load_n(&watcher->follower->slot->smalltalk_tid, __ATOMIC_RELAXED);
    uint64_t start = global(watcher, COG_EDEN_START), size = global(watcher, COG_EDEN_THRESHOLD) - start;
    if (tid == watcher->tid && start == watcher->watches->eden_start && watcher->old_fd >= 0)
        return true;
    close_watches(watcher);
    if (!start || size < MIN_WIDTH || size > UINT32_MAX || !global(watcher, COG_C_STACK_POINTER))
        return false;
    *watcher->watches = (struct allocation_watches){
        .eden_start = start,
        .eden_size = size & ~(WORD - 1),
        .free_start_address = cog_vm_address(&watcher->cog, COG_EDEN_END),
        .free_old_address = cog_vm_address(&watcher->cog, COG_FREE_OLD_BYTES),
    };
    watcher->old_hits_allowed = watcher->drawn_position = 0;
    int program = sampler_watchpoint_program(engine_sampler(watcher->follower->engine));
    bool are_open = (watcher->old_fd = watchpoint_open(tid, watcher->watches->free_old_address, program)) >= 0;
    for (size_t i = 0; are_open && i < EDEN_WATCHES; i++)
        are_open = (watcher->eden_fds[i] = watchpoint_open(tid, start, program)) >= 0;
    watcher->tid = are_open ? tid : 0;
    return are_open;
}

static bool is_dense(const struct watcher *watcher)
{
    return __atomic_load_n(&watcher->follower->slot->wants_fates, __ATOMIC_RELAXED);
}

/* Samples grow rarer and heavier as the table of followed objects fills, so that a long recording does not fill it. */
static uint64_t least_width(const struct watcher *watcher)
{
    uint32_t followed = __atomic_load_n(&watcher->follower->slot->followed_objects, __ATOMIC_RELAXED);
    return (uint64_t)MIN_WIDTH << (is_dense(watcher) ? followed / FOLLOWED_FOR_A_DOUBLING : 0);
}

/* The VM may pass the word before the watchpoint is on it. So the watch counts only from then on, and the other two
 * stand for those bytes. */
static void draw(struct watcher *watcher, size_t index, uint64_t width)
{
    struct allocation_watches *watches = watcher->watches;
    struct eden_watch *watch = &watches->eden[index];
    uint64_t size = watches->eden_size;
    uint64_t used = global(watcher, COG_EDEN_END) - watches->eden_start, from = used < size ? used : 0;
    width = MIN(MAX(width, least_width(watcher)), size) & ~(WORD - 1);
    watcher->random = hash_word(watcher->random, index + 1);
    uint64_t offset = (from + watcher->random % width) % size & ~(WORD - 1);
    __atomic_store_n(&watch->width, 0, __ATOMIC_SEQ_CST);
    *watch = (struct eden_watch){.address = watches->eden_start + offset, .from = from};
    watchpoint_move(watcher->eden_fds[index], watch->address);
    uint64_t cycle = cycle_now(watcher);
    if (watch->address < global(watcher, COG_EDEN_END))
        watch->spent_cycle = cycle;
    __atomic_store_n(&watch->width, width, __ATOMIC_RELEASE);
}

/* Returns how much the VM has allocated since the last time. */
static uint64_t note_progress(struct watcher *watcher)
{
    uint64_t size = watcher->watches->eden_size;
    uint64_t position = cycle_now(watcher) * size + global(watcher, COG_EDEN_END);
    uint64_t bytes = MIN(position - watcher->drawn_position, size);
    watcher->drawn_position = position;
    if (bytes)
        watcher->usual_bytes = bytes > watcher->usual_bytes ? bytes : (3 * watcher->usual_bytes + bytes) / 4;
    return bytes;
}

/* Both return whether the VM has allocated since the last time. */
static bool draw_all(struct watcher *watcher)
{
    if (!note_progress(watcher))
        return false;
    draw(watcher, 0, watcher->watches->eden_size);
    draw(watcher, 1, 8 * watcher->usual_bytes);
    draw(watcher, 2, watcher->usual_bytes);
    return true;
}

/* The second watch reaches as far as the VM gets while this thread waits for a CPU. Each draw interrupts the VM, so the
 * first two stay where they are until it has used a part of that. */
static bool draw_densely(struct watcher *watcher, uint64_t now_ns)
{
    uint64_t bytes = note_progress(watcher);
    if (!bytes)
        return false;
    watcher->recent_bytes = bytes + watcher->recent_bytes * RECENT_NS / (RECENT_NS + now_ns - watcher->drawn_ns);
    watcher->drawn_ns = now_ns;
    watcher->bytes_since_wide_draw += bytes;
    uint64_t width = MAX(watcher->recent_bytes, 3 * watcher->usual_bytes), drawn = watcher->watches->eden[1].width;
    if (4 * watcher->bytes_since_wide_draw >= MIN(width, drawn) ||
        MIN(width, watcher->watches->eden_size) > 2 * drawn) {
        watcher->bytes_since_wide_draw = 0;
        draw(watcher, 0, watcher->watches->eden_size);
        draw(watcher, 1, width);
    }
    draw(watcher, 2, watcher->usual_bytes);
    return true;
}

/* What went to old space while its watch was off. The VM counts from the last collection on. */
static int64_t missed_old_bytes(const struct watcher *watcher, int64_t free_bytes)
{
    if (cycle_now(watcher) == watcher->watches->old_cycle)
        return watcher->watches->free_old_bytes - free_bytes;
    uint64_t used = global(watcher, COG_OLD_BYTES) - global(watcher, COG_SEGMENT_COUNT) * 2 * WORD - free_bytes;
    return (int64_t)(used - global(watcher, COG_OLD_USE_AT_SCAVENGE));
}

static uint64_t old_hits_left(const struct watcher *watcher)
{
    uint64_t hits = __atomic_load_n(&watcher->watches->old_hits, __ATOMIC_RELAXED);
    return watcher->old_hits_allowed > hits ? watcher->old_hits_allowed - hits : 0;
}

static void restart_old_watch(struct watcher *watcher)
{
    struct allocation_watches *watches = watcher->watches;
    bool has_run = watches->old_hits > 0;
    /* Some kernels (6.18) never start an event again once it has reached its limit. */
    if (has_run) {
        close_at_scope_end(&watcher->old_fd);
        watcher->old_fd = watchpoint_open(watcher->tid, watches->free_old_address,
                                          sampler_watchpoint_program(engine_sampler(watcher->follower->engine)));
    }
    int64_t free_bytes = (int64_t)global(watcher, COG_FREE_OLD_BYTES);
    count_as_lost(watcher, has_run ? missed_old_bytes(watcher, free_bytes) : 0);
    watches->free_old_bytes = free_bytes;
    watches->old_cycle = cycle_now(watcher);
    watcher->old_hits_allowed = watches->old_hits;
}

/* The allowance grows with time, which bounds what the hits cost the VM. Returns whether some of it had been spent. */
static bool renew_old_watch(struct watcher *watcher)
{
    uint64_t left = old_hits_left(watcher), now_ns = monotonic_ns();
    uint64_t earned = (now_ns - watcher->old_allowed_ns) / NS_FOR_AN_OLD_HIT;
    if (left >= MAX_OLD_HITS)
        return false;
    if (earned == 0 || cog_vm_gc_mode(&watcher->cog) || global(watcher, COG_GC_PHASE) ||
        !global(watcher, COG_STACK_PAGE))
        return true;
    if (left == 0)
        restart_old_watch(watcher);
    uint64_t more = earned < MAX_OLD_HITS - left ? earned : MAX_OLD_HITS - left;
    watcher->old_hits_allowed += more;
    watcher->old_allowed_ns = now_ns;
    watchpoint_allow(watcher->old_fd, more);
    return true;
}

/* A debugger may hold the registers, or the VM may not have started. Its own count says how much goes unseen, up to
 * the moment at which it `is_watched` again. */
static void count_unwatched(struct watcher *watcher, bool is_watched)
{
    struct counter_reading before = watcher->unwatched;
    struct cog_last_collection last;
    if (is_watched && !reading_has(&before, COUNTER_ALLOCATED))
        return;
    if (cog_counters_read(&watcher->cog, &watcher->unwatched, &last) && reading_has(&before, COUNTER_ALLOCATED))
        count_as_lost(watcher,
                      (int64_t)(watcher->unwatched.values[COUNTER_ALLOCATED] - before.values[COUNTER_ALLOCATED]));
    if (is_watched)
        watcher->unwatched = (struct counter_reading){0};
}

static void sleep_for_a_tick(struct watcher *watcher)
{
    for (uint32_t slept_us = 0; slept_us < TICK_US; slept_us += COLLECTION_TICK_US) {
        if (!watcher->tid || old_hits_left(watcher) > 0) {
            usleep(TICK_US - slept_us);
            return;
        }
        usleep(COLLECTION_TICK_US);
        renew_old_watch(watcher);
    }
}

static void watch_densely(struct watcher *watcher)
{
    for (uint32_t tick = 0, quiet_ticks = 0; follower_goes_on(watcher->follower) && is_dense(watcher); tick++) {
        if (tick % (TICKS_FOR_A_DRAW * TICK_US / DENSE_TICK_US) == 0 || quiet_ticks > DENSE_QUIET_TICKS)
            count_unwatched(watcher, open_watches(watcher));
        uint64_t now_ns = monotonic_ns();
        uint64_t spent_ns =
            MAX(watcher->dense_draws_spent_ns, now_ns - (uint64_t)MAX_SAVED_DRAWS * NS_FOR_A_DENSE_DRAW);
        bool has_drawn = watcher->tid && spent_ns + NS_FOR_A_DENSE_DRAW <= now_ns && draw_densely(watcher, now_ns);
        watcher->dense_draws_spent_ns = spent_ns + (has_drawn ? NS_FOR_A_DENSE_DRAW : 0);
        bool is_active = (watcher->tid && renew_old_watch(watcher)) || has_drawn;
        quiet_ticks = is_active ? 0 : quiet_ticks + 1;
        usleep(quiet_ticks > DENSE_QUIET_TICKS && watcher->follower->slot->has_started ? IDLE_TICK_US : DENSE_TICK_US);
    }
}

static void watch_evenly(struct watcher *watcher)
{
    for (uint32_t tick = 0, quiet_ticks = 0; follower_goes_on(watcher->follower) && !is_dense(watcher); tick++) {
        bool is_due = tick % TICKS_FOR_A_DRAW == 0 || quiet_ticks > TICKS_FOR_A_DRAW;
        if (is_due)
            count_unwatched(watcher, open_watches(watcher));
        bool is_active = watcher->tid && renew_old_watch(watcher);
        is_active |= watcher->tid && is_due && draw_all(watcher);
        quiet_ticks = is_active ? 0 : quiet_ticks + 1;
        if (quiet_ticks > TICKS_FOR_A_DRAW && watcher->follower->slot->has_started)
            usleep(IDLE_TICK_US);
        else
            sleep_for_a_tick(watcher);
    }
}

/* On a busy host, Linux 6.12 and later wake such a thread sooner. It needs no privilege, and gives no larger share. */
static void ask_for_short_slices(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {.size = sizeof attributes,
                    .flags = KEEP_POLICY,
                    .nice = getpriority(PRIO_PROCESS, 0),
                    .runtime = SHORT_SLICE_NS};
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

void follow_allocations(struct follower *follower)
{
    pthread_setname_np(pthread_self(), "st-spy-alloc");
    ask_for_short_slices();
    struct watcher watcher = {
        .follower = follower,
        .cog = follower->vm->cog,
        .watches = &follower->slot->watches,
        .eden_fds = {-1, -1, -1},
        .old_fd = -1,
        .random = monotonic_ns(),
    };
    while (follower_goes_on(follower)) {
        watch_evenly(&watcher);
        watch_densely(&watcher);
    }
    close_watches(&watcher);
}
